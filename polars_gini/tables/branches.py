"""Show why a feature ranks where it does, branch by branch."""

from __future__ import annotations

from functools import partial
from typing import TypedDict, Unpack, overload

import numpy as np
import polars as pl

from polars_gini._execution.local import Frame, as_input
from polars_gini._execution.measure import Measured, measure, with_backend_settled
from polars_gini._execution.passes import Executor
from polars_gini._request.columns import Column, Columns
from polars_gini._request.job import Job, plan_job
from polars_gini._request.levels import values_of
from polars_gini._request.options import Backend, Nulls, Options, Split
from polars_gini._scoring import arrays, gains, wording
from polars_gini._scoring.branches import DROPPED, ranks_of
from polars_gini._scoring.criteria import CriterionName, criterion_named
from polars_gini.tables import results, scores

_COLUMNS = ("branch", "rows", "share", "class_shares", "mean", "impurity", "remainder")


class BranchOptions(TypedDict, total=False):
    """The keyword arguments of `branch_table`."""

    by: Columns | None
    weights: Column | None
    split: Split
    nulls: Nulls
    criterion: CriterionName
    min_leaf: int | float
    bins: int
    backend: Backend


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
    min_leaf: int | float = 1,
    bins: int = 10,
    backend: Backend = "auto",
) -> pl.DataFrame | pl.LazyFrame:
    """One row for each branch of a feature's split.

    Parameters
    ----------
    frame
        A Polars or pandas frame, a pyarrow Table, RecordBatchReader or Dataset, or anything with
        `__arrow_c_stream__`. A LazyFrame is read, in batches, on `collect`.
    feature
        The column to split.
    target
        The classes to predict, or numbers with `criterion="variance"`.
    by
        Split within each group of these columns.
    weights
        A column of finite weights of 0 or more.
    split
        "auto" gives a number or a temporal column a "threshold" and any other "multiway"; there
        are also "subset" and "bins".
    nulls
        "branch" makes missing values a level; "drop" sets them aside in a row of their own.
    criterion
        "gini", "entropy" or "variance".
    min_leaf
        The fewest rows on either side of a threshold or a subset. A float below 0.5 is a share of
        the rows.
    bins
        How many equal-frequency bins `split="bins"` makes.
    backend
        "polars" never loads Numba, "numba" always does, and "auto" does once it pays.

    Returns
    -------
    DataFrame, or LazyFrame if `frame` is one
        After the `by` columns stand:

        - `branch`: its label or range
        - `rows`, and `share` of the weight
        - `class_shares`: a list of `class` and `share`; for a numeric target, `mean` instead
        - `impurity`
        - `remainder`: the branch's part of `gini_remainder`. The row of dropped values holds all
          the impurity that the other rows do not account for.

    Raises
    ------
    polars.exceptions.ColumnNotFoundError
        If a column is not in the table.
    TypeError
        If a column's dtype does not suit its role or its split.
    ValueError
        As `rank_features`, and if `feature` selects several columns.
    OSError
        If a file cannot be read.

    Examples
    --------
    >>> df = pl.DataFrame({"age": [1, 2, 3, 4, 5], "y": [0, 0, 1, 0, 1]})
    >>> branch_table(df, "age", "y").select("branch", "rows", pl.col("impurity").round(3)).rows()
    [('age <= 2.5', 2, 0.0), ('age > 2.5', 3, 0.444)]
    """
    table = as_input(frame)
    job = plan_job(
        table.column_dtypes,
        target,
        features=[feature],
        by=by,
        weights=weights,
        split=split,
        options=Options(criterion_named(criterion), nulls, backend, bins, min_leaf),
        result_columns=_COLUMNS,
    )
    if len(job.features) > 1:
        raise ValueError(f"`feature` must be one column, but it selects {len(job.features)}")
    build = partial(table.execute, job, partial(_table, job))
    return results.lazy_if_input_is(frame, build, job, _schema(job))


def _schema(job: Job) -> results.Schema:
    schema: results.Schema = {"branch": pl.String(), "rows": pl.Int64(), "share": pl.Float64()}
    if job.criterion.has_classes:
        shares = pl.Struct({"class": job.target.dtype, "share": pl.Float64})
        schema["class_shares"] = pl.List(shares)
    else:
        schema["mean"] = pl.Float64()
    return schema | {"impurity": pl.Float64(), "remainder": pl.Float64()}


def _table(job: Job, executor: Executor) -> pl.DataFrame:
    job = with_backend_settled(executor, job)
    measured = scores.checked(measure(executor, job, keep_levels=True), job)
    (groups, classes), parents, cells = measured.outcomes, measured.parents, measured.branches()

    # The rows of the result: by group in order, and by branch with the dropped values last.
    place = np.where(cells.branch == DROPPED, cells.branch.max() + 1, cells.branch)
    rows = arrays.distinct(ranks_of(groups).take(cells.unit), place)
    unit, branch = cells.unit.take(rows.examples), cells.branch.take(rows.examples).astype(np.int64)
    sums = cells.sums.add_up(rows.ids, rows.size)
    share = sums.weight / parents.sums.weight.take(unit)
    impurity = gains.total_impurity(job.criterion, cells.sums, rows.ids, sums) / sums.weight

    remainder = share * impurity * (branch != DROPPED)
    unexplained = parents.impurity - measured.gains() - arrays.add_up(unit, remainder, len(groups))
    table = pl.DataFrame(
        {
            "unit": unit,
            "number": branch,
            "rows": sums.rows,
            "share": share,
            "impurity": impurity,
            "remainder": np.where(branch == DROPPED, unexplained.take(unit), remainder),
        }
    )
    if measured.centres is None:
        shares = pl.DataFrame(
            {
                "class": values_of(classes, job.target.dtype).gather(cells.label),
                "share": cells.sums.weight / sums.weight.take(rows.ids),
                "row": rows.ids,
            }
        )[np.lexsort((ranks_of(classes).take(cells.label), rows.ids))]
        lists = shares.group_by("row", maintain_order=True).agg(pl.struct("class", "share"))
        table = table.with_columns(class_shares=lists["class"])
    else:
        centre = measured.centres["centre"].gather(
            arrays.positions_in(measured.centres["group"], groups)
        )
        table = table.with_columns(mean=centre.gather(unit) + pl.Series(sums.amount / sums.weight))

    table = table.join(_in_words(measured), ["unit", "number"], "left", maintain_order="left")
    is_dropped = pl.col("number") == DROPPED
    words = pl.when(is_dropped).then(pl.lit("(missing, dropped)")).otherwise("words")
    table = table.with_columns(branch=words.fill_null(wording.MISSING))
    return results.finish(table, groups.gather(unit), job, _schema(job))


def _in_words(measured: Measured) -> pl.DataFrame:
    """The `words` of each `unit` and branch `number`, but for one of missing numbers alone."""
    keys = pl.col("unit"), pl.col("branch").alias("number")
    if not measured.ordered:
        (labels,) = measured.describe_labels()
        return labels.group_by(keys).agg(words=wording.listed(pl.col("label")))
    name, lower = pl.lit(measured.job.features[0].name), pl.col("edge").shift().over("unit")
    words = wording.range_in_words(name, lower, pl.col("has_missing"))
    return measured.describe_edges(measured.ordered.edges).select(*keys, words=words)
