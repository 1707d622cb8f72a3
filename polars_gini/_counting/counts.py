"""What the first pass over some rows yields. Counts of batches, files and workers merge exactly."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import polars as pl

from polars_gini import _cells
from polars_gini._cells import Cells
from polars_gini._request.job import Job
from polars_gini._scoring.branches import Outcomes, merge_outcomes
from polars_gini._scoring.ordered import OrderedSplits

if TYPE_CHECKING:
    from polars_gini._counting.search.histogram import Histogram


@dataclass(frozen=True)
class Counts:
    outcomes: Outcomes
    row_count: int  # With the rows that do not count.
    # Each level of these can be scored without the others, so they may be put away in shards.
    multiway_cells: Cells = field(default_factory=list)
    # The cells that were put away, with their levels pooled.
    shard_totals: Cells = field(default_factory=list)
    # Those of features whose split or wording needs all levels at once.
    kept_cells: Cells = field(default_factory=list)
    histogram: Histogram | None = None
    ordered_splits: list[OrderedSplits] = field(default_factory=list)  # Only once all rows are in.

    def with_levels_pooled(self) -> Counts:
        """What stays when the multiway cells are put away."""
        totals = _cells.pool_levels([*self.shard_totals, *self.multiway_cells])
        return replace(self, multiway_cells=[], shard_totals=totals)

    def __sizeof__(self) -> int:
        """Dask spills and places results by their size."""
        cells = [*self.multiway_cells, *self.shard_totals, *self.kept_cells]
        binned = self.histogram.nbytes if self.histogram else 0
        return binned + sum(int(frame.estimated_size()) for frame in cells)


def counts_of(cells: pl.DataFrame, job: Job, outcomes: Outcomes, row_count: int) -> Counts:
    """The counts of a job from cells that were counted elsewhere."""
    multiway = [feature.number for feature in job.features if feature.split == "multiway"]
    is_multiway = cells["feature"].is_in(multiway)
    parts = [[cells.filter(own)] if own.any() else [] for own in (is_multiway, ~is_multiway)]
    return Counts(outcomes, row_count, multiway_cells=parts[0], kept_cells=parts[1])


def merge_counts(job: Job, parts: Sequence[Counts]) -> Counts:
    if len(parts) == 1:
        return parts[0]
    outcomes = merge_outcomes([part.outcomes for part in parts])
    job.check_class_count(len(outcomes.classes))
    histograms = [part.histogram for part in parts if part.histogram]
    return Counts(
        outcomes,
        sum(part.row_count for part in parts),
        _cells.merge(frame for part in parts for frame in part.multiway_cells),
        _cells.merge(frame for part in parts for frame in part.shard_totals),
        _cells.merge(frame for part in parts for frame in part.kept_cells),
        histograms[0].merged(histograms[1:], outcomes) if histograms else None,
    )
