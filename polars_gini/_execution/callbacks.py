"""Expressions that need all of a group's rows at once. One call of Python serves all groups."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np
import polars as pl

from polars_gini._counting.codes import code_dtype
from polars_gini._execution.local import LocalInput
from polars_gini._execution.measure import Measured, measure, with_backend_settled
from polars_gini._execution.passes import Executor
from polars_gini._execution.progress import Progress
from polars_gini._execution.sources import MemorySource
from polars_gini._request import checks
from polars_gini._request.columns import Selected
from polars_gini._request.features import Feature, Features
from polars_gini._request.job import Job
from polars_gini._request.options import Options, Split
from polars_gini._scoring import arrays
from polars_gini._scoring.arrays import Array
from polars_gini._scoring.gains import Parents
from polars_gini._scoring.inline import Score, as_scalar

COLUMNS = ("x0", "target", "weight")  # What a callback calls the feature and the other two.


def job_for(
    feature: Selected, target: Selected, weights: Selected | None, split: Split, options: Options
) -> Job:
    """The job for a table of `COLUMNS`, with the users' names for its errors."""
    return Job(
        Features([Feature(0, feature.name, feature.dtype, split, ("x0",))]),
        {"x0": "x0"},
        target._replace(derivation=pl.col("target")),
        by=[],
        weights=weights and weights._replace(derivation=pl.col("weight")),
        options=options,
    )


def split_score(
    feature: Selected,
    target: Selected,
    weights: Selected | None,
    split: Split,
    options: Options,
    result: Score | Literal["split"],
    *,
    in_over: bool,
) -> pl.Expr:
    """The `result` of a split: its "gain", its "remainder" or, as a struct, the "split" itself."""
    inputs = [feature, target, *filter(None, [weights])]
    columns = [column.expr.alias(name) for column, name in zip(inputs, COLUMNS, strict=False)]
    # Separate lists are gathered side by side, except in a lazy `over`.
    # A single struct also stretches literals to the length of the columns.
    if in_over or not all(column.expr.meta.is_column() for column in inputs):
        lists = [pl.struct(columns).implode()]
    else:
        lists = [pl.struct(column).implode() for column in columns]
    dtype = _split_dtype(feature.dtype, split) if result == "split" else pl.Float64()
    work = partial(_score_groups, job_for(feature, target, weights, split, options), result, dtype)
    return as_scalar(pl.map_batches(lists, work, dtype, is_elementwise=True))


def score_by_group(score: Score, gain: Array, parents: Parents, job: Job) -> pl.Series:
    """The result for each unit, which is null where no row counts."""
    if np.bincount(parents.class_unit).max(initial=0) > checks.MAX_CLASSES:
        raise ValueError(checks.too_many_classes(job.target.name))
    values = gain if score == "gain" else parents.impurity - gain
    return pl.Series(np.where(parents.sums.rows > 0, values, np.nan), nan_to_null=True)


def _split_dtype(dtype: pl.DataType, split: Split) -> pl.Struct:
    cut = pl.List(dtype) if split in ("subset", "bins") else dtype
    return pl.Struct({"gain": pl.Float64, "cut": cut, "threshold": pl.Float64, "nulls": pl.String})


def _score_groups(
    job: Job, result: Score | Literal["split"], dtype: pl.DataType, lists: Sequence[pl.Series]
) -> pl.Series:
    flat = (column.explode(empty_as_null=False, keep_nulls=False) for column in lists)
    rows = pl.DataFrame([column for packed in flat for column in packed.struct.unnest()])
    group_count = len(lists[0])
    if group_count > 1:
        numbers = np.arange(group_count, dtype=code_dtype(group_count))
        group = pl.Series("group", numbers.repeat(lists[0].list.len().fill_null(0).to_numpy()))
        rows = rows.hstack([group])
        job = replace(job, by=[Selected(group.name, group.dtype)], limits_classes=False)
    measured = LocalInput(MemorySource(rows)).execute(job, partial(_measure, job), Progress())
    if measured is None:
        return pl.Series(dtype=dtype).clear(group_count)

    score: Score = "remainder" if result == "remainder" else "gain"
    values = score_by_group(score, measured.gains(), measured.parents, job)
    if result == "split":
        values = _splits(measured, values, dtype)
    unit_of = arrays.positions_in(
        measured.outcomes.groups,
        pl.Series(np.arange(group_count)).cast(measured.outcomes.groups.dtype),
    )
    return values.extend_constant(None, 1).gather(unit_of)  # -1 is the null.


def _measure(job: Job, executor: Executor) -> Measured | None:
    return measure(executor, with_backend_settled(executor, job))


def _splits(measured: Measured, gain: pl.Series, dtype: pl.DataType) -> pl.Series:
    job = measured.job
    (feature,) = job.features
    units = pl.DataFrame({"unit": np.arange(len(gain)), "gain": gain})
    cut, is_left, nothing = pl.col("cut"), pl.col("branch") == 0, pl.lit(None, pl.Float64)
    nulls = pl.lit("dropped" if job.options.nulls == "drop" else "own branch")
    if feature.split == "multiway":
        units = units.with_columns(cut=None, threshold=nothing, nulls=nulls)
    else:
        if job.options.nulls == "branch" and feature.split != "bins":
            go_left = (pl.col("has_missing") & is_left).any()
            nulls = pl.when(go_left).then(pl.lit("left")).otherwise(pl.lit("right"))
        cut, threshold = {
            "threshold": (cut.first(), pl.col("threshold").first()),
            "subset": (cut.filter(is_left).drop_nulls(), nothing),
            "bins": (cut.drop_nulls(), nothing),
        }[feature.split]
        cuts = _parts(measured).group_by("unit").agg(cut=cut, threshold=threshold, nulls=nulls)
        units = units.join(cuts, on="unit", how="left", maintain_order="left")
    fields = pl.struct("gain", "cut", "threshold", "nulls").cast(dtype)
    return units.select(pl.when(pl.col("gain").is_not_null()).then(fields)).to_series()


def _parts(measured: Measured) -> pl.DataFrame:
    """The ranges or labels of the units that are split, each with its `cut` and `has_missing`."""
    if measured.ordered:
        parts = measured.describe_edges(measured.ordered.edges, with_cuts=True)
    else:
        (labels,) = measured.describe_labels()
        parts = labels.with_columns(cut="value", has_missing=pl.col("value").is_null())
    branch_counts = measured.summarise(
        lambda tables, parents: np.bincount(tables.branch_unit, minlength=parents.unit_count)
    )
    return parts.filter(branch_counts[0].take(parts["unit"].to_numpy()) > 1)
