"""Count a sparse matrix into cells. Its zeros are the rest of each class's rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from polars_gini import _cells
from polars_gini._counting.batch import Batch
from polars_gini._counting.counts import counts_of
from polars_gini._execution import binning, centring
from polars_gini._execution.measure import Measured, split_counts
from polars_gini._request.job import Job
from polars_gini._request.levels import levels_of
from polars_gini._scoring.arrays import Array, Sums
from polars_gini._scoring.keys import HIGHEST_KEY, keys_of


@dataclass(frozen=True)
class SparseTable:
    """A job's features as stored values, beside its other columns in full."""

    outcomes: pl.DataFrame  # The job's rows without the features.
    feature: Array  # By stored value, as the next two are.
    row: Array
    level: pl.Series
    zeros: pl.Series  # By feature, the level of the values that are not stored.
    centres: pl.DataFrame | None  # Those of a numeric target.

    def measure(self, job: Job, features: Array, group: Array | None = None) -> Measured | None:
        """The splits of a job for some of the features. With `by`, each row has a `group`."""
        rows = self.outcomes if group is None else self.outcomes.with_columns(group=group)
        batch = Batch(rows, replace(job, fixed_bins={}).with_backend("polars"), is_whole=True)
        outcomes, cells = batch.codes().outcomes, self._cells(batch, features)
        job.check_class_count(len(outcomes.classes))
        centres = self.centres if group is None else None
        return split_counts(job, counts_of(cells, job, outcomes, rows.height), centres=centres)

    def column(self, feature: int) -> pl.Series:
        position = np.full(self.outcomes.height, len(self.level) + feature)
        own = np.flatnonzero(self.feature == feature)
        position[self.row.take(own)] = own
        return pl.concat([self.level, self.zeros]).gather(position)

    def with_levels(
        self, features: Array, change: Callable[[pl.Series, Array], pl.Series]
    ) -> SparseTable:
        """With the levels of these features changed by a function of levels and their features."""
        levels = pl.concat([self.level, self.zeros])
        owner = np.concatenate([self.feature, np.arange(len(self.zeros))])
        own = np.flatnonzero(np.isin(owner, features))
        levels = levels.scatter(own, change(levels.gather(own), owner.take(own)).cast(levels.dtype))
        return replace(self, level=levels[: len(self.level)], zeros=levels[len(self.level) :])

    def with_bins(self, features: Array, edges: Array) -> SparseTable:
        """With these features' bins, given their `binning.edge_keys`, in place of their values."""

        def to_bins(levels: pl.Series, owner: Array) -> pl.Series:
            keys, is_missing, _ = keys_of(levels)
            bins = binning.bins_by_unit(keys, np.searchsorted(features, owner), edges)
            return pl.Series(np.where(is_missing, np.nan, bins), nan_to_null=True)

        return self.with_levels(features, to_bins)

    def _cells(self, batch: Batch, features: Array) -> pl.DataFrame:
        (groups, classes), _, _, addends = batch.codes()
        code, width = batch.outcome_codes().astype(np.int64), batch.outcomes().code_count
        by_row = Sums.of(np.ones(len(code), np.int64), addends)
        number_of = np.full(len(self.zeros), -1)
        number_of[features] = np.arange(len(features))
        stored = np.flatnonzero((number_of.take(self.feature) >= 0) & (code.take(self.row) > 0))
        row = self.row.take(stored)
        place, sums = (
            number_of.take(self.feature.take(stored)) * width + code.take(row),
            by_row.take(row),
        )

        totals, taken = (
            by_row.where(code > 0).add_up(code, width),
            sums.add_up(place, len(features) * width),
        )
        left = Sums({name: np.tile(totals[name], len(features)) - taken[name] for name in totals})
        zero_place = np.flatnonzero(left.rows)
        left = left.take(zero_place)
        for name in {"weight", "square_weight"}.intersection(left):  # Rounding must not empty them.
            left[name] = np.maximum(left[name], by_row[name][code > 0].min(initial=np.inf))

        feature, outcome = np.divmod(np.concatenate([place, zero_place]), width)
        group, label = np.divmod(outcome - 1, max(len(classes), 1))
        zeros = self.zeros.gather(features.take(zero_place // width))
        columns = {
            "feature": feature.astype(np.uint32),
            "group": groups.gather(group),
            "level": pl.concat([self.level.gather(stored), zeros]),
            "class": classes.gather(label),
        }
        cells = pl.DataFrame(
            columns | {name: np.concatenate([sums[name], left[name]]) for name in sums}
        )
        return _cells.merge([cells])[0] if cells.height else cells


def sparse_table(matrix: Any, roles: pl.DataFrame, job: Job) -> SparseTable:
    """A table from a CSC matrix of the job's features, and a frame of its target and weights."""
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    outcomes = job.check_values(roles.select(**job.outcome_columns))
    centres = None
    if not job.criterion.has_classes:
        centres = centring.centres_of(Batch(outcomes, replace(job, fixed_bins={}), is_whole=True))
        outcomes = centring.subtract_centres(centres, outcomes)
    feature = np.arange(matrix.shape[1]).repeat(np.diff(matrix.indptr))
    level, zeros = (
        levels_of(pl.Series(x)) for x in (matrix.data, np.zeros(matrix.shape[1], matrix.dtype))
    )
    table = SparseTable(outcomes, feature, matrix.indices, level, zeros, centres)
    if not job.fixed_bins:
        return table
    fixed = {
        f.number: job.fixed_bins[f.columns[0]].cuts
        for f in job.features
        if f.columns[0] in job.fixed_bins
    }
    edges = np.full((max(len(cuts.levels) for cuts in fixed.values()), len(fixed)), HIGHEST_KEY)
    for own, cuts in zip(edges.T, fixed.values(), strict=True):
        own[: len(cuts.levels)] = keys_of(cuts.levels).keys
    return table.with_bins(np.array(list(fixed)), edges)
