"""Show why a feature ranks where it does, branch by branch."""

from __future__ import annotations

from functools import partial
from typing import Any, TypedDict, Unpack, overload

import numpy as np
import polars as pl

from polars_gini._execution.local import Frame
from polars_gini._execution.measure import measure, shares_of
from polars_gini._execution.passes import Executor
from polars_gini._request.bins import Bins
from polars_gini._request.columns import Column, Columns
from polars_gini._request.job import Job
from polars_gini._request.options import Backend, Nulls, Options
from polars_gini._request.planning import Splits, check_result_names
from polars_gini._scoring.branches import ranks_of
from polars_gini._scoring.criteria import CriterionName, criterion_named
from polars_gini.tables import results, scores
from polars_gini.tables.branch_rows import branch_rows
from polars_gini.tables.inputs import planned

_EVENT_SCHEMA: results.Schema = {
    "events": pl.Int64(),
    "rate": pl.Float64(),
    "lift": pl.Float64(),
    "woe": pl.Float64(),
    "iv": pl.Float64(),
}


class BranchOptions(TypedDict, total=False):
    """The keyword arguments of `branch_table`."""

    positive: Any
    by: Columns | None
    weights: Column | None
    counts: Column | None
    split: Splits
    nulls: Nulls
    criterion: CriterionName
    min_leaf: int | float
    bins: Bins
    backend: Backend
    progress: bool


@overload
def branch_table(  # type: ignore[overload-overlap]
    frame: pl.LazyFrame, feature: Columns, target: Column, **options: Unpack[BranchOptions]
) -> pl.LazyFrame: ...
@overload
def branch_table(
    frame: object, feature: Columns, target: Column, **options: Unpack[BranchOptions]
) -> pl.DataFrame: ...
def branch_table(
    frame: Frame,
    feature: Columns,
    target: Column,
    *,
    positive: Any = None,
    by: Columns | None = None,
    weights: Column | None = None,
    counts: Column | None = None,
    split: Splits = "auto",
    nulls: Nulls = "branch",
    criterion: CriterionName = "gini",
    min_leaf: int | float = 1,
    bins: Bins = 10,
    backend: Backend = "auto",
    progress: bool = False,
) -> pl.DataFrame | pl.LazyFrame:
    """One row for each branch of the split of one feature, or of several.

    Parameters
    ----------
    frame
        A Polars or pandas frame, a pyarrow Table, RecordBatchReader or Dataset, anything with
        `__arrow_c_stream__`, or a path, a glob or a list of paths, which are read as `read_table`
        does. A LazyFrame is read, in batches, on `collect`.
    feature
        The column to split, or a list or a selector of several, which are read together.
    target
        The classes to predict, or numbers with `criterion="variance"`.
    positive
        The class that counts as an event, such as a default or a fraud.
    by
        Split within each group of these columns.
    weights
        A column of finite weights of 0 or more.
    counts
        A column of whole numbers. Each row stands for that many rows.
    split
        "auto" gives a number or a temporal column a "threshold" and any other "multiway"; there
        are also "subset" and "bins". A mapping sets it column by column.
    nulls
        "branch" makes missing values a level; "drop" sets them aside in a row of their own.
    criterion
        "gini", "entropy" or "variance".
    min_leaf
        The fewest rows on either side of a threshold or a subset. A float below 0.5 is a share of
        the rows.
    bins
        How many equal-frequency bins `split="bins"` makes, a list of edges, or a mapping from
        names to either. Edges and mappings ask for bins themselves. An edge closes the bin below.
    backend
        "polars" never loads Numba, "numba" always does, and "auto" does once it pays.
    progress
        Whether to draw a progress bar on stderr.

    Returns
    -------
    DataFrame, or LazyFrame if `frame` is one
        After the `by` columns stand:

        - `feature`, given a list or several
        - `branch`: its label or range
        - `rows`, and `share` of the weight
        - `class_shares`: a list of `class` and `share`; for a numeric target, `mean` instead
        - `impurity`
        - `remainder`: the branch's part of `gini_remainder`. The row of dropped values holds all
          the impurity that the other rows do not account for.

        and, given `positive`:

        - `events`: the rows of that class, and `rate`: their share of the branch's weight
        - `lift`: that rate over the whole group's
        - `woe`: the weight of evidence, ln(share of the non-events / share of the events). Where a
          branch has none of either, that counts as half a row.
        - `iv`: the branch's part of the information value

    Raises
    ------
    polars.exceptions.ColumnNotFoundError
        If a column is not in the table.
    TypeError
        If a column's dtype does not suit its role or its split.
    ValueError
        As `rank_features`, and if `positive` is not one of the classes.
    OSError
        If a file cannot be read.

    Examples
    --------
    >>> df = pl.DataFrame({"age": [1, 2, 3, 4, 5], "y": [0, 0, 1, 0, 1]})
    >>> branch_table(df, "age", "y").select("branch", "rows", pl.col("impurity").round(3)).rows()
    [('age <= 2.5', 2, 0.0), ('age > 2.5', 3, 0.444)]
    >>> branch_table(df, "age", "y", positive=1, bins=[3]).select("branch", "events", "rows").rows()
    [('age <= 3', 1, 3), ('age > 3', 1, 2)]
    """
    options = Options(criterion_named(criterion), nulls, backend, min_leaf=min_leaf)
    with planned(
        frame,
        target,
        features=feature,
        by=by,
        weights=weights,
        counts=counts,
        split=split,
        bins=bins,
        options=options,
        progress=progress,
    ) as (table, job):
        if positive is not None and not job.criterion.has_classes:
            raise ValueError("`positive` names a class, and the variance criterion has none")
        is_several = len(job.features) > 1 or not isinstance(feature, str | pl.Expr)
        schema = _schema(job, is_several, positive)
        check_result_names(job.by, schema)
        return results.computed(
            frame, table, job, partial(_table, schema, positive), schema, progress
        )


def _schema(job: Job, is_several: bool, positive: object) -> results.Schema:
    schema: results.Schema = {"feature": pl.String()} if is_several else {}
    schema |= {"branch": pl.String(), "rows": pl.Int64(), "share": pl.Float64()}
    if job.criterion.has_classes:
        shares = pl.Struct({"class": job.target.dtype, "share": pl.Float64})
        schema["class_shares"] = pl.List(shares)
    else:
        schema["mean"] = pl.Float64()
    schema |= {"impurity": pl.Float64(), "remainder": pl.Float64()}
    return schema if positive is None else schema | _EVENT_SCHEMA


def _table(schema: results.Schema, positive: object, job: Job, executor: Executor) -> pl.DataFrame:
    parts = []
    for share in shares_of(executor, job):
        measured = scores.checked(measure(executor, share, keep_levels=True), job)
        parts.append(branch_rows(measured, positive))
    table = pl.concat(parts)
    if job.by:
        table = table[np.argsort(ranks_of(table["group"]), kind="stable")]
    return results.finish(table, table["group"], job, schema)
