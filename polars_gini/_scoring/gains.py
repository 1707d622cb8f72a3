"""From cells and their branches to each feature's gain, in two steps.

`summarise` boils cells down to a few rows a feature. Summaries of disjoint levels add up, so the
cells of an id column never need to be in one place. `score` turns summaries into gains.
"""

from __future__ import annotations

from typing import NamedTuple

import polars as pl

from polars_gini._cells import SUMS, UNIT, Cells, add_up, run
from polars_gini._options import Options
from polars_gini._scoring import criteria


class Scores(NamedTuple):
    """Gains, and the margins from which chance is worked out.

    A unit is a feature in a group. `used` marks what is left after `nulls="drop"`.
    """

    units: pl.DataFrame  # in the order of `unit`, which counts from 0
    sizes: pl.DataFrame  # the branches of each unit, by their number of rows
    classes: pl.DataFrame  # the classes of each unit's used rows


def summarise(cells: pl.LazyFrame, options: Options) -> pl.LazyFrame:
    """Rows by branch size, then rows by class. Without a `branch` column, each level is one."""
    columns = cells.collect_schema()
    is_missing = pl.col("level").is_null().alias("is_missing")
    classes = add_up(cells, [*UNIT, "class", is_missing])
    if options.nulls == "drop":
        cells = cells.filter(~is_missing)
    branch = (*UNIT, "branch" if "branch" in columns else "level")
    if "branch" in columns:
        cells = add_up(cells, [*branch, "class"])

    size, weight = pl.col("size"), pl.col("branch_weight")
    cells = cells.with_columns(size=pl.col("rows").sum().over(branch))
    if "square_weight" in columns:
        cells = cells.with_columns(branch_weight=pl.col("weight").sum().over(branch))
    else:
        weight = size.cast(pl.Float64)
    square_weight = pl.col("square_weight" if "square_weight" in columns else "weight")
    sizes = (
        cells.select(
            *UNIT, size, "rows", "weight", *_purity(options, weight), noise=square_weight / weight
        )
        .group_by(*UNIT, size)
        .sum()
    )
    return pl.concat([sizes, classes], how="diagonal")


def summarise_all(cells: Cells, options: Options) -> Cells:
    return [run(summarise(frame.lazy(), options), frame.height) for frame in cells]


def _purity(options: Options, size: pl.Expr) -> list[pl.Expr]:
    """Purity as a whole number and a remainder, so that the order of a sum barely shows in it."""
    purity = criteria.class_purity(options.criterion, criteria.amount(options.criterion), size)
    return [purity.round().alias("whole"), (purity - purity.round()).alias("part")]


def score(summary: pl.DataFrame, options: Options) -> Scores:
    summary = summary.sort(UNIT, nulls_last=True).with_columns(unit=pl.struct(UNIT).rle_id())
    is_size, is_missing = pl.col("size").is_not_null(), pl.col("is_missing")
    sizes = run(
        summary.lazy()
        .filter(is_size)
        .group_by("unit", "size")
        .agg(pl.col("rows", "weight", "whole", "part", "noise").sum())
        .with_columns(count=pl.col("rows") // pl.col("size"))
        .sort("unit", "size")
    )
    by_class = summary.lazy().filter(~is_size)
    every = used = run(add_up(by_class, ["unit", "class"]).sort("unit", "rows"))
    parents = used_parents = run(_parents(every.lazy(), options)).lazy()
    if options.nulls == "drop":
        used = run(add_up(by_class.filter(~is_missing), ["unit", "class"]).sort("unit", "rows"))
        used_parents = _parents(used.lazy(), options)

    keys = by_class.group_by("unit").agg(
        pl.col(*UNIT).first(), null_rows=(pl.col("rows") * is_missing).sum()
    )
    branches = (
        sizes.lazy().group_by("unit").agg(pl.col("whole", "part").sum(), branches=pl.sum("count"))
    )
    rise = (pl.col("whole") - pl.col("used_whole")) + (pl.col("part") - pl.col("used_part"))
    can_gain = (pl.col("branches") > 1) & (pl.col("used_impurity") > 0)
    gain = (rise / pl.col("weight")).clip(0, pl.col("impurity"))
    units = (
        keys.join(parents.drop("whole", "part"), on="unit")
        .join(used_parents.select("unit", pl.exclude("unit").name.prefix("used_")), "unit", "left")
        .join(branches, on="unit", how="left")
        .with_columns(pl.col("branches", "^used_.*$").fill_null(0))
        .with_columns(gain=pl.when(can_gain).then(gain).otherwise(0.0))
        .sort("unit")
    )
    return Scores(run(units), sizes, used)


def _parents(classes: pl.LazyFrame, options: Options) -> pl.LazyFrame:
    """Each unit before it is split."""
    purity, weight = pl.col("whole") + pl.col("part"), pl.col("weight")
    impurity = criteria.impurity(options.criterion, purity, weight, pl.col("square_amount"))
    return (
        classes.with_columns(_purity(options, weight.sum().over("unit")))
        .group_by("unit")
        .agg(SUMS.sum(), pl.col("whole", "part").sum(), classes=pl.len())
        .with_columns(impurity=impurity)
    )
