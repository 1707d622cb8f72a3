"""Centre a numeric target, so that values near 1e9 keep their differences when squared."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from polars_gini._counting.counter import always
from polars_gini._counting.sources import Source, View
from polars_gini._counting.tally import Tally
from polars_gini._job import Job

_TARGET = pl.col("target")


@dataclass(frozen=True)
class _Extent:
    by_group: pl.DataFrame

    def merge(self, others: Sequence[_Extent]) -> _Extent:
        parts = pl.concat([part.by_group for part in (self, *others)]).group_by("group")
        return _Extent(parts.agg(pl.sum("total", "weight"), pl.min("low"), pl.max("high")))


def centred(source: Source, view: View, job: Job) -> tuple[View, pl.DataFrame]:
    """A view whose target has each group's `centre` taken off, found in a pass of its own."""
    weight = pl.col("weight") * _TARGET.is_not_null() if job.weights else _TARGET.is_not_null()
    total = _TARGET * weight if job.weights else _TARGET
    figures = {"total": total.sum(), "weight": weight.sum().cast(pl.Float64)}
    figures |= {"low": _TARGET.min(), "high": _TARGET.max()}

    def measure(rows: pl.DataFrame) -> Tally:
        if job.by:
            return Tally(search=_Extent(rows.group_by("group").agg(**figures)))
        return Tally(search=_Extent(rows.select(group=pl.lit(0, pl.UInt8), **figures)))

    tally, _ = source.run_pass(
        lambda rows: view(rows).select(job.columns([])), always(measure), list
    )
    # Clipping makes a constant target exactly 0.
    mean = (pl.col("total") / pl.col("weight")).clip("low", "high").fill_nan(0)
    centres: pl.DataFrame = tally.search.by_group.select("group", centre=mean)
    centre = pl.lit(centres["centre"]).first()
    if job.by and centres.height:
        centre = pl.col("group").replace_strict(centres["group"], centres["centre"], default=0.0)
    return lambda rows: view(rows).with_columns(_TARGET - centre), centres
