"""Show why a feature ranks where it does, branch by branch."""

from __future__ import annotations

from typing import Unpack, overload

import polars as pl

from polars_gini import _tables
from polars_gini._cells import UNIT, add_up, run
from polars_gini._columns import ORDERED_SPLITS, Column, from_level, to_level
from polars_gini._counting.sources import Frame, Source, as_source, opened
from polars_gini._job import Columns, Job, plan_job
from polars_gini._measure import measure, score
from polars_gini._options import Backend, CriterionName, Nulls, Options, Split
from polars_gini._scoring import criteria, rules
from polars_gini.namespace import SplitOptions

_BRANCH = (*UNIT, "branch")
_COLUMNS = ("branch", "rows", "share", "class_shares", "mean", "impurity", "remainder")


class BranchOptions(SplitOptions, total=False):
    """The keyword arguments of `branch_table`."""

    by: Columns | None
    criterion: CriterionName


@overload
def branch_table(  # type: ignore[overload-overlap]
    frame: pl.LazyFrame, feature: Column, target: Column, **options: Unpack[BranchOptions]
) -> pl.LazyFrame: ...
@overload
def branch_table(
    frame: object, feature: Column, target: Column, **options: Unpack[BranchOptions]
) -> pl.DataFrame: ...
def branch_table(
    frame: Frame,
    feature: Column,
    target: Column,
    *,
    by: Columns | None = None,
    weights: Column | None = None,
    split: Split = "auto",
    nulls: Nulls = "branch",
    criterion: CriterionName = "gini",
    min_leaf: int = 1,
    bins: int = 10,
    backend: Backend = "auto",
) -> pl.DataFrame | pl.LazyFrame:
    """One row for each branch of a feature's split. The options are those of `rank_features`.

    The columns are `branch` (its label or range), `rows`, `share` (of the weight), `class_shares`
    (a list of `class` and `share`; for a numeric target, `mean` instead), `impurity`, and
    `remainder`: the branch's part of `gini_remainder`. With `nulls="drop"`, the row of the dropped
    values holds all the impurity that the other rows do not account for.

    Examples
    --------
    >>> df = pl.DataFrame({"age": [1, 2, 3, 4, 5], "y": [0, 0, 1, 0, 1]})
    >>> branch_table(df, "age", "y").select("branch", "rows", pl.col("impurity").round(3)).rows()
    [('age <= 2.5', 2, 0.0), ('age > 2.5', 3, 0.444)]
    """
    source = as_source(frame)
    options = Options(criterion, nulls, backend, bins, min_leaf)
    job = plan_job(
        source.collect_schema(),
        target,
        features=[feature],
        by=by,
        weights=weights,
        split=split,
        options=options,
        reserved=_COLUMNS,
    )
    if len(job.features) > 1:
        raise ValueError(f"`feature` must be one column, but it selects {len(job.features)}")
    outcome: _tables.Schema = {"mean": pl.Float64()}
    if options.has_classes:
        outcome = {
            "class_shares": pl.List(pl.Struct({"class": job.target.dtype, "share": pl.Float64}))
        }
    schema = {"branch": pl.String(), "rows": pl.Int64(), "share": pl.Float64(), **outcome}
    schema |= {"impurity": pl.Float64(), "remainder": pl.Float64()}
    return _tables.like(
        frame, lambda: _tables.finish(_table(source, job), job, schema), job, schema
    )


def _table(source: Source, job: Job) -> pl.DataFrame:
    with opened(source, job, rereads=job.may_reread) as (source, view):
        measured = measure(source, view, job, keep_levels=True)
    units, criterion = score(measured.summaries, job).units, job.options.criterion
    (cells,) = measured.branches

    weight = pl.col("weight")
    size = weight.sum().over(_BRANCH)
    purity = criteria.class_purity(criterion, criteria.amount(criterion), size).alias("purity")
    outcome = (pl.sum("amount") / weight.sum()).alias("mean")
    if job.options.has_classes:
        label = from_level(pl.col("class"), job.target.dtype).alias("class")
        outcome = pl.struct(label, share=weight / weight.sum()).alias("class_shares")
    impurity = criteria.impurity(criterion, pl.sum("purity"), weight.sum(), pl.sum("square_amount"))
    table = run(
        add_up(cells.lazy(), [*_BRANCH, "class"])
        .sort("class")
        .with_columns(purity)
        .group_by(_BRANCH)
        .agg(pl.sum("rows", "weight"), outcome, impurity=impurity)
        .join(
            units.lazy().select(*UNIT, left=pl.col("impurity") - pl.col("gain")),
            UNIT,
            nulls_equal=True,
        )
        .join(_names(cells, job).lazy(), on=_BRANCH, how="left", nulls_equal=True)
        .with_columns(share=weight / weight.sum().over(UNIT))
    )
    if measured.centres is not None:
        group = to_level(pl.col("group"), measured.centres.schema["group"]) if job.by else "group"
        centres = measured.centres.select("centre", group=group)
        table = table.join(centres, on="group", nulls_equal=True)
        table = table.with_columns(pl.col("mean") + pl.col("centre"))
    part = pl.when(pl.col("branch").is_not_null()).then(pl.col("share") * pl.col("impurity"))
    return table.sort("group", "branch", nulls_last=True).with_columns(
        remainder=part.fill_null(pl.col("left") - part.sum().over(UNIT)),
        branch=pl.col("words").fill_null("(missing, dropped)"),
    )


def _names(cells: pl.DataFrame, job: Job) -> pl.DataFrame:
    """Each branch in `words`."""
    (feature,) = job.features
    if feature.split not in ORDERED_SPLITS:
        labels = rules.with_labels(cells, feature.dtype)
        return labels.group_by(_BRANCH).agg(words=rules.listed(pl.col("label")))

    name, upper = pl.lit(feature.name), pl.col("edge")
    lower = upper.shift().over(UNIT)
    values = pl.coalesce(
        lower + " < " + name + " <= " + upper,
        name + " <= " + upper,
        name + " > " + lower,
        name + " is not missing",
    )
    words = (
        pl.when(pl.col("low").is_null())
        .then(pl.lit("(missing)"))
        .when("has_missing")
        .then(
            pl.when(pl.col("branches") > 1).then(values + " or missing").otherwise(pl.lit("(all)"))
        )
        .otherwise(values)
    )
    return rules.with_edges(rules.outline(cells), feature.dtype).select(*_BRANCH, words=words)
