"""Scores that need Python at run time, as expressions: one call serves all the groups."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np
import polars as pl

from polars_gini._cells import UNIT, Cells
from polars_gini._columns import ORDERED_SPLITS
from polars_gini._counting.sources import Local
from polars_gini._job import Job, Selected, plan_job
from polars_gini._measure import measure, score
from polars_gini._options import Options, Split
from polars_gini._scoring import rules
from polars_gini._scoring.inline import once


def split_score(
    feature: Selected,
    target: Selected,
    weights: Selected | None,
    split: Split,
    options: Options,
    result: str,
) -> pl.Expr:
    """The `result` of a split: its "gain", its "remainder" or, as a struct, the "split" itself."""
    inputs = {"x": feature, "y": target} | ({"w": weights} if weights else {})
    schema = pl.Schema({name: column.dtype for name, column in inputs.items()} | {"g": pl.UInt32()})

    def plan(by: str | None) -> Job:
        weight = "w" if weights else None
        job = plan_job(
            schema, "y", features="x", by=by, weights=weight, split=split, options=options
        )
        return job.named_after(feature.name, target.name, weights.name if weights else "")

    dtype = _split_dtype(feature.dtype, split) if result == "split" else pl.Float64()
    columns = [column.expr for column in inputs.values()]
    if not all(column.meta.is_column() for column in columns):
        packed = pl.struct([column.expr.alias(name) for name, column in inputs.items()])
        columns = [packed.struct.field(name) for name in inputs]  # stretches literals
    work = partial(_score_groups, plan(None), plan("g"), result, dtype)
    lists = [column.implode().alias(name) for name, column in zip(inputs, columns, strict=True)]
    return once(pl.map_batches(lists, work, dtype, is_elementwise=True))


def _split_dtype(dtype: pl.DataType, split: Split) -> pl.Struct:
    cut = pl.List(dtype) if split in ("subset", "bins") else dtype
    return pl.Struct({"gain": pl.Float64, "cut": cut, "threshold": pl.Float64, "nulls": pl.String})


def _score_groups(
    whole: Job, grouped: Job, result: str, dtype: pl.DataType, lists: Sequence[pl.Series]
) -> pl.Series:
    flat = (column.explode(empty_as_null=False, keep_nulls=False) for column in lists)
    rows, groups = pl.DataFrame(dict(zip("xyw", flat, strict=False))), lists[0]
    job = whole if len(groups) == 1 else grouped
    if job.by:
        numbers = np.arange(len(groups), dtype=np.uint32)
        rows = rows.with_columns(g=np.repeat(numbers, groups.list.len().fill_null(0).to_numpy()))
    measured = measure(Local(rows.lazy(), is_in_memory=True), job.select, job)
    if not measured.summaries:
        return pl.Series(dtype=dtype).extend_constant(None, len(groups))

    units = score(measured.summaries, job).units
    value = pl.col("gain")
    if result == "remainder":
        value = pl.col("impurity") - value
    elif result == "split":
        units = _with_cuts(units, measured.branches, job)
        value = pl.struct("gain", "cut", "threshold", "nulls").cast(dtype)
    if units.height < len(groups):
        everyone = pl.Series("group", range(len(groups)), units.schema["group"]).to_frame()
        units = everyone.join(units, on="group", how="left", maintain_order="left")
    return units.select(pl.when(pl.col("unit").is_not_null()).then(value)).to_series()


def _with_cuts(units: pl.DataFrame, branches: Cells, job: Job) -> pl.DataFrame:
    (feature,) = job.features
    nothing = pl.lit(None, pl.Float64)
    if feature.split == "multiway":
        return units.with_columns(cut=None, threshold=nothing, nulls=_null_side(job, None))
    (cells,) = branches
    if feature.split in ORDERED_SPLITS:
        parts = rules.with_edges(rules.outline(cells), feature.dtype)
    else:
        parts = rules.with_labels(cells, feature.dtype)
        parts = parts.with_columns(cut="value", has_missing=pl.col("value").is_null())
    is_left, cut = pl.col("branch") == 0, pl.col("cut")
    nulls = _null_side(
        job, None if feature.split == "bins" else (pl.col("has_missing") & is_left).any()
    )
    fields: dict[str, Sequence[pl.Expr]] = {
        "threshold": (cut.first(), pl.col("threshold").first()),
        "subset": (cut.filter(is_left).drop_nulls(), nothing),
        "bins": (cut.drop_nulls(), nothing),
    }
    cut, threshold = fields[feature.split]
    cuts = (
        parts.filter(pl.col("branch").n_unique().over(UNIT) > 1)
        .group_by(UNIT)
        .agg(cut=cut, threshold=threshold, nulls=nulls)
    )
    return units.join(cuts, on=UNIT, how="left", maintain_order="left")


def _null_side(job: Job, go_left: pl.Expr | None) -> pl.Expr:
    if job.options.nulls == "drop":
        return pl.lit("dropped")
    if go_left is None:
        return pl.lit("own branch")
    return pl.when(go_left).then(pl.lit("left")).otherwise(pl.lit("right"))
