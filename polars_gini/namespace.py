"""`Expr.gini`: the expressions as methods."""

from __future__ import annotations

from typing import TypedDict, Unpack

import polars as pl

from polars_gini import expressions
from polars_gini._request.columns import Column
from polars_gini._request.options import Backend, Nulls, Split
from polars_gini._scoring.criteria import CriterionName


class SplitOptions(TypedDict, total=False):
    """The keyword arguments of `gini_gain`."""

    weights: Column | None
    split: Split
    nulls: Nulls
    min_leaf: int | float
    bins: int
    backend: Backend


@pl.api.register_expr_namespace("gini")
class GiniNamespace:
    """Each method calls its function with this column first.

    Examples
    --------
    >>> df = pl.DataFrame({"x": list("aabb"), "y": [0, 0, 1, 1]})
    >>> df.select(pl.col("x").gini.gain("y")).item()
    0.5
    """

    def __init__(self, expr: pl.Expr) -> None:
        self._expr = expr

    def impurity(self, *, weights: Column | None = None) -> pl.Expr:
        """See `gini_impurity`."""
        return expressions.gini_impurity(self._expr, weights=weights)

    def entropy(self, *, weights: Column | None = None) -> pl.Expr:
        """See `entropy`."""
        return expressions.entropy(self._expr, weights=weights)

    def coefficient(self, *, weights: Column | None = None) -> pl.Expr:
        """See `gini_coefficient`."""
        return expressions.gini_coefficient(self._expr, weights=weights)

    def gain(self, target: Column, **options: Unpack[SplitOptions]) -> pl.Expr:
        """See `gini_gain`."""
        return expressions.gini_gain(self._expr, target, **options)

    def remainder(self, target: Column, **options: Unpack[SplitOptions]) -> pl.Expr:
        """See `gini_remainder`."""
        return expressions.gini_remainder(self._expr, target, **options)

    def information_gain(self, target: Column, **options: Unpack[SplitOptions]) -> pl.Expr:
        """See `information_gain`."""
        return expressions.information_gain(self._expr, target, **options)

    def variance_reduction(self, target: Column, **options: Unpack[SplitOptions]) -> pl.Expr:
        """See `variance_reduction`."""
        return expressions.variance_reduction(self._expr, target, **options)

    def best_split(
        self, target: Column, *, criterion: CriterionName = "gini", **options: Unpack[SplitOptions]
    ) -> pl.Expr:
        """See `best_split`."""
        return expressions.best_split(self._expr, target, criterion=criterion, **options)
