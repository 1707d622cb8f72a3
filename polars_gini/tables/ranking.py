"""Rank the columns of a table by how much each says about a target."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, TypedDict, Unpack, overload

import numpy as np
import polars as pl

from polars_gini._counting.batch import Batch
from polars_gini._execution.local import Frame, as_input
from polars_gini._execution.measure import Measured, measure, shares_of
from polars_gini._execution.passes import Executor
from polars_gini._request.columns import Column, Columns
from polars_gini._request.job import Job, Splits, plan_job
from polars_gini._request.options import Backend, Nulls, Options
from polars_gini._scoring.arrays import Array
from polars_gini._scoring.criteria import CriterionName, criterion_named
from polars_gini._scoring.gains import ratio
from polars_gini.tables import flags, one_plan, results, scores
from polars_gini.tables.rules import rules_of

SIGNIFICANCE = 0.05  # Features with a q-value up to this come first.

SCHEMA: results.Schema = {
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
    "adjusted_share": pl.Float64(),
    "q_value": pl.Float64(),
    "flags": pl.List(pl.String),
}


class RankOptions(TypedDict, total=False):
    """The keyword arguments of `rank_features`."""

    features: Columns | None
    by: Columns | None
    weights: Column | None
    split: Splits
    nulls: Nulls
    criterion: CriterionName
    min_leaf: int | float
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
    min_leaf: int | float = 1,
    bins: int = 10,
    backend: Backend = "auto",
) -> pl.DataFrame | pl.LazyFrame:
    """Rank columns by their gain on `target`, less what each would gain by chance.

    Parameters
    ----------
    frame
        A Polars or pandas frame, a pyarrow Table, RecordBatchReader or Dataset, or anything with
        `__arrow_c_stream__`. A LazyFrame is read, in batches, on `collect`.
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
        The fewest rows on either side of a threshold or a subset. A float below 0.5 is a share of
        the rows.
    bins
        How many equal-frequency bins `split="bins"` makes.
    backend
        "polars" never loads Numba, "numba" always does, and "auto" does once it pays.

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
    table = as_input(frame)
    job = plan_job(
        table.column_dtypes,
        target,
        features=features,
        by=by,
        weights=weights,
        split=split,
        options=Options(criterion_named(criterion), nulls, backend, bins, min_leaf),
        result_columns=SCHEMA,
    )
    if isinstance(frame, pl.LazyFrame) and one_plan.fits_one_plan(job):

        def build(measured: Measured | None, are_text: Array) -> pl.DataFrame:
            no_row_numbers = np.zeros_like(are_text)
            return _ranked(
                [_describe(scores.checked(measured, job), are_text, no_row_numbers)], job
            )

        return one_plan.as_one_plan(frame, job, build, results.with_by(job, SCHEMA))
    return results.lazy_if_input_is(
        frame, lambda: table.execute(job, partial(_rank, job)), job, SCHEMA
    )


class _Described(NamedTuple):
    groups: pl.Series
    units: pl.DataFrame  # A row for each feature and, within that, each of `groups`.


def _rank(job: Job, executor: Executor) -> pl.DataFrame:
    parts = []
    for share in shares_of(executor, job):
        are_text = executor.peek(share, _numbers_as_text)
        measured = scores.checked(measure(executor, share), job)
        parts.append(_describe(measured, are_text, flags.row_numbers(measured, executor)))
    return _ranked(parts, job)


def _numbers_as_text(first: Batch) -> Array:
    return flags.numbers_as_text(first.rows, first.job)


def _describe(measured: Measured, are_text: Array, are_row_numbers: Array) -> _Described:
    """Every column that needs no look at the other features."""
    features, parents, groups = measured.job.features, measured.parents, measured.outcomes.groups
    scored = scores.score(measured)
    branch_count = scored.summary.remainders.branch_count
    adjusted_share = ratio(scored.adjusted_gain, parents.impurity)
    by_unit = {
        "gain": scored.gain,
        "adjusted_gain": scored.adjusted_gain,
        "gain_share": ratio(scored.gain, parents.impurity),
        "p_value": scored.p_value,
        "branches": branch_count.astype(np.int64),
        "rows": parents.sums.rows,
        "null_share": ratio(parents.null_rows, parents.sums.rows),
        "adjusted_share": adjusted_share,
        "flags": flags.flags_of(measured, scored, adjusted_share, are_text, are_row_numbers),
        "impurity": parents.impurity,
    }
    counted = scores.counted_groups(measured)
    units = (np.arange(len(features))[:, None] * len(groups) + counted).ravel()
    table = pl.DataFrame({name: values.take(units) for name, values in by_unit.items()})
    return _Described(groups.gather(counted), table.hstack(rules_of(measured, branch_count, units)))


def _ranked(parts: Sequence[_Described], job: Job) -> pl.DataFrame:
    from polars_gini._chance.p_values import benjamini_hochberg

    groups, units = parts[0].groups, pl.concat(part.units for part in parts)
    p_value, adjusted_gain, impurity = (
        units[name].to_numpy().reshape(len(job.features), -1).T
        for name in ("p_value", "adjusted_gain", "impurity")
    )
    q_value = benjamini_hochberg(p_value)
    order = results.best_first(adjusted_gain, impurity, q_value <= SIGNIFICANCE)

    group, place = np.divmod(np.arange(order.size), len(job.features))
    feature = order.ravel()
    table = units[feature * len(groups) + group]
    added = {
        "rank": place + 1,
        "feature": pl.Series([f.name for f in job.features], dtype=pl.String).gather(feature),
        "split": pl.Series([f.split for f in job.features]).gather(feature),
        "q_value": q_value[group, feature],
        "flags": flags.as_lists(table.drop_in_place("flags").to_numpy()),
    }
    return results.finish(table.hstack(pl.DataFrame(added)), groups.gather(group), job, SCHEMA)
