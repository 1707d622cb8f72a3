"""The expressions.

Each aggregates, so it works in `select`, `group_by().agg()`, `over`, `group_by_dynamic` and
`rolling`, eager or lazy. Its result is named after its first column; a selector gives one result
per column.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Literal

import polars as pl

from polars_gini._execution import contexts
from polars_gini._execution.contexts import Context
from polars_gini._request import checks
from polars_gini._request.columns import Column, Selected, as_expr
from polars_gini._request.criterion import Criterion
from polars_gini._request.levels import without_nan
from polars_gini._request.options import Backend, Nulls, Options, Split, check_split
from polars_gini._request.planning import check_roles, split_for
from polars_gini._scoring import inline
from polars_gini._scoring.criteria import ENTROPY, GINI, VARIANCE, CriterionName, criterion_named


def gini_impurity(column: Column, *, weights: Column | None = None) -> pl.Expr:
    """Gini impurity, 1 - Σp², where p is each value's share of the rows or of `weights`.

    Parameters
    ----------
    column
        The labels: a name, an expression, or a selector, which gives a result for each.
        Missing values are left out.
    weights
        A column of finite weights of 0 or more.

    Returns
    -------
    Expr
        One Float64 for each group, named after `column`. It is null if no row counts.

    Raises
    ------
    TypeError
        If a column is an Object column, or the weights are not numbers.
    polars.exceptions.InvalidOperationError
        If a weight is negative, missing or infinite.

    Examples
    --------
    >>> pl.DataFrame({"y": ["a", "a", "a", "b", None]}).select(gini_impurity("y")).item()
    0.375
    """
    return _impurity(column, weights, GINI)


def entropy(column: Column, *, weights: Column | None = None) -> pl.Expr:
    """Shannon entropy in bits, -Σp·log₂p, where p is each value's share of the rows or weights.

    Parameters
    ----------
    column
        The labels: a name, an expression, or a selector, which gives a result for each.
        Missing values are left out.
    weights
        A column of finite weights of 0 or more.

    Returns
    -------
    Expr
        One Float64 for each group, named after `column`. It is null if no row counts.

    Raises
    ------
    TypeError
        If a column is an Object column, or the weights are not numbers.
    polars.exceptions.InvalidOperationError
        If a weight is negative, missing or infinite.

    Examples
    --------
    >>> pl.DataFrame({"y": ["a", "a", "b", "c"]}).select(entropy("y")).item()
    1.5
    """
    return _impurity(column, weights, ENTROPY)


def gini_gain(
    feature: Column,
    target: Column,
    *,
    weights: Column | None = None,
    split: Split = "auto",
    nulls: Nulls = "branch",
    min_leaf: int | float = 1,
    bins: int = 10,
    backend: Backend = "auto",
) -> pl.Expr:
    """The fall in the Gini impurity of `target` when the rows are split on `feature`.

    It is G(parent) - Σ share(branch)·G(branch), which is never negative.

    Parameters
    ----------
    feature
        The column to split: a name, an expression, or a selector, which gives a result for each.
    target
        The classes to predict. Rows without one are left out.
    weights
        A column of finite weights of 0 or more.
    split
        "auto" gives a number or a temporal column a "threshold" and any other "multiway"; there
        are also "subset" and "bins".
    nulls
        "branch" makes missing values a level; "drop" scores the others, times their share.
    min_leaf
        The fewest rows on either side of a threshold or a subset. A float below 0.5 is a share of
        the rows.
    bins
        How many equal-frequency bins `split="bins"` makes.
    backend
        "polars" never loads Numba, and makes a multiway score a plan with no Python in it. "numba"
        always counts long columns with the kernels, and "auto" does once it pays.

    Returns
    -------
    Expr
        One Float64 for each group, named after `feature`. It is null if no row counts.

    Raises
    ------
    TypeError
        If a column's dtype does not suit its role or its split.
    ValueError
        If an option or a weight is invalid, or the target has fractions or over 100,000 classes.
    polars.exceptions.InvalidOperationError
        For such values, where the score is a plan with no Python in it.

    Examples
    --------
    >>> df = pl.DataFrame({"size": [1, 2, 3, 4], "shape": list("abab"), "y": [0, 0, 1, 1]})
    >>> df.select(gini_gain(pl.exclude("y"), "y")).to_dicts()
    [{'size': 0.5, 'shape': 0.0}]
    """
    options = Options(GINI, nulls, backend, bins, min_leaf)
    return _split_score(feature, target, weights, split, options, "gain")


def gini_remainder(
    feature: Column,
    target: Column,
    *,
    weights: Column | None = None,
    split: Split = "auto",
    nulls: Nulls = "branch",
    min_leaf: int | float = 1,
    bins: int = 10,
    backend: Backend = "auto",
) -> pl.Expr:
    """The Gini impurity left after the split: that of `target`, less `gini_gain`.

    Parameters
    ----------
    feature
        The column to split: a name, an expression, or a selector, which gives a result for each.
    target
        The classes to predict. Rows without one are left out.
    weights
        A column of finite weights of 0 or more.
    split
        "auto" gives a number or a temporal column a "threshold" and any other "multiway"; there
        are also "subset" and "bins".
    nulls
        "branch" makes missing values a level; "drop" scores the others, times their share.
    min_leaf
        The fewest rows on either side of a threshold or a subset. A float below 0.5 is a share of
        the rows.
    bins
        How many equal-frequency bins `split="bins"` makes.
    backend
        "polars" never loads Numba, and makes a multiway score a plan with no Python in it. "numba"
        always counts long columns with the kernels, and "auto" does once it pays.

    Returns
    -------
    Expr
        One Float64 for each group, named after `feature`. It is null if no row counts.

    Raises
    ------
    TypeError
        If a column's dtype does not suit its role or its split.
    ValueError
        If an option or a weight is invalid, or the target has fractions or over 100,000 classes.
    polars.exceptions.InvalidOperationError
        For such values, where the score is a plan with no Python in it.

    Examples
    --------
    >>> df = pl.DataFrame({"x": list("aabb"), "y": [0, 0, 0, 1]})
    >>> df.select(gini_remainder("x", "y")).item()
    0.25
    """
    options = Options(GINI, nulls, backend, bins, min_leaf)
    return _split_score(feature, target, weights, split, options, "remainder")


def information_gain(
    feature: Column,
    target: Column,
    *,
    weights: Column | None = None,
    split: Split = "auto",
    nulls: Nulls = "branch",
    min_leaf: int | float = 1,
    bins: int = 10,
    backend: Backend = "auto",
) -> pl.Expr:
    """The fall in the `entropy` of `target`, in bits, when the rows are split on `feature`.

    Parameters
    ----------
    feature
        The column to split: a name, an expression, or a selector, which gives a result for each.
    target
        The classes to predict. Rows without one are left out.
    weights
        A column of finite weights of 0 or more.
    split
        "auto" gives a number or a temporal column a "threshold" and any other "multiway"; there
        are also "subset" and "bins".
    nulls
        "branch" makes missing values a level; "drop" scores the others, times their share.
    min_leaf
        The fewest rows on either side of a threshold or a subset. A float below 0.5 is a share of
        the rows.
    bins
        How many equal-frequency bins `split="bins"` makes.
    backend
        "polars" never loads Numba, and makes a multiway score a plan with no Python in it. "numba"
        always counts long columns with the kernels, and "auto" does once it pays.

    Returns
    -------
    Expr
        One Float64 for each group, named after `feature`. It is null if no row counts.

    Raises
    ------
    TypeError
        If a column's dtype does not suit its role or its split.
    ValueError
        If an option or a weight is invalid, or the target has fractions or over 100,000 classes.
    polars.exceptions.InvalidOperationError
        For such values, where the score is a plan with no Python in it.

    Examples
    --------
    >>> df = pl.DataFrame({"x": list("aabb"), "y": [0, 0, 1, 1]})
    >>> df.select(information_gain("x", "y")).item()
    1.0
    """
    options = Options(ENTROPY, nulls, backend, bins, min_leaf)
    return _split_score(feature, target, weights, split, options, "gain")


def variance_reduction(
    feature: Column,
    target: Column,
    *,
    weights: Column | None = None,
    split: Split = "auto",
    nulls: Nulls = "branch",
    min_leaf: int | float = 1,
    bins: int = 10,
    backend: Backend = "auto",
) -> pl.Expr:
    """The fall in the population variance of `target` when the rows are split on `feature`.

    Parameters
    ----------
    feature
        The column to split: a name, an expression, or a selector, which gives a result for each.
    target
        The numbers to predict. Rows without one are left out.
    weights
        A column of finite weights of 0 or more.
    split
        "auto" gives a number or a temporal column a "threshold" and any other "multiway"; there
        are also "subset" and "bins".
    nulls
        "branch" makes missing values a level; "drop" scores the others, times their share.
    min_leaf
        The fewest rows on either side of a threshold or a subset. A float below 0.5 is a share of
        the rows.
    bins
        How many equal-frequency bins `split="bins"` makes.
    backend
        "polars" never loads Numba, and makes a multiway score a plan with no Python in it. "numba"
        always counts long columns with the kernels, and "auto" does once it pays.

    Returns
    -------
    Expr
        One Float64 for each group, named after `feature`. It is null if no row counts.

    Raises
    ------
    TypeError
        If a column's dtype does not suit its role or its split.
    ValueError
        If an option or a weight is invalid, or the target is infinite.
    polars.exceptions.InvalidOperationError
        For such values, where the score is a plan with no Python in it.

    Examples
    --------
    >>> df = pl.DataFrame({"x": list("aabb"), "y": [1.0, 3.0, 5.0, 7.0]})
    >>> df.select(variance_reduction("x", "y")).item()
    4.0
    """
    options = Options(VARIANCE, nulls, backend, bins, min_leaf)
    return _split_score(feature, target, weights, split, options, "gain")


def best_split(
    feature: Column,
    target: Column,
    *,
    weights: Column | None = None,
    split: Split = "auto",
    nulls: Nulls = "branch",
    criterion: CriterionName = "gini",
    min_leaf: int | float = 1,
    bins: int = 10,
    backend: Backend = "auto",
) -> pl.Expr:
    """The split behind a gain. Of tied cuts the lowest wins, with missing values on the right.

    Parameters
    ----------
    feature
        The column to split: a name, an expression, or a selector, which gives a result for each.
    target
        The classes to predict, or numbers with `criterion="variance"`.
    weights
        A column of finite weights of 0 or more.
    split
        "auto" gives a number or a temporal column a "threshold" and any other "multiway"; there
        are also "subset" and "bins".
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
        "polars" never loads Numba, and makes a multiway score a plan with no Python in it. "numba"
        always counts long columns with the kernels, and "auto" does once it pays.

    Returns
    -------
    Expr
        One struct for each group, named after `feature`, or null if no row counts. Its fields are:

        - `gain`
        - `cut`: for a threshold, the highest value that goes left, in the feature's own dtype; null
          if the split is missing values against the rest. For bins, a list of such values; for a
          subset, the labels that go left.
        - `threshold`: for numbers, the Float64 midway between `cut` and the next value
        - `nulls`: where missing values go: "left", "right", "own branch" or "dropped"

    Raises
    ------
    TypeError
        If a column's dtype does not suit its role or its split.
    ValueError
        If an option or a weight is invalid, or the target does not suit the criterion.

    Examples
    --------
    >>> df = pl.DataFrame({"x": [1, 2, 10, None], "y": [0, 0, 1, 1]})
    >>> df.select(best_split("x", "y")).item()
    {'gain': 0.5, 'cut': 2, 'threshold': 6.0, 'nulls': 'right'}
    """
    options = Options(criterion_named(criterion), nulls, backend, bins, min_leaf)
    return _split_score(feature, target, weights, split, options, "split")


def gini_coefficient(column: Column, *, weights: Column | None = None) -> pl.Expr:
    """The economists' measure of inequality: half the mean absolute difference, over the mean.

    It is 0 when all values are equal, and nears 1 when one row holds everything.

    Parameters
    ----------
    column
        The amounts: a name, an expression, or a selector, which gives a result for each.
        Missing values are left out.
    weights
        A column of finite weights of 0 or more.

    Returns
    -------
    Expr
        One Float64 for each group, named after `column`. It is null if no row counts.

    Raises
    ------
    TypeError
        If the amounts or the weights are not numbers.
    polars.exceptions.InvalidOperationError
        If an amount or a weight is negative or infinite, or a weight is missing.

    Examples
    --------
    >>> pl.DataFrame({"income": [0, 0, 0, 100]}).select(gini_coefficient("income")).item()
    0.75
    """

    def build(values: Selected, weight: Selected | None) -> pl.Expr:
        checks.check_numeric(values.name, values.dtype, "the values of a Gini coefficient")
        amounts = without_nan(values.expr, values.dtype).cast(pl.Float64)
        return inline.inequality(values._replace(derivation=amounts), weight)

    return _by_dtype(build, weights, column=column)


def gini_score(score: Column, target: Column, *, weights: Column | None = None) -> pl.Expr:
    """The Gini of credit scoring, 2·AUC - 1: how well `score` puts events above non-events.

    It is 1 if every event scores higher, 0 for a useless score, and -1 if every event scores lower.
    A tie counts as half.

    Parameters
    ----------
    score
        Numbers or times: a name, an expression, or a selector, which gives a result for each.
    target
        Boolean, or 0 and 1; true or 1 is an event. Rows that lack it or the score are left out.
    weights
        A column of finite weights of 0 or more.

    Returns
    -------
    Expr
        One Float64 for each group, named after `score`. It is null unless both outcomes occur.

    Raises
    ------
    TypeError
        If the score has no order, or the target or the weights are not numbers.
    polars.exceptions.InvalidOperationError
        If the target holds another value, or a weight is negative, missing or infinite.

    Examples
    --------
    >>> df = pl.DataFrame({"risk": [0.1, 0.4, 0.35, 0.8], "default": [0, 0, 1, 1]})
    >>> df.select(gini_score("risk", "default")).item()
    0.5
    """

    def build(values: Selected, outcome: Selected, weight: Selected | None) -> pl.Expr:
        checks.check_scored(values.name, values.dtype, outcome.name, outcome.dtype)
        return inline.separation(values, outcome, weight)

    return _by_dtype(build, weights, score=score, target=target)


def _impurity(column: Column, weights: Column | None, criterion: Criterion) -> pl.Expr:
    def build(values: Selected, weight: Selected | None) -> pl.Expr:
        return inline.impurity(values, weight, criterion)

    return _by_dtype(build, weights, column=column)


def _split_score(
    feature: Column,
    target: Column,
    weights: Column | None,
    split: Split,
    options: Options,
    result: inline.Score | Literal["split"],
) -> pl.Expr:
    check_split(split)

    def build(
        known: Context | None, values: Selected, outcome: Selected, weight: Selected | None
    ) -> pl.Expr:
        check_roles(outcome, weight, options.criterion)
        kind = split_for(values.name, values.dtype, split)
        plan_for = partial(_score_plan, values, outcome, weight, kind, options, result)
        if known:
            return plan_for(known)
        if kind != "multiway" or options.backend == "polars":  # The keys would change nothing.
            return plan_for("table")
        return contexts.guessed_from_keys(plan_for)

    return contexts.told_by_methods(
        lambda known: _by_dtype(partial(build, known), weights, feature=feature, target=target)
    )


def _score_plan(
    feature: Selected,
    target: Selected,
    weights: Selected | None,
    split: Split,
    options: Options,
    result: inline.Score | Literal["split"],
    context: Context,
) -> pl.Expr:
    if split == "multiway" and result != "split":
        if options.backend != "polars" and options.criterion.has_classes and context == "table":
            from polars_gini._execution import combiner

            if combiner.can_combine([feature, target, *filter(None, [weights])]):
                return combiner.multiway(feature, target, weights, options, result)
        # Gathering is the fastest way for groups, but would copy a row into each of its windows.
        may_gather = context in ("groups", "partitions")
        if options.backend == "polars" or (options.backend == "auto" and not may_gather):
            return inline.multiway(feature, target, weights, options, result)

    from polars_gini._execution import callbacks

    return callbacks.split_score(
        feature, target, weights, split, options, result, in_over=context == "partitions"
    )


def _by_dtype(build: Callable[..., pl.Expr], weights: Column | None, **columns: Column) -> pl.Expr:
    """Call `build` with the columns and the weights when Polars plans, and knows their dtypes."""
    given = columns | ({} if weights is None else {"weights": weights})

    def plan(inputs: list[tuple[pl.Expr, pl.DataType]]) -> pl.Expr:
        selected = [
            Selected(expr.meta.output_name(raise_if_undetermined=False) or "", dtype, expr)
            for expr, dtype in inputs
        ]
        for column in selected:
            checks.check_groupable(column.name, column.dtype)
        built = build(*selected, None) if weights is None else build(*selected)
        return built.alias(selected[0].name)

    # Polars marks `pipe_with_dtype` unstable, so only this and `contexts.py` use it.
    return pl.pipe_with_dtype([as_expr(column, role) for role, column in given.items()], plan)
