"""The Polars backend: cells from `group_by` plans, for any dtype."""

from __future__ import annotations

from collections.abc import Sequence

import polars as pl
import polars.selectors as cs

from polars_gini._cells import KEYS, SUMS
from polars_gini._columns import level_dtype, to_level, without_nan
from polars_gini._job import Feature, Job

MOST_PLANS = 64  # past this many features, one plan over them all, unpivoted, starts sooner


def count(rows: pl.LazyFrame, features: Sequence[Feature], job: Job) -> list[pl.LazyFrame]:
    """Plans for the features' cells, one for each dtype of `level`."""
    schema = rows.collect_schema()
    keys = ["group"] * bool(job.by) + ["target"] * job.options.has_classes
    rows = rows.filter(pl.col("target").is_not_null()).with_columns(**_addends(job))
    canonical = {
        "group": to_level(pl.col("group"), schema["group"]) if job.by else pl.lit(0, pl.UInt8),
        "class": to_level(pl.col("target"), schema["target"])
        if job.options.has_classes
        else pl.lit(0, pl.UInt8),
        "weight": pl.col("weight" if job.weights else "rows").cast(pl.Float64),
    }
    sums = ["rows", "weight", *[name for name in _addends(job) if name != "rows"]]

    alike: dict[pl.DataType, list[Feature]] = {}
    for feature in features:
        alike.setdefault(_level(feature, schema)[1], []).append(feature)
    plans = []
    for family in alike.values():
        if len(features) > MOST_PLANS:
            levels = {str(f.number): _level(f, schema)[0] for f in family}
            long = rows.select(*keys, SUMS, **levels).unpivot(
                list(levels),
                index=cs.exclude(list(levels)),
                variable_name="feature",
                value_name="level",
            )
            cells = long.group_by("feature", "level", *keys).agg(SUMS.sum())
        else:
            cells = pl.concat([_count_one(rows, f, schema, keys) for f in family])
        cells = cells.with_columns(pl.col("feature").cast(pl.UInt32), **canonical)
        plans.append(cells.select(*KEYS, *sums))
    return plans


def _count_one(
    rows: pl.LazyFrame, feature: Feature, schema: pl.Schema, keys: list[str]
) -> pl.LazyFrame:
    # Group on the columns as they are, and convert the few cells afterwards.
    values = [without_nan(pl.col(name), schema[name]).alias(name) for name in feature.columns]
    cells = rows.group_by(*values, *keys).agg(SUMS.sum())
    level = _level(feature, schema)[0]
    return cells.select(*keys, SUMS, feature=pl.lit(feature.number, pl.UInt32), level=level)


def _level(feature: Feature, schema: pl.Schema) -> tuple[pl.Expr, pl.DataType]:
    levels = [to_level(pl.col(name), schema[name]) for name in feature.columns]
    dtypes = [level_dtype(schema[name]) for name in feature.columns]
    if len(levels) == 1:
        return levels[0], dtypes[0]
    fields = [level.alias(str(index)) for index, level in enumerate(levels)]
    return pl.struct(fields), pl.Struct({str(index): dtype for index, dtype in enumerate(dtypes)})


def _addends(job: Job) -> dict[str, pl.Expr]:
    # `pl.len()` would wrap past 2**32 rows.
    addends = {"rows": pl.lit(1, pl.Int64)}
    amount = pl.col("target")
    if job.weights:
        addends["square_weight"] = pl.col("weight") * pl.col("weight")
        amount = amount * pl.col("weight")
    if not job.options.has_classes:
        addends |= {"amount": amount, "square_amount": amount * pl.col("target")}
    return addends
