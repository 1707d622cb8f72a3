"""The expressions.

Each aggregates, so it works in `select`, `group_by().agg()`, `over`, `group_by_dynamic` and
`rolling`, eager or lazy. Its result is named after its first column; a selector gives one result
per column.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

import polars as pl

from polars_gini._request import checks
from polars_gini._request.columns import Column, Selected, as_expr
from polars_gini._request.criterion import Criterion
from polars_gini._request.job import check_roles, split_for
from polars_gini._request.levels import without_nan
from polars_gini._request.options import Backend, Nulls, Options, Split, check_split
from polars_gini._scoring import inline
from polars_gini._scoring.criteria import ENTROPY, GINI, VARIANCE, CriterionName, criterion_named


def gini_impurity(column: Column, *, weights: Column | None = None) -> pl.Expr:
    """Gini impurity, 1 - Σp², where p is each value's share of the rows or of `weights`.

    Missing values are left out, and no rows give null.

    Examples
    --------
    >>> pl.DataFrame({"y": ["a", "a", "a", "b", None]}).select(gini_impurity("y")).item()
    0.375
    """
    return _impurity(column, weights, GINI)


def entropy(column: Column, *, weights: Column | None = None) -> pl.Expr:
    """Shannon entropy in bits, -Σp·log₂p. Otherwise as `gini_impurity`.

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

    It is G(parent) - Σ share(branch)·G(branch): never negative, and null if no row has a target.
    The options are those of `rank_features`. A multiway split is a plain Polars plan unless
    `backend="numba"`.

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
    """The fall in the `entropy` of `target`, in bits. Otherwise as `gini_gain`.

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
    """The fall in the population variance of a numeric `target`. Otherwise as `gini_gain`.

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
    """The split behind a gain, as a struct. The options are those of `rank_features`.

    - `gain`
    - `cut`: for a threshold, the highest value that goes left, in the feature's own dtype; null if
      the split is missing values against the rest. For bins, a list of such values; for a subset,
      the labels that go left.
    - `threshold`: for numbers, the Float64 midway between `cut` and the next value.
    - `nulls`: where missing values go: "left", "right", "own branch" or "dropped".

    Of tied cuts the lowest wins, with nulls on the right.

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

    It is 0 when all values are equal and nears 1 when one row holds everything. Missing values are
    left out, no rows give null, and a negative or infinite value is an error.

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

    def build(values: Selected, outcome: Selected, weight: Selected | None) -> pl.Expr:
        check_roles(outcome, weight, options.criterion)
        kind = split_for(values.name, values.dtype, split)
        if kind == "multiway" and result != "split":
            if options.backend != "polars" and options.criterion.has_classes:
                from polars_gini._execution import combiner

                if combiner.can_combine([values, outcome, *([weight] if weight else [])]):
                    return combiner.multiway(values, outcome, weight, options, result)
            if options.backend != "numba":
                return inline.multiway(values, outcome, weight, options, result)

        from polars_gini._execution import callbacks

        return callbacks.split_score(values, outcome, weight, kind, options, result)

    return _by_dtype(build, weights, feature=feature, target=target)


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

    # Polars marks `pipe_with_dtype` unstable, so this is its only use.
    return pl.pipe_with_dtype([as_expr(column, role) for role, column in given.items()], plan)
