"""Replace numbers by their equal-frequency bins, so that they can be paired as labels."""

from __future__ import annotations

from dataclasses import replace

import polars as pl

from polars_gini._cells import Cells
from polars_gini._columns import to_level
from polars_gini._counting.sources import Source, View
from polars_gini._counting.tally import source_changed
from polars_gini._job import Feature, Job
from polars_gini._measure import measure
from polars_gini._scoring import rules


def binned(source: Source, view: View, job: Job, numbers: list[Feature]) -> tuple[View, Cells]:
    """A view in which each number is its bin within its group, and the numbers' summaries."""
    features = tuple(f._replace(number=i, split="bins") for i, f in enumerate(numbers))
    summaries, branches, _ = measure(source, view, replace(job, features=features))
    if not branches:
        return view, []
    groups = pl.concat([cells["group"] for cells in branches]).unique()
    edges = _edges(branches, groups)

    def bin_of(feature: Feature) -> pl.Expr:
        level = to_level(pl.col(feature.columns[0]), feature.dtype)
        uppers = (pl.lit(edge) for edge in edges.get(feature.number, []))
        passed = (level > (upper.gather("own") if job.by else upper.first()) for upper in uppers)
        count = pl.sum_horizontal(pl.lit(0, pl.UInt16), *(p.cast(pl.UInt16) for p in passed))
        return pl.when(level.is_not_null()).then(count).alias(feature.columns[0])

    def with_bins(frame: pl.LazyFrame) -> pl.LazyFrame:
        rows = view(frame)
        if job.by:
            group = to_level(pl.col("group"), rows.collect_schema()["group"])
            rows = rows.with_columns(
                own=group.replace_strict(groups, range(len(groups)), default=0)
            )
        return rows.with_columns(map(bin_of, features)).drop("own", strict=False)

    return with_bins, summaries


def check_same_rows(before: pl.DataFrame, after: pl.DataFrame, numbers: list[Feature]) -> None:
    """The pass that made the bins and the pass that counted them must agree on their gains."""
    after = after.filter(pl.col("feature").is_in([feature.number for feature in numbers]))
    is_same = before["rows"].equals(after["rows"])
    if not is_same or (abs(before["gain"] - after["gain"]) > 1e-9 * before["impurity"]).any():
        raise source_changed()


def _edges(branches: Cells, groups: pl.Series) -> dict[int, list[pl.Series]]:
    """For each feature, the upper edge of its first bin in each of `groups`, of its second..."""
    edges: dict[int, list[pl.Series]] = {}
    for cells in branches:
        bins = rules.outline(cells).filter(pl.col("next").is_not_null())
        if cells.schema["level"].is_float():
            # Midway, a float stays on its side even if its last bits differ on the next pass.
            bins = rules.with_edges(bins, pl.Float64()).with_columns(high="threshold")
        lists = bins.group_by("feature", "group").agg("high")
        for (number,), own in lists.partition_by("feature", as_dict=True).items():
            aligned = groups.to_frame().join(
                own, "group", "left", nulls_equal=True, maintain_order="left"
            )
            longest = own.select(pl.col("high").list.len().max()).item()
            edges[number] = [aligned["high"].list.get(i, null_on_oob=True) for i in range(longest)]
    return edges
