"""Rank the columns of a table by how much each says about a target."""

from __future__ import annotations

from typing import TypedDict, Unpack, overload

import polars as pl

from polars_gini._counting.batch import Batch
from polars_gini._execution.local import Frame
from polars_gini._execution.measure import measure, shares_of
from polars_gini._execution.passes import Executor
from polars_gini._request.bins import Bins
from polars_gini._request.columns import Column, Columns
from polars_gini._request.job import Job
from polars_gini._request.options import Backend, Nulls, Options
from polars_gini._request.planning import Splits
from polars_gini._scoring.arrays import Array
from polars_gini._scoring.criteria import CriterionName, criterion_named
from polars_gini.tables import flags, one_plan, results, scores
from polars_gini.tables.inputs import planned
from polars_gini.tables.ranked import SCHEMA, describe, ranked


class RankOptions(TypedDict, total=False):
    """The keyword arguments of `rank_features`."""

    features: Columns | None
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
    counts: Column | None = None,
    split: Splits = "auto",
    nulls: Nulls = "branch",
    criterion: CriterionName = "gini",
    min_leaf: int | float = 1,
    bins: Bins = 10,
    backend: Backend = "auto",
    progress: bool = False,
) -> pl.DataFrame | pl.LazyFrame:
    """Rank columns by their gain on `target`, less what each would gain by chance.

    Parameters
    ----------
    frame
        A Polars or pandas frame, a pyarrow Table, RecordBatchReader or Dataset, anything with
        `__arrow_c_stream__`, or a path, a glob or a list of paths, which are read as `read_table`
        does. A LazyFrame is read, in batches, on `collect`.
    target
        The classes to predict, or numbers with `criterion="variance"`. Rows without one are
        left out.
    features
        Names, expressions or selectors. The default is every column that has no other role.
    by
        Rank within each group of these columns.
    weights
        A column of finite weights of 0 or more.
    counts
        A column of whole numbers. Each row stands for that many rows.
    split
        "auto" gives numbers and temporal columns a "threshold" and all others "multiway"; there are
        also "subset" and "bins". A mapping sets it column by column.
    nulls
        "branch" makes missing values a level; "drop" scores the others, times their share.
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
        One row per feature and group. Features with a `q_value` of at most 0.05 come first, then
        the rest, each part by `adjusted_gain`. After the `by` columns stand:

        - `rank`, `feature`
        - `gain`, and `adjusted_gain`: the gain less its mean by chance
        - `gain_share`: the gain over the target's impurity
        - `p_value`: the chance of so strong a split if the feature were unrelated
        - `split`, `branches`, `threshold`, `rule`: the split, and its left branch in words
        - `rows`, `null_share`: the rows counted, and the share of them that lack the feature
        - `adjusted_share`: `adjusted_gain` over the target's impurity
        - `q_value`: `p_value` corrected for the number of features (Benjamini-Hochberg)
        - `flags`: any of "id", "constant", "possible leak", "tiny branch" and "numbers as text"

    Raises
    ------
    polars.exceptions.ColumnNotFoundError
        If a column is not in the table.
    TypeError
        If a column's dtype does not suit its role or its split.
    ValueError
        If an option or a weight is invalid, no row counts, or the target's classes look like
        amounts.
    OSError
        If a file cannot be read.

    Examples
    --------
    >>> df = pl.DataFrame({"id": list("abcdef"), "age": [1, 2, 3, 7, 8, 9], "y": list("nnnyyy")})
    >>> rank_features(df, "y").select("feature", "gain", "rule", "flags").rows()
    [('age', 0.5, 'age <= 5', []), ('id', 0.5, 'each value of id', ['id'])]
    """
    options = Options(criterion_named(criterion), nulls, backend, min_leaf=min_leaf)
    with planned(
        frame,
        target,
        features=features,
        by=by,
        weights=weights,
        counts=counts,
        split=split,
        bins=bins,
        options=options,
        result_columns=SCHEMA,
        progress=progress,
    ) as (table, job):
        if isinstance(frame, pl.LazyFrame) and one_plan.fits_one_plan(job) and not progress:
            return one_plan.as_one_plan(frame, job)
        return results.computed(frame, table, job, _rank, SCHEMA, progress)


def _rank(job: Job, executor: Executor) -> pl.DataFrame:
    parts = []
    for share in shares_of(executor, job):
        are_text = executor.peek(share, _numbers_as_text)
        measured = scores.checked(measure(executor, share), job)
        parts.append(describe(measured, are_text, flags.row_numbers(measured, executor)))
    return ranked(parts, job)


def _numbers_as_text(first: Batch) -> Array:
    return flags.numbers_as_text(first.rows, first.job)
