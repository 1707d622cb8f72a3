"""The ranking and the selection of a sparse matrix's columns, which equal the dense ones."""

from __future__ import annotations

from typing import Any

import numpy as np
import polars as pl

from polars_gini._execution import binning
from polars_gini._execution.measure import Measured
from polars_gini._execution.sparse import SparseTable, sparse_table
from polars_gini._request.job import Job
from polars_gini._request.options import Options
from polars_gini._request.planning import plan_job
from polars_gini._scoring import arrays
from polars_gini._scoring.arrays import Array
from polars_gini._scoring.criteria import criterion_named
from polars_gini.tables import greedy, scores, selection
from polars_gini.tables.ranked import describe, ranked


def rank_sparse(matrix: Any, roles: pl.DataFrame, **options: Any) -> pl.DataFrame:
    """As `rank_features`, but for the flags. `roles` holds the target and then any weights."""
    job, table = _planned(matrix, roles, **options)
    measured = scores.checked(table.measure(job, np.arange(len(job.features))), job)
    unflagged = np.zeros(len(job.features), bool)
    return ranked([describe(measured, unflagged, unflagged)], job)


def select_sparse(matrix: Any, roles: pl.DataFrame, k: int | None, **options: Any) -> pl.DataFrame:
    """As `select_features`."""
    job, table = _planned(matrix, roles, **options)
    table = _pooled(_binned(table, job), job)

    def count_within(candidates: Array, chosen: int | None) -> Measured:
        group = None if chosen is None else table.codes(chosen)
        measured = table.measure(
            selection.as_labels_within(job, candidates, chosen), candidates, group
        )
        return scores.checked(measured, job)

    return greedy.choose(count_within, [feature.name for feature in job.features], k, [])


def _planned(
    matrix: Any, roles: pl.DataFrame, *, criterion: str = "gini", **options: Any
) -> tuple[Job, SparseTable]:
    dtype = pl.Series(np.zeros(0, matrix.dtype)).dtype
    position_of = {f"x{index}": index for index in range(matrix.shape[1])}
    shared = {
        name: options.pop(name) for name in ("nulls", "backend", "min_leaf") if name in options
    }
    defaults: dict[str, Any] = {"features": None, "by": None, "weights": None, "split": "auto"}
    options.pop("progress", None)
    job = plan_job(
        dict.fromkeys(position_of, dtype) | dict(roles.schema),
        roles.columns[0],
        options=Options(criterion_named(criterion), **shared),
        **defaults | options,
    )
    if any(
        not isinstance(source, str) or source not in position_of for source in job.inputs.values()
    ):
        raise ValueError("for a sparse `X`, `features` must name its columns")
    columns = matrix.tocsc()[:, [position_of[feature.name] for feature in job.features]]
    return job, sparse_table(columns, roles, job)


def _binned(table: SparseTable, job: Job) -> SparseTable:
    numbers = np.array([feature.number for feature in job.features.ordered], np.int64)
    if not len(numbers):
        return table
    own = job.with_features(feature._replace(split="bins") for feature in job.features.ordered)
    return table.with_bins(
        numbers, binning.edge_keys(scores.checked(table.measure(own, numbers), job))
    )


def _pooled(table: SparseTable, job: Job) -> SparseTable:
    """With each feature's rare labels replaced by the lowest of them."""
    labels = np.array([feature.number for feature in selection.labels_of(job)], np.int64)
    if not len(labels):
        return table
    is_counted = table.outcomes["target"].is_not_null().to_numpy()
    row_count = int(is_counted.sum())
    stored_rows = arrays.add_up(table.entry, is_counted.take(table.row), len(table.level))
    zero_rows = row_count - arrays.add_up(table.feature, stored_rows, len(table.zeros))
    owners = np.concatenate([table.feature, np.arange(len(table.zeros))])
    rows = np.concatenate([stored_rows, zero_rows])[np.isin(owners, labels)]

    def pool(levels: pl.Series, owner: Array) -> pl.Series:
        level = pl.col("level")
        is_rare = level.is_not_null() & (
            pl.sum("rows").over("owner", "level") < selection.fewest_rows(row_count)
        )
        entries = pl.DataFrame({"level": levels, "owner": owner, "rows": rows}).with_columns(
            is_rare=is_rare
        )
        lowest = level.filter("is_rare").min().over("owner")
        return entries.select(pl.when("is_rare").then(lowest).otherwise(level)).to_series()

    return table.with_levels(labels, pool)
