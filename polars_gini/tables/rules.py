"""The `rule` and `threshold` of a ranking."""

from __future__ import annotations

import numpy as np
import polars as pl

from polars_gini._execution.measure import Measured
from polars_gini._scoring import arrays, wording
from polars_gini._scoring.arrays import Array


def rules_of(measured: Measured, branch_count: Array, units: Array) -> pl.DataFrame:
    """A row for each of `units`. It is null where there is no split."""
    features, group_count = measured.job.features, len(measured.outcomes.groups)
    names = pl.Series([feature.name for feature in features], dtype=pl.String)
    name = pl.col("name")
    is_split = branch_count > 1

    def with_names(table: pl.DataFrame) -> pl.DataFrame:
        return table.hstack([names.gather(table["unit"].to_numpy() // group_count).alias("name")])

    # All of a feature's multiway splits share one rule, and these stand first.
    nothing = pl.lit(None, pl.Float64)
    parts = [names.to_frame("name").select(threshold=nothing, rule="each value of " + name)]
    if fixed := measured.job.fixed_bins:
        given = pl.Series(
            [fixed[f.columns[0]].edges if f.columns[0] in fixed else None for f in features]
        )
        words = pl.lit(names) + " cut at " + pl.lit(given).list.agg(wording.listed(pl.element()))
        parts[0] = parts[0].with_columns(
            rule=pl.when(given.is_not_null()).then(words).otherwise("rule")
        )
    position = np.where(measured.has_split("multiway"), np.arange(len(is_split)) // group_count, 0)

    def add(table: pl.DataFrame) -> None:
        position[table["unit"].to_numpy()] = sum(map(len, parts)) + np.arange(table.height)
        parts.append(table["threshold", "rule"])

    if measured.ordered:
        edges = measured.ordered.edges
        is_first = np.diff(edges.unit, prepend=-1) != 0
        if len(own := np.flatnonzero(is_first & measured.has_split("threshold").take(edges.unit))):
            left = with_names(measured.describe_edges(arrays.take(edges, own)))
            add(left.with_columns(rule=wording.range_in_words(name, None, pl.col("has_missing"))))
        if len(own := np.flatnonzero(measured.has_split("bins").take(edges.unit))):
            bins = with_names(measured.describe_edges(arrays.take(edges, own))).group_by("unit")
            add(bins.agg(threshold=nothing, rule=wording.bins_in_words(name.first())))
    for labels in measured.describe_labels():
        left = with_names(labels.filter(pl.col("branch") == 0))
        rule = name.first() + " in {" + wording.listed(pl.col("label")) + "}"
        add(left.group_by("unit").agg(threshold=nothing, rule=rule))

    rules = pl.concat([*parts, parts[0].clear(1)])
    return rules[np.where(is_split, position, rules.height - 1).take(units)]
