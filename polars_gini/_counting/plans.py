"""The Polars backend: cells from `group_by` plans, for any dtype."""

from __future__ import annotations

from collections.abc import Sequence

import polars as pl

from polars_gini._cells import KEYS
from polars_gini._request.features import Feature
from polars_gini._request.job import Job
from polars_gini._request.levels import level_dtype, to_level, without_nan

MAX_PLANS = 64  # Past this many features, one plan over them all, unpivoted, starts sooner.


def count(rows: pl.LazyFrame, features: Sequence[Feature], job: Job) -> list[pl.LazyFrame]:
    """Plans for the features' cells, one for each dtype of `level`."""
    schema = rows.collect_schema()
    keys = []
    outcome = {"group": pl.lit(0, pl.UInt8), "class": pl.lit(0, pl.UInt8)}
    if job.by:
        keys.append("group")
        outcome["group"] = to_level(pl.col("group"), schema["group"])
    if job.criterion.has_classes:
        keys.append("target")
        outcome["class"] = to_level(pl.col("target"), schema["target"])
    # `pl.len()` would wrap past 2**32 rows.
    addends = {"rows": pl.lit(1, pl.Int64), **job.addends}
    rows, sums = rows.filter(pl.col("target").is_not_null()).with_columns(**addends), [*addends]

    def count_one(feature: Feature) -> pl.LazyFrame:
        # Group on the columns as they are, and convert the few cells afterwards.
        values = [without_nan(pl.col(name), schema[name]).alias(name) for name in feature.columns]
        cells = rows.group_by(*values, *keys).agg(pl.col(sums).sum())
        number = pl.lit(feature.number, pl.UInt32)
        return cells.select(*keys, *sums, feature=number, level=_level(feature, schema))

    def count_together(family: Sequence[Feature]) -> pl.LazyFrame:
        levels = {str(feature.number): _level(feature, schema) for feature in family}
        long = rows.select(*keys, *sums, **levels).unpivot(
            list(levels), index=[*keys, *sums], variable_name="feature", value_name="level"
        )
        cells = long.group_by("feature", "level", *keys).agg(pl.col(sums).sum())
        return cells.cast({"feature": pl.UInt32})

    families: dict[tuple[pl.DataType, ...], list[Feature]] = {}
    for feature in features:
        dtypes = tuple(level_dtype(schema[name]) for name in feature.columns)
        families.setdefault(dtypes, []).append(feature)
    plans = (
        count_together(family) if len(features) > MAX_PLANS else pl.concat(map(count_one, family))
        for family in families.values()
    )
    return [cells.with_columns(**outcome).select(*KEYS, *sums) for cells in plans]


def _level(feature: Feature, schema: pl.Schema) -> pl.Expr:
    levels = [to_level(pl.col(name), schema[name]) for name in feature.columns]
    if len(levels) == 1:
        return levels[0]
    return pl.struct(level.alias(str(index)) for index, level in enumerate(levels))
