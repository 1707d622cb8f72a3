"""Narrow the ranges of ordered features until the cuts that scoring needs are all edges."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from polars_gini._cells import Cells
from polars_gini._columns import level_dtype
from polars_gini._counting.kernels.buffers import values_of
from polars_gini._counting.kernels.jit import Array
from polars_gini._counting.kernels.sums import ROWS, filled_cells, sum_columns
from polars_gini._counting.narrowing.bounds import Rules, review
from polars_gini._counting.narrowing.passes import FirstPass, Found, LaterPass
from polars_gini._counting.narrowing.ranges import (
    FEATURE_SHIFT,
    GROUP_MASK,
    GROUP_SHIFT,
    MISSING_BIN,
    TABLE_BUDGET,
    Histogram,
    Ranges,
    chain,
)
from polars_gini._counting.narrowing.scans import MOST_ROUGH_DRIFT, ROUGH
from polars_gini._counting.narrowing.subdivide import PICK_BUDGET, Picked, Subdivision, Table
from polars_gini._counting.tally import RoundingDiffers, source_changed
from polars_gini._job import Feature, Job

FEWEST_PARTS = 16  # a pass that cuts ranges into fewer is hardly worth its reading


def narrow(
    first: FirstPass,
    histogram: Histogram,
    job: Job,
    read_again: Callable[[LaterPass], Found],
    few_levels: int,
) -> Cells:
    """Cells that score as the features' exact cells would."""
    options = job.options
    is_entropy, places_missing = options.criterion == "entropy", options.nulls == "branch"
    rules = Rules(is_entropy, places_missing, options.min_leaf, options.bins, few_levels)
    search = _Search(first, histogram, rules, read_again)
    ranges = search.refine(histogram.ranges, np.zeros(len(histogram.ranges.places), bool))
    return _to_cells(ranges, histogram, first.features)


class _Search:
    def __init__(
        self,
        first: FirstPass,
        histogram: Histogram,
        rules: Rules,
        read_again: Callable[[LaterPass], Found],
    ) -> None:
        self.first, self.histogram, self.rules, self.read_again = (
            first,
            histogram,
            rules,
            read_again,
        )
        self.is_binned = np.array([feature.split == "bins" for feature in first.features])
        # Where the rows are all in memory, the search may take space in step with them.
        spare = int(histogram.ranges.sums[:, :, ROWS].sum()) * first.is_whole
        _, classes, channels = histogram.ranges.sums.shape
        self.most_parts = min(max(TABLE_BUDGET, spare), 1 << 30) // (classes * channels + 2)
        self.most_picked = max(PICK_BUDGET, spare // 4)

    def refine(self, ranges: Ranges, settled: Array) -> Ranges:
        """Subdivide the open ranges until none is left. Once their rows are few, keep those."""
        picked: Picked | None = None
        range_of_place = np.empty(0, np.int64)
        while True:
            is_binned = self.is_binned[ranges.places >> FEATURE_SHIFT]
            is_open, starts = review(*ranges, settled, is_binned, self.rules)
            if picked is not None:
                owner = np.append(np.where(is_open, is_open.cumsum() - 1, -1), -1)
                picked = picked.moved(owner[range_of_place])
            ranges, is_open = ranges.joined(starts), is_open[starts]
            if not is_open.any():
                return ranges

            opened = ranges.take(np.flatnonzero(is_open))
            can_keep = opened.sums[:, :, ROWS].sum() <= self.most_picked
            units = np.unique(opened.places >> GROUP_SHIFT)
            if (
                not can_keep
                and len(units) > 1
                and FEWEST_PARTS * len(opened.places) > self.most_parts
            ):
                # Too many for one table: finish half the features, and then the others.
                middle = np.searchsorted(ranges.places >> GROUP_SHIFT, units[len(units) // 2])
                halves = np.split(np.arange(len(is_open)), [middle])
                return chain([self.refine(ranges.take(half), ~is_open[half]) for half in halves])

            subdivision = Subdivision.of(opened, self.most_parts)
            found = picked or self._read(opened, None if can_keep else subdivision)
            if isinstance(found, Picked):
                picked, table = found, subdivision.new_table(found.outcomes)
                subdivision.add(table, picked)
            else:
                table = found
            _check_unchanged(opened, subdivision, table)
            ranges, settled, range_of_place = _splice(ranges, is_open, subdivision, table)

    def _read(self, opened: Ranges, subdivision: Subdivision | None) -> Picked | Table:
        known = self.histogram
        later = LaterPass(self.first, known.classes, known.groups, opened, subdivision)
        found = self.read_again(later)
        _check_fingerprints(known, found, later.indices)
        return found.content


def _check_fingerprints(first: Histogram, later: Found, features: list[int]) -> None:
    drift = (later.fingerprints - first.fingerprints)[features].view(np.int64)
    rows = first.ranges.sums[:, :, ROWS].sum() / len(first.fingerprints)
    if (abs(drift[:, ROUGH]) > MOST_ROUGH_DRIFT * rows).any():
        raise source_changed()
    if drift.any():
        raise RoundingDiffers


def _check_unchanged(opened: Ranges, subdivision: Subdivision, table: Table) -> None:
    """Fingerprints leave out weights and numeric targets, whose last bits may vary."""
    if opened.sums.shape[2] > 1:
        again = np.add.reduceat(table.sums, subdivision.firsts[:-1])
        if not np.allclose(
            again, opened.sums, rtol=1e-6, atol=1e-9 * abs(opened.sums).max(axis=(0, 1))
        ):
            raise source_changed()


def _splice(
    ranges: Ranges, is_open: Array, subdivision: Subdivision, table: Table
) -> tuple[Ranges, Array, Array]:
    """Put each open range's filled parts in its stead.

    Gives the ranges, which of them are closed, and the range of each place in the table, or -1.
    """
    is_filled = table.ends[:, 0] <= table.ends[:, 1]
    filled = np.flatnonzero(is_filled)
    parts = np.ones(len(is_open), np.int64)
    parts[is_open] = np.add.reduceat(is_filled, subdivision.firsts[:-1], dtype=np.int64)
    parents = np.repeat(np.arange(len(parts)), parts)
    spliced, is_new = ranges.take(parents), is_open[parents]
    new = np.flatnonzero(is_new)
    spliced.ends[new], spliced.sums[new] = table.ends.take(filled, 0), table.sums.take(filled, 0)
    range_of_place = np.full(len(is_filled), -1)
    range_of_place[filled] = new
    return spliced, ~is_new, range_of_place


def _to_cells(ranges: Ranges, histogram: Histogram, features: Sequence[Feature]) -> Cells:
    at, classes, sums = filled_cells(ranges.sums)
    places, ends = ranges.places[at], ranges.ends[at]
    owners = places >> FEATURE_SHIFT
    dtypes = [level_dtype(feature.dtype) for feature in features]
    cells = []
    for dtype in set(dtypes):
        own = np.flatnonzero(np.array([other == dtype for other in dtypes])[owners])
        missing = np.flatnonzero(places[own] & MISSING_BIN)
        level, upper = (
            pl.Series(values_of(keys, dtype)).scatter(missing, None).cast(dtype)
            for keys in ends[own].T.copy()
        )
        keys = {
            "feature": np.array([feature.number for feature in features], np.uint32)[owners[own]],
            "group": histogram.groups.gather(places[own] >> GROUP_SHIFT & GROUP_MASK),
            "level": level,
            "class": histogram.classes.gather(classes[own]),
            "upper": upper,
        }
        totals = sum_columns(sums[own])
        cells.append(pl.DataFrame(keys).hstack(totals))
    return cells
