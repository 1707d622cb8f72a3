"""`Expr.gini`: the expressions as methods."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable
from typing import TypedDict, TypeVar, Unpack

import polars as pl

from polars_gini._request.columns import Column
from polars_gini._request.options import Backend, Nulls, Split
from polars_gini._scoring.criteria import CriterionName
from polars_gini.expressions import (
    best_split,
    entropy,
    gini_coefficient,
    gini_gain,
    gini_impurity,
    gini_remainder,
    gini_score,
    information_gain,
    variance_reduction,
)

Method = TypeVar("Method", bound=Callable[..., pl.Expr])


class SplitOptions(TypedDict, total=False):
    """The keyword arguments of `gini_gain`."""

    weights: Column | None
    split: Split
    nulls: Nulls
    min_leaf: int | float
    bins: int
    backend: Backend


def _documented_as(function: Callable[..., pl.Expr]) -> Callable[[Method], Method]:
    """Give a method its function's contract, less the first parameter, which is the expression."""

    def document(method: Method) -> Method:
        first_parameter = r"(?<=Parameters\n-{10}\n)\w+\n(    .*\n)+"
        contract = re.sub(first_parameter, "", inspect.getdoc(function) or "")
        note = f"Notes\n-----\nThis is `{function.__name__}`, with this as its first column."
        method.__doc__ = contract.replace("Examples\n", f"{note}\n\nExamples\n")
        return method

    return document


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

    @_documented_as(gini_impurity)
    def impurity(self, *, weights: Column | None = None) -> pl.Expr:
        return gini_impurity(self._expr, weights=weights)

    @_documented_as(entropy)
    def entropy(self, *, weights: Column | None = None) -> pl.Expr:
        return entropy(self._expr, weights=weights)

    @_documented_as(gini_coefficient)
    def coefficient(self, *, weights: Column | None = None) -> pl.Expr:
        return gini_coefficient(self._expr, weights=weights)

    @_documented_as(gini_gain)
    def gain(self, target: Column, **options: Unpack[SplitOptions]) -> pl.Expr:
        return gini_gain(self._expr, target, **options)

    @_documented_as(gini_remainder)
    def remainder(self, target: Column, **options: Unpack[SplitOptions]) -> pl.Expr:
        return gini_remainder(self._expr, target, **options)

    @_documented_as(information_gain)
    def information_gain(self, target: Column, **options: Unpack[SplitOptions]) -> pl.Expr:
        return information_gain(self._expr, target, **options)

    @_documented_as(variance_reduction)
    def variance_reduction(self, target: Column, **options: Unpack[SplitOptions]) -> pl.Expr:
        return variance_reduction(self._expr, target, **options)

    @_documented_as(best_split)
    def best_split(
        self, target: Column, *, criterion: CriterionName = "gini", **options: Unpack[SplitOptions]
    ) -> pl.Expr:
        return best_split(self._expr, target, criterion=criterion, **options)

    @_documented_as(gini_score)
    def score(self, target: Column, *, weights: Column | None = None) -> pl.Expr:
        return gini_score(self._expr, target, weights=weights)
