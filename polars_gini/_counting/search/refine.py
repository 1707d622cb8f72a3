"""Narrow each feature's open ranges, pass by pass, until its split is known."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from polars_gini._counting import threads
from polars_gini._counting.batch import Batch
from polars_gini._counting.search import picks
from polars_gini._counting.search.grid import Grids
from polars_gini._counting.search.histogram import Histogram
from polars_gini._counting.search.picks import Found, Picked, Wanted
from polars_gini._counting.search.ranges import Search, start_search
from polars_gini._request.features import Features
from polars_gini._request.job import Job
from polars_gini._scoring import arrays
from polars_gini._scoring.arrays import Sums
from polars_gini._scoring.branches import Outcomes
from polars_gini._scoring.ordered import OrderedCells, OrderedSplits, split_cells

# What one pass may bring back, for all features together.
MAX_PICKED_ROWS, MAX_COUNTED_PARTS = 1 << 23, 1 << 22
MAX_SORTED_ROWS = 4096  # Another round of parts takes as long as sorting so many rows.

# Runs a pass over some features' columns: what to do to each batch, and how to merge the results.
ReadAgain = Callable[
    [Features, Callable[[Batch], Found], Callable[[Sequence[Found]], Found]], Found
]


def refine(
    job: Job, grids: Grids, histogram: Histogram, read_again: ReadAgain
) -> list[OrderedSplits]:
    """The splits of the histogram's features, or none if no row counts."""
    outcomes = histogram.outcomes
    if not any(binned.sums.rows.any() for binned in histogram.by_feature.values()):
        return []

    def start(number: int) -> Search:
        feature = job.features[number]
        options = replace(job.options, bins=job.bin_count(feature) or job.options.bins)
        return start_search(feature, histogram.by_feature[number], options)

    def advance(wanted: dict[int, Wanted], found: Found, search: Search) -> Search | OrderedCells:
        number = search.feature.number
        if not len(search.open):
            return _closed_cells(search, outcomes)
        if number not in wanted:
            return search
        if parts := wanted[number].parts:
            return search.with_parts(parts[0], found.parts[number])[0]
        return _narrow_in_memory(search, arrays.concat(found.rows.pop(number)), outcomes)

    searches = threads.in_parallel(start, list(histogram.by_feature))
    cells: list[OrderedCells] = []
    while searches:
        wanted, found = _plan_pass(searches, grids), Found({}, {})
        if wanted:
            find = partial(picks.find, wanted, outcomes, histogram.bins)
            features = Features(job.features[number] for number in wanted)
            found = read_again(features, find, picks.merge_found)
        results = threads.in_parallel(partial(advance, wanted, found), searches)
        searches = [result for result in results if isinstance(result, Search)]
        cells += [result for result in results if isinstance(result, OrderedCells)]

    bin_counts = np.array([job.bin_count(feature) for feature in job.features])
    return [split_cells(arrays.concat(cells), bin_counts, outcomes, job.options)]


def _plan_pass(searches: Sequence[Search], grids: Grids) -> dict[int, Wanted]:
    """Pick the rows of the features that have fewest, and cut up the others' ranges.

    A feature for which there is no room waits for a later pass.
    """
    open_rows = [(int(search.open_rows.sum()), search) for search in searches if len(search.open)]
    wanted, picked_rows, counted_parts = {}, 0, 0
    for row_count, search in sorted(open_rows, key=lambda pair: pair[0]):
        number, parts = search.feature.number, None
        picked_rows += row_count
        if picked_rows > MAX_PICKED_ROWS:
            if counted_parts > MAX_COUNTED_PARTS:
                break
            parts = search.parts()
            counted_parts += parts[1] * len(search.ranges.sums.rows)
        wanted[number] = Wanted(grids.by_feature[number], search.wanted(), row_count, parts)
    return wanted


def _narrow_in_memory(search: Search, picked: Picked, outcomes: Outcomes) -> OrderedCells:
    while len(picked.key) > MAX_SORTED_ROWS:
        parts, part_count = search.parts()
        counted, part = picks.count_parts(picked, parts, part_count, len(outcomes.classes))
        search, owner_of = search.with_parts(parts, counted)
        owner = owner_of.take(part)
        picked = arrays.take(picked._replace(owner=owner), np.flatnonzero(owner >= 0))

    unit = search.feature.number * len(outcomes.groups) + search.wanted().group.take(picked.owner)
    sums = Sums.of(np.ones(len(unit), np.int64), picked.addends)
    rows = OrderedCells(unit, picked.key, picked.key, np.zeros(len(unit), bool), picked.label, sums)
    return arrays.concat([_closed_cells(search, outcomes), rows])


def _closed_cells(search: Search, outcomes: Outcomes) -> OrderedCells:
    group, low, high, is_missing, sums = search.ranges
    has_rows = sums.rows > 0
    has_rows[:, search.open] = False
    label, at = np.nonzero(has_rows)
    unit = search.feature.number * len(outcomes.groups) + group.take(at)
    own_sums = sums.map(lambda values: values[label, at])
    return OrderedCells(unit, low.take(at), high.take(at), is_missing.take(at), label, own_sums)
