"""Put the chosen splits into values and words."""

from __future__ import annotations

from collections.abc import Sequence

import polars as pl

from polars_gini._cells import UNIT, run
from polars_gini._columns import as_text, from_level
from polars_gini._job import Feature

MOST_LISTED = 20  # labels or edges that a rule spells out


def outline(cells: pl.DataFrame) -> pl.DataFrame:
    """For ordered features, one row a branch, in order: its `low` and `high` values, the `next`
    branch's lowest, and whether it `has_missing`."""
    return run(
        cells.lazy()
        .filter(pl.col("branch").is_not_null())
        .group_by(*UNIT, "branch")
        .agg(low=pl.min("level"), high=pl.max("upper"), has_missing=pl.col("level").has_nulls())
        .sort("branch")
        .with_columns(next=pl.col("low").shift(-1).over(UNIT), branches=pl.len().over(UNIT))
    )


def by_dtype(
    frame: pl.DataFrame, features: Sequence[Feature], splits: Sequence[str]
) -> dict[pl.DataType, pl.DataFrame]:
    """The rows of the features with these splits, by their own dtype, each with its `name`."""
    numbers: dict[pl.DataType, list[int]] = {}
    for number in frame["feature"].unique():
        if features[number].split in splits:
            numbers.setdefault(features[number].dtype, []).append(number)
    if not numbers:
        return {}
    names = pl.Series("name", [feature.name for feature in features])
    frame = frame.with_columns(names.gather(frame["feature"]))
    return {dtype: frame.filter(pl.col("feature").is_in(own)) for dtype, own in numbers.items()}


def with_edges(branches: pl.DataFrame, dtype: pl.DataType) -> pl.DataFrame:
    """Add what parts a branch from the next: the `cut` in the feature's own dtype, which is the
    branch's highest value, the `threshold` midway to the next value, and the `edge` in words."""
    cut = pl.when(pl.col("next").is_not_null()).then(from_level(pl.col("high"), dtype))
    branches = branches.with_columns(cut=cut)
    exact = pl.lit(as_text(branches["cut"]))
    if not dtype.is_numeric():
        return branches.with_columns(threshold=pl.lit(None, pl.Float64), edge=exact)

    low, high = pl.col("cut").cast(pl.Float64), from_level(pl.col("next"), dtype).cast(pl.Float64)
    middle = low / 2 + high / 2  # their sum could overflow
    threshold = pl.when(middle >= low, middle < high).then(middle).otherwise(low)
    shown = pl.col("threshold").round_sig_figs(7 if dtype == pl.Float32 else 14)
    # Past 2**53 a float cannot be trusted to lie between two integers.
    is_between = (low < shown) & (shown < high) & ((shown.abs() < 2**52) | dtype.is_float())
    words = shown.cast(pl.String).str.strip_suffix(".0")
    return branches.with_columns(threshold=threshold).with_columns(
        edge=pl.when(is_between).then(words).otherwise(exact)
    )


def with_labels(cells: pl.DataFrame, dtype: pl.DataType) -> pl.DataFrame:
    """For label features, one row a level, in order, with its `value` and its `label` in words."""
    levels = (
        cells.filter(pl.col("branch").is_not_null())
        .unique([*UNIT, "level"])
        .sort("level", nulls_last=True)
        .with_columns(value=from_level(pl.col("level"), dtype))
    )
    return levels.with_columns(
        label=as_text(levels["value"]).replace("", '""').fill_null("(missing)")
    )


def listed(words: pl.Expr) -> pl.Expr:
    """An aggregation that spells out the first few."""
    more = pl.format(" and {} more", words.count().cast(pl.Int64) - MOST_LISTED)
    rest = pl.when(words.count() > MOST_LISTED).then(more).otherwise(pl.lit(""))
    return words.drop_nulls().head(MOST_LISTED).str.join(", ") + rest


def describe(cells: pl.DataFrame, features: Sequence[Feature]) -> list[pl.DataFrame]:
    """The `rule` and `threshold` of each unit that is split at a cut, in bins or by a subset."""
    name, edge, nothing = pl.col("name"), pl.col("edge"), pl.lit(None, pl.Float64)
    described = []
    if any(features[n].split in ("threshold", "bins") for n in cells["feature"].unique()):
        branches = outline(cells).filter(pl.col("branches") > 1)
        for dtype, own in by_dtype(branches, features, ["threshold"]).items():
            comparison = name + " <= " + edge
            rule = (
                pl.when(edge.is_null())
                .then(name + " is not missing")
                .when("has_missing")
                .then(comparison + " or missing")
                .otherwise(comparison)
            )
            left = with_edges(own.filter(pl.col("branch") == 0), dtype)
            described.append(left.select(*UNIT, "threshold", rule=rule))
        for dtype, own in by_dtype(branches, features, ["bins"]).items():
            cuts = pl.when(edge.count() > 0).then(" cut at " + listed(edge))
            rule = name.first() + cuts.otherwise(pl.lit(" is not missing"))
            described.append(
                with_edges(own, dtype).group_by(UNIT).agg(threshold=nothing, rule=rule)
            )
    for dtype, own in by_dtype(cells, features, ["subset"]).items():
        left = with_labels(own, dtype).filter(
            (pl.max("branch").over(UNIT) > 0) & (pl.col("branch") == 0)
        )
        rule = name.first() + " in {" + listed(pl.col("label")) + "}"
        described.append(left.group_by(UNIT).agg(threshold=nothing, rule=rule))
    return described
