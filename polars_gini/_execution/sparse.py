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
from polars_gini._scoring import arrays
from polars_gini._scoring.arrays import Array, Sums
from polars_gini._scoring.keys import HIGHEST_KEY, keys_of


@dataclass(frozen=True)
class SparseTable:
    """A job's features as stored values, beside its other columns in full.

    Equal values of a feature may share an *entry*, so that most work is done once for them all.
    """

    outcomes: pl.DataFrame  # The job's rows without the features.
    starts: Array  # Where each feature's stored values start, and where the last one's end.
    row: Array  # By stored value.
    entry: Array  # By stored value.
    feature: Array  # By entry.
    level: pl.Series  # By entry.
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

    def codes(self, feature: int) -> Array:
        """By row, a number for the feature's level."""
        own = slice(self.starts[feature], self.starts[feature + 1])
        numbers = arrays.number_values(pl.concat([self.level, self.zeros[feature : feature + 1]]))
        codes = np.full(self.outcomes.height, numbers.ids[-1])
        codes[self.row[own]] = numbers.ids.take(self.entry[own])
        return codes

    def with_levels(
        self, features: Array, change: Callable[[pl.Series, Array], pl.Series]
    ) -> SparseTable:
        """With the levels of these features changed by a function of levels and their features."""
        levels = pl.concat([self.level, self.zeros])
        owner = np.concatenate([self.feature, np.arange(len(self.zeros))])
        own = np.flatnonzero(np.isin(owner, features))
        levels = levels.scatter(own, change(levels.gather(own), owner.take(own)).cast(levels.dtype))
        level, zeros = levels[: len(self.level)], levels[len(self.level) :]
        ids, examples = arrays.distinct(self.feature, arrays.tell_apart(level))
        feature, level = self.feature.take(examples), level.gather(examples)
        return replace(self, entry=ids.take(self.entry), feature=feature, level=level, zeros=zeros)

    def with_bins(self, features: Array, edges: Array) -> SparseTable:
        """With these features' bins, given their `binning.edge_keys`, in place of their values."""

        def to_bins(levels: pl.Series, owner: Array) -> pl.Series:
            keys, is_missing, _ = keys_of(levels)
            bins = binning.bins_by_unit(keys, np.searchsorted(features, owner), edges)
            return pl.Series(np.where(is_missing, np.nan, bins), nan_to_null=True)

        return self.with_levels(features, to_bins)

    def _cells(self, batch: Batch, features: Array) -> pl.DataFrame:
        (groups, classes), _, _, addends = batch.codes()
        code, width = batch.outcome_codes(), batch.outcomes().code_count
        entry, outcome, sums = self._stored_cells(batch)
        number_of = np.full(len(self.zeros), -1)
        number_of[features] = np.arange(len(features))
        number = number_of.take(self.feature.take(entry))
        kept = np.flatnonzero((number >= 0) & (outcome > 0) & (sums.rows > 0))
        place, sums = (number * width + outcome).take(kept), sums.take(kept)

        by_row = Sums.of(np.ones(len(code), np.int64), addends)
        totals = by_row.add_up(code, width).where(np.arange(width) > 0)
        taken = sums.add_up(place, len(features) * width)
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
            "level": pl.concat([self.level.gather(entry.take(kept)), zeros]),
            "class": classes.gather(label),
        }
        cells = pl.DataFrame(
            columns | {name: np.concatenate([sums[name], left[name]]) for name in sums}
        )
        return _cells.merge([cells])[0] if cells.height else cells

    def _stored_cells(self, batch: Batch) -> tuple[Array, Array, Sums]:
        """The entry, the outcome's code and the sums of each cell. Some may have no rows."""
        width = batch.outcomes().code_count
        ids = self.entry * width
        ids += batch.outcome_codes().take(self.row)
        if len(self.level) * width <= len(ids):
            places = np.arange(len(self.level) * width)
        else:
            places, ids = np.unique(ids, return_inverse=True)
        addends = batch.codes().addends.take(self.row).add_up(ids, len(places))
        return *np.divmod(places, width), Sums.of(np.bincount(ids, minlength=len(places)), addends)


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
    is_new = np.ones(len(matrix.data) + 1, bool)
    is_new[1:-1] = matrix.data[1:] != matrix.data[:-1]
    is_new[matrix.indptr] = True
    firsts = np.flatnonzero(is_new[:-1])
    table = SparseTable(
        outcomes,
        starts=matrix.indptr,
        row=matrix.indices.astype(np.intp),
        entry=is_new[:-1].cumsum() - 1,
        feature=np.searchsorted(matrix.indptr, firsts, "right") - 1,
        level=levels_of(pl.Series(matrix.data.take(firsts))),
        zeros=levels_of(pl.Series(np.zeros(matrix.shape[1], matrix.dtype))),
        centres=centres,
    )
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
