"""Rank the columns of a table by how much each says about a target."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypedDict, Unpack, overload

import polars as pl

from polars_gini import _tables
from polars_gini._cells import UNIT, Cells
from polars_gini._columns import Column, may_be_continuous
from polars_gini._counting import plans
from polars_gini._counting.sources import Frame, Source, as_source, opened
from polars_gini._job import Columns, Job, Splits, plan_job
from polars_gini._measure import measure, score
from polars_gini._options import Backend, CriterionName, Nulls, Options
from polars_gini._scoring import gains, rules

SCHEMA: _tables.Schema = {
    "rank": pl.Int64(),
    "feature": pl.String(),
    "gain": pl.Float64(),
    "adjusted_gain": pl.Float64(),
    "gain_share": pl.Float64(),
    "p_value": pl.Float64(),
    "split": pl.String(),
    "branches": pl.Int64(),
    "threshold": pl.Float64(),
    "rule": pl.String(),
    "rows": pl.Int64(),
    "null_share": pl.Float64(),
}


class RankOptions(TypedDict, total=False):
    """The keyword arguments of `rank_features`."""

    features: Columns | None
    by: Columns | None
    weights: Column | None
    split: Splits
    nulls: Nulls
    criterion: CriterionName
    min_leaf: int
    bins: int
    backend: Backend


@overload
def rank_features(  # type: ignore[overload-overlap]
    frame: pl.LazyFrame, target: Column, **options: Unpack[RankOptions]
) -> pl.LazyFrame: ...
@overload
def rank_features(
    frame: object, target: Column, **options: Unpack[RankOptions]
) -> pl.DataFrame: ...
def rank_features(
    frame: Frame,
    target: Column,
    *,
    features: Columns | None = None,
    by: Columns | None = None,
    weights: Column | None = None,
    split: Splits = "auto",
    nulls: Nulls = "branch",
    criterion: CriterionName = "gini",
    min_leaf: int = 1,
    bins: int = 10,
    backend: Backend = "auto",
) -> pl.DataFrame | pl.LazyFrame:
    """Rank columns by their gain on `target`, less what each would gain by chance.

    Parameters
    ----------
    frame
        A Polars or pandas frame, a pyarrow Table, RecordBatchReader or Dataset, or anything with
        `__arrow_c_stream__`. A LazyFrame gives a LazyFrame and is read, in batches, on `collect`.
    target
        The classes to predict, or numbers with `criterion="variance"`. Rows without one are
        left out.
    features
        Names, expressions or selectors. The default is every column that has no other role.
    by
        Rank within each group of these columns.
    weights
        A column of finite weights of 0 or more.
    split
        "auto" gives numbers and temporal columns a "threshold" and all others "multiway"; there are
        also "subset" and "bins". A mapping sets it column by column.
    nulls
        "branch" makes missing values a level; "drop" scores the others, times their share.
    criterion
        "gini", "entropy" or "variance".
    min_leaf
        The fewest rows on either side of a threshold or a subset.
    bins
        How many equal-frequency bins `split="bins"` makes.
    backend
        "polars" never loads Numba, "numba" always does, and "auto" does once it pays.

    Returns
    -------
    One row per feature and group, best `adjusted_gain` first. docs/reference.md lists the columns.

    Examples
    --------
    >>> df = pl.DataFrame({"id": list("abcdef"), "age": [1, 2, 3, 7, 8, 9], "y": list("nnnyyy")})
    >>> rank_features(df, "y").select("feature", "gain", "rule").rows()
    [('age', 0.5, 'age <= 5'), ('id', 0.5, 'each value of id')]
    """
    source = as_source(frame)
    job = plan_job(
        source.collect_schema(),
        target,
        features=features,
        by=by,
        weights=weights,
        split=split,
        options=Options(criterion, nulls, backend, bins, min_leaf),
        reserved=SCHEMA,
    )
    is_plain = backend == "polars" and all(f.split == "multiway" for f in job.features)
    if isinstance(frame, pl.LazyFrame) and is_plain and not job.may_reread:
        return _as_one_plan(frame, job)
    return _tables.like(frame, lambda: _rank(source, job), job, SCHEMA)


def _rank(source: Source, job: Job) -> pl.DataFrame:
    from polars_gini._scoring.chance import FEW_LEVELS

    with opened(source, job, rereads=job.may_reread) as (source, view):
        measured = measure(source, view, job, few_levels=FEW_LEVELS)
    return _table(measured.summaries, measured.branches, job)


def _as_one_plan(frame: pl.LazyFrame, job: Job) -> pl.LazyFrame:
    """The whole ranking as a plan that Polars can show and run by itself."""
    rows = job.select(frame)
    if job.weights or may_be_continuous(job.target.dtype):
        rows = rows.map_batches(job.check, streamable=True)
    cells = plans.count(rows.cache(), job.features, job)
    summary = pl.concat([gains.summarise(part.cache(), job.options) for part in cells])
    return summary.map_batches(
        lambda summary: _table([summary], [], job),
        schema=_tables.with_by(job, SCHEMA),
    )


def _table(summaries: Cells, branches: Cells, job: Job) -> pl.DataFrame:
    from polars_gini._scoring.chance import tie_figures

    def having(split: str) -> Cells:
        numbers = [feature.number for feature in job.features if feature.split == split]
        parts = [cells.filter(pl.col("feature").is_in(numbers)) for cells in branches if numbers]
        return [part for part in parts if part.height]

    figures = [tie_figures(cells) for cells in having("threshold")]
    units = _tables.with_chance(score(summaries, job), job, figures)
    if subsets := having("subset"):
        units = _with_subset_chance(units, subsets, job)

    names, kinds = (
        pl.lit(pl.Series(column)).gather(pl.col("feature"))
        for column in zip(*((f.name, f.split) for f in job.features), strict=True)
    )
    units = _with_rules(
        units, [r for cells in branches for r in rules.describe(cells, job.features)]
    )
    is_each_value = (kinds == "multiway") & (pl.col("branches") > 1)
    gain, impurity = pl.col("gain"), pl.col("impurity")
    units = units.with_columns(
        adjusted_gain=_tables.adjusted(gain, pl.col("chance")),
        gain_share=pl.when(impurity > 0).then(gain / impurity).otherwise(0.0),
        p_value=pl.col("p_value") if job.options.has_classes else None,
        split=kinds,
        rule=pl.when(is_each_value).then("each value of " + names).otherwise("rule"),
        null_share=pl.col("null_rows") / pl.col("rows"),
    )
    table = _tables.ranked(units, "adjusted_gain", job).with_columns(feature=names)
    return _tables.finish(table, job, SCHEMA)


def _with_rules(units: pl.DataFrame, described: Sequence[pl.DataFrame]) -> pl.DataFrame:
    if not described:
        return units.with_columns(threshold=None, rule=None)
    return units.join(pl.concat(described), on=UNIT, how="left", nulls_equal=True)


def _with_subset_chance(units: pl.DataFrame, subsets: Cells, job: Job) -> pl.DataFrame:
    """The search sees every label, so it is judged as the multiway split on them is.

    It gets that split's p-value, and the same share of its own gain is put down to chance.
    """
    summaries = gains.summarise_all([cells.drop("branch") for cells in subsets], job.options)
    whole = _tables.with_chance(score(summaries, job), job)
    whole = whole.select(*UNIT, "chance", "p_value", "gain")
    captured = pl.when(pl.col("gain_right") > 0).then(pl.col("gain") / pl.col("gain_right"))
    return units.join(whole, on=UNIT, how="left", nulls_equal=True).with_columns(
        chance=pl.coalesce(pl.col("chance_right") * captured.otherwise(1), "chance"),
        p_value=pl.coalesce("p_value_right", "p_value"),
    )
