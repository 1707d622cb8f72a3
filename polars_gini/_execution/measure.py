"""Run a job from top to bottom: plan, count, refine, split."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import get_args

import numpy as np
import polars as pl

from polars_gini import _cells
from polars_gini._cells import Cells
from polars_gini._counting import backends
from polars_gini._counting.batch import Batch
from polars_gini._counting.counter import CountingPlan, count_batch, plan_counting
from polars_gini._counting.counts import Counts, merge_counts
from polars_gini._execution import centring, local
from polars_gini._execution.passes import Executor, Pass, Result, Shards
from polars_gini._request.features import Features
from polars_gini._request.job import Job
from polars_gini._request.options import Options, Split
from polars_gini._scoring import arrays, gains, wording
from polars_gini._scoring.arrays import Array
from polars_gini._scoring.branches import Branches, Outcomes, split_by_level
from polars_gini._scoring.gains import Parents, Tables
from polars_gini._scoring.ordered import Edges, OrderedSplits, concat_splits
from polars_gini._scoring.splits import LabelledCells, split_kept_cells


@dataclass(frozen=True)
class Measured:
    """The chosen split of every unit."""

    job: Job
    outcomes: Outcomes
    row_count: int  # With the rows that do not count.
    class_rows: Array
    parents: Parents
    multiway: list[Branches]  # Those that are not in `shards`.
    shards: Shards | None
    ordered: OrderedSplits | None
    labelled: list[LabelledCells]
    centres: pl.DataFrame | None  # What was taken off a numeric target, by group.
    # Where the levels are a tally's bins: each edge's `threshold` and `edge`, given its feature.
    stored_edges: Callable[[Array, Edges], pl.DataFrame] | None = None

    def summarise(self, function: Callable[[Tables, Parents], Result]) -> list[Result]:
        """Call `function` on all branches, a part at a time."""
        results = []
        if in_memory := _branches_in_memory(self.multiway, self.ordered, self.labelled):
            results.append(
                function(gains.tables_of(arrays.concat(in_memory), self.parents), self.parents)
            )
        if self.shards:
            options = self.job.options
            results += self.shards.map(
                partial(_summarise_shard, function, self.outcomes, options, self.parents)
            )
        return results

    def gains(self) -> Array:
        """By unit."""
        remainders = self.summarise(partial(gains.remainders_of, criterion=self.job.criterion))
        return gains.gains_of(gains.merge_remainders(remainders), self.parents)

    def branches(self) -> Branches:
        """Those that are in memory, which with `keep_levels` are all."""
        return arrays.concat(_branches_in_memory(self.multiway, self.ordered, self.labelled))

    def has_split(self, split: Split) -> Array:
        """By unit."""
        is_alike = self._split_numbers == get_args(Split).index(split)
        return np.asarray(is_alike).repeat(len(self.outcomes.groups))

    @cached_property
    def _split_numbers(self) -> Array:
        numbers = {split: number for number, split in enumerate(get_args(Split))}
        return np.array([numbers[feature.split] for feature in self.job.features])

    def describe_edges(self, edges: Edges, *, with_cuts: bool = False) -> pl.DataFrame:
        """As `wording.describe_edges`, for any features, and with whether a branch `has_missing`.

        `with_cuts` keeps the column `cut`, for edges of one dtype.
        """
        assert self.ordered
        missing = wording.missing_branch(self.ordered.branches, self.parents.unit_count)
        if self.stored_edges:
            has_missing = missing.take(edges.unit) == edges.branch
            table = self.stored_edges(edges.unit // len(self.outcomes.groups), edges)
            return table.with_columns(unit=edges.unit, has_missing=has_missing)
        wide_levels, (dtypes, kind_of_feature) = self.ordered.wide_levels, self.job.features.dtypes
        # Most integers are worded alike, and fewer kinds take less time.
        kinds = [(dtype if with_cuts else wording.dtype_for_words(dtype), -1) for dtype in dtypes]
        kind_of_feature = list(kind_of_feature)
        for number in wide_levels:
            kind_of_feature[number] = len(kinds)
            kinds.append((self.job.features[number].dtype, number))
        feature = edges.unit // len(self.outcomes.groups)
        by_kind = wording.positions_by_kind(feature, kinds, kind_of_feature)
        parts = []
        # With no edges at all, the table is empty but has its columns.
        for (dtype, wide), positions in (by_kind or {kinds[0]: edges.unit}).items():
            own = arrays.take(edges, positions)
            table = wording.describe_edges(own, dtype, wide_levels.get(wide))
            has_missing = pl.Series("has_missing", missing.take(own.unit) == own.branch)
            parts.append((table if with_cuts else table[:, 1:]).hstack([has_missing]))
        return pl.concat(parts)

    def describe_labels(self) -> Iterator[pl.DataFrame]:
        """`wording.describe_labels` for the features that kept their labels, a dtype at a time."""
        for levels, _, chosen in self.labelled:
            feature = chosen.unit // len(self.outcomes.groups)
            for dtype, own in wording.positions_by_kind(feature, *self.job.features.dtypes).items():
                yield wording.describe_labels(levels.gather(own), arrays.take(chosen, own), dtype)

    def with_labels_apart(self) -> Measured:
        """With a multiway split in place of each subset."""
        return replace(self, labelled=[own._replace(chosen=own.by_level) for own in self.labelled])


def with_backend_settled(executor: Executor, job: Job, repeats: int = 1) -> Job:
    """The job on the backend that suits it, if each of its features is counted so many times."""
    row_count = executor.peek(_first_share(executor, job), _known_row_count)
    if row_count and row_count * len(job.features.columns) <= local.READ_AHEAD_VALUES:
        executor.peek(job, _known_row_count)  # Read whole, a short table serves every pass.
    work = job if repeats == 1 else job.with_features(job.features * repeats)
    return job.with_backend(backends.choose_backend(work, row_count, backends.THIS_PROCESS))


def _first_share(executor: Executor, job: Job) -> Job:
    width = executor.max_columns or len(job.features)
    return job if len(job.features) <= width else job.with_features(job.features[:width])


def shares_of(executor: Executor, job: Job) -> Iterator[Job]:
    """Jobs for runs of the features, each narrow enough to read at once, on a settled backend."""
    job = with_backend_settled(executor, job)
    first = _first_share(executor, job)
    if first is job:
        yield job
        return
    width = len(first.features)
    row_count = executor.peek(first, _known_row_count)
    yield first
    # A short table has room for more columns.
    later_width = (
        max(local.READ_AHEAD_VALUES // (row_count + 1) - 3, width)
        if row_count is not None
        else width
    )
    for start in range(width, len(job.features), later_width):
        yield job.with_features(job.features[start : start + later_width])


def measure(executor: Executor, job: Job, *, keep_levels: bool = False) -> Measured | None:
    """Run a job whose backend is settled. None if no row counts."""
    plan = executor.peek(job, partial(plan_counting, keep_levels=keep_levels))
    centres = None
    if not job.criterion.has_classes:
        centres = centring.find_centres(executor, job)
        job = job.with_adjustment(partial(centring.subtract_centres, centres))
    counts, shards = executor.count(_counting_pass(job, plan))
    if plan.searched:
        counts = _refined(executor, job, plan, counts)
    return split_counts(job, counts, shards, centres)


def split_counts(
    job: Job, counts: Counts, shards: Shards | None = None, centres: pl.DataFrame | None = None
) -> Measured | None:
    outcomes, group_count = counts.outcomes, len(counts.outcomes.groups)
    splits, labelled = split_kept_cells(counts.kept_cells, outcomes, job)
    splits += counts.ordered_splits
    ordered = concat_splits(splits) if splits else None
    multiway = [split_by_level(cells, outcomes, job.options) for cells in counts.multiway_cells]
    totals = [split_by_level(cells, outcomes, job.options) for cells in counts.shard_totals]
    parts = _branches_in_memory(multiway + totals, ordered, labelled)
    if not parts:
        return None

    branches = arrays.concat(parts)
    parents = gains.parents_of(branches, len(job.features) * group_count, job.criterion)
    of_first = np.flatnonzero(branches.unit < group_count)
    class_rows = arrays.add_up(
        branches.label[of_first], branches.sums.rows[of_first], len(outcomes.classes)
    )
    return Measured(
        job,
        outcomes,
        counts.row_count,
        class_rows,
        parents,
        multiway,
        shards,
        ordered,
        labelled,
        centres,
    )


def _known_row_count(first: Batch) -> int | None:
    return first.row_count if first.is_whole else None


def _counting_pass(job: Job, plan: CountingPlan) -> Pass[Counts]:
    return Pass(job, job.features, partial(count_batch, plan), partial(merge_counts, job))


def _refined(executor: Executor, job: Job, plan: CountingPlan, counts: Counts) -> Counts:
    """The counts with the splits that the search finds in place of its histogram."""
    from polars_gini._counting.search.refine import refine

    assert plan.searched
    assert counts.histogram
    splits = refine(
        job, plan.searched, counts.histogram, lambda *later: executor.run(Pass(job, *later))
    )
    kept = counts.kept_cells
    # A later batch may have brought too many groups or classes, or values past 64 bits.
    if numbers := plan.searched.by_feature.keys() - counts.histogram.by_feature.keys():
        unfit = Features(job.features[number] for number in sorted(numbers))
        exact, _ = executor.count(
            replace(_counting_pass(job, CountingPlan(kept=unfit)), features=unfit)
        )
        kept = _cells.concat_by_dtype(kept + exact.kept_cells)
    return replace(
        counts, kept_cells=kept, histogram=None, ordered_splits=counts.ordered_splits + splits
    )


def _branches_in_memory(
    multiway: list[Branches], ordered: OrderedSplits | None, labelled: list[LabelledCells]
) -> list[Branches]:
    parts = multiway + [cells.chosen.merged() for cells in labelled]
    return [*parts, ordered.branches] if ordered else parts


def _summarise_shard(
    function: Callable[[Tables, Parents], Result],
    outcomes: Outcomes,
    options: Options,
    parents: Parents,
    cells: Cells,
) -> Result:
    branches = arrays.concat([split_by_level(frame, outcomes, options) for frame in cells])
    return function(gains.tables_of(branches, parents), parents)
