"""The three criteria, as one formula.

A branch's *purity* is the sum of `purity(amount, size)` over its classes. Then

    impurity = (ceiling - purity) / weight
    gain     = (the branches' purity - the parent's purity) / weight

where the ceiling is the purity with every row in a branch of its own. Variance is Gini's formula
with one class, whose amount is Σ w·y.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

import polars as pl

from polars_gini._options import CriterionName

Number = TypeVar("Number", float, pl.Expr)

TIE = 1e-14  # gains closer than this are equal: rounding alone can part them


def purity(amount: Number, size: Number, log2: Callable[[Number], Number] | None) -> Number:
    """One class's part of a branch's purity. Plain arithmetic, so kernels compile it too."""
    return amount * (amount / size if log2 is None else log2(amount / size))


def class_purity(criterion: CriterionName, amount: pl.Expr, size: pl.Expr) -> pl.Expr:
    return purity(amount, size, (lambda x: x.log(2)) if criterion == "entropy" else None)


def term(criterion: CriterionName, amount: pl.Expr) -> pl.Expr:
    """A class's purity before the branch's size is known; `pooled` brings the size in."""
    return class_purity(criterion, amount, pl.lit(1.0))


def pooled(criterion: CriterionName, terms: pl.Expr, size: pl.Expr) -> pl.Expr:
    return terms - term(criterion, size) if criterion == "entropy" else terms / size


def impurity(
    criterion: CriterionName,
    total_purity: pl.Expr,
    weight: pl.Expr,
    square_amount: pl.Expr | None = None,
) -> pl.Expr:
    ceiling = {"gini": weight, "entropy": pl.lit(0.0), "variance": square_amount}[criterion]
    assert ceiling is not None
    return ((ceiling - total_purity) / weight).clip(0)


def amount(criterion: CriterionName) -> pl.Expr:
    """The column of cells that holds a class's amount."""
    return pl.col("amount" if criterion == "variance" else "weight")
