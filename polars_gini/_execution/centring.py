"""Centre a numeric target, so that values near 1e9 keep their differences when squared."""

from __future__ import annotations

from collections.abc import Sequence

import polars as pl

from polars_gini._counting.batch import Batch
from polars_gini._execution.passes import Executor, Pass
from polars_gini._request.features import Features
from polars_gini._request.job import Job
from polars_gini._request.levels import levels_of
from polars_gini._scoring import arrays

_TARGET = pl.col("target")


def find_centres(executor: Executor, job: Job) -> pl.DataFrame:
    """Each `group`'s mean as its `centre`, and the signed `reach` from it to the nearer extreme.

    It takes a pass over the target alone.
    """
    return _centres(executor.run(Pass(job, Features(), _extents, _merge_extents)))


def centres_of(whole: Batch) -> pl.DataFrame:
    return _centres(_extents(whole))


def _centres(extents: pl.DataFrame) -> pl.DataFrame:
    # Clipping makes a constant target exactly 0.
    mean = (pl.col("total") / pl.col("weight")).clip("low", "high")
    down, up = (pl.col(extreme) - mean for extreme in ("low", "high"))
    figures = {"centre": mean, "reach": pl.when(-down <= up).then(down).otherwise(up)}
    return extents.select("group", **{k: v.fill_nan(0).fill_null(0) for k, v in figures.items()})


def subtract_centres(centres: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    centre = centres["centre"]
    if "group" in rows.columns and centres.height:
        centre = centre.gather(arrays.positions_in(centres["group"], levels_of(rows["group"])))
    return rows.with_columns(rows["target"] - centre) if centres.height else rows


def _extents(batch: Batch) -> pl.DataFrame:
    weight = _TARGET.is_not_null().cast(pl.Float64)
    factors = [name for name in ("weight", "count") if name in batch.rows.columns]
    for name in factors:
        weight *= pl.col(name)
    figures = {
        "total": (_TARGET * weight if factors else _TARGET).sum(),
        "weight": weight.sum() if factors else _TARGET.count().cast(pl.Float64),
        "low": _TARGET.min(),
        "high": _TARGET.max(),
    }
    if not batch.job.by:
        return batch.rows.select(group=pl.lit(0, pl.UInt8), **figures)
    extents = batch.rows.group_by("group").agg(**figures)
    return extents.with_columns(group=levels_of(extents["group"]))


def _merge_extents(parts: Sequence[pl.DataFrame]) -> pl.DataFrame:
    by_group = pl.concat(parts).group_by("group")
    return by_group.agg(pl.sum("total", "weight"), pl.min("low"), pl.max("high"))
