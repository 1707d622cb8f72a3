"""Decide how each feature is counted, and count one batch that way."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import polars as pl

from polars_gini import _cells
from polars_gini._cells import Cells
from polars_gini._counting import dense, plans
from polars_gini._counting.batch import Batch
from polars_gini._counting.counts import Counts
from polars_gini._counting.sorting import split_by_sorting
from polars_gini._request.features import Feature

if TYPE_CHECKING:
    from polars_gini._counting.search.grid import Grids

# A whole table is sorted instead of searched below so many rows, overall or for each outcome.
MIN_SEARCHED_ROWS, MIN_OUTCOME_ROWS = 60_000, 400


class CountingPlan(NamedTuple):
    """Each feature is in one of these."""

    multiway: Sequence[Feature] = ()
    kept: Sequence[Feature] = ()
    sorted: Sequence[Feature] = ()
    searched: Grids | None = None


def plan_counting(first: Batch, *, keep_levels: bool) -> CountingPlan:
    """Plan from the first batch. With `keep_levels`, multiway features keep their cells too."""
    features = first.job.features
    ordered: Sequence[Feature] = features.ordered
    multiway = [feature for feature in features if feature.split == "multiway"]
    kept = [feature for feature in features if feature.split == "subset"]
    if keep_levels:
        multiway, kept = [], multiway + kept

    grids = None
    if ordered and first.uses_kernels and _is_worth_searching(first):
        from polars_gini._counting.search.grid import fit_grids

        grids = fit_grids(first, ordered)
        ordered = [feature for feature in ordered if feature.number not in grids.by_feature]
        grids = grids if grids.by_feature else None
    if first.is_whole:
        return CountingPlan(multiway, kept, ordered, grids)
    return CountingPlan(multiway, [*kept, *ordered], [], grids)


def _is_worth_searching(first: Batch) -> bool:
    if not first.is_whole:  # The cells of a long column would not fit in memory.
        return True
    rows = first.rows.height
    return rows >= MIN_SEARCHED_ROWS and rows >= MIN_OUTCOME_ROWS * first.outcomes().code_count


def count_batch(plan: CountingPlan, batch: Batch) -> Counts:
    # Sorting comes first, since it settles the order of the outcomes.
    sorted_splits = split_by_sorting(batch, plan.sorted) if plan.sorted else []
    outcomes, histogram = batch.outcomes(), None
    if plan.searched:
        from polars_gini._counting.search.histogram import count_histogram

        histogram = count_histogram(batch, plan.searched)
    return Counts(
        outcomes,
        batch.rows.height,
        multiway_cells=count_cells(batch, plan.multiway, with_labels=not batch.is_whole),
        kept_cells=count_cells(batch, plan.kept, with_labels=True),
        histogram=histogram,
        ordered_splits=sorted_splits,
    )


def count_cells(batch: Batch, features: Sequence[Feature], *, with_labels: bool) -> Cells:
    """A cell for each level. Without `with_labels`, numbers may stand in for the levels."""
    cells: Cells = []
    singles = [feature for feature in features if len(feature.columns) == 1]
    joint = [feature for feature in features if len(feature.columns) > 1]
    if singles and batch.row_count <= dense.MAX_SHORT_ROWS:
        cells, singles = dense.count_short(batch, singles)
    features = singles + joint
    if features and batch.uses_kernels:
        from polars_gini._counting import labels, pairs

        features = []
        for count, own in (labels.count, singles), (pairs.count, joint):
            if own:
                counted, left_over = count(batch, own, with_labels=with_labels)
                cells += counted
                features += left_over
    if features:
        lazy = plans.count(batch.rows.lazy(), features, batch.job)
        cells += pl.collect_all(lazy, engine=_cells.engine_for(batch.rows.height))
    return _cells.concat_by_dtype(cells)
