"""What counting and scoring may ask of a criterion. `_scoring/criteria.py` defines each one."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol, TypeVar

import polars as pl

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

# A formula is plain arithmetic, so that it serves Polars plans and NumPy arrays alike.
Number = TypeVar("Number", pl.Expr, "NDArray[np.float64]")


class UnaryFormula(Protocol):
    def __call__(self, first: Number, /) -> Number: ...


class BinaryFormula(Protocol):
    def __call__(self, first: Number, second: Number, /) -> Number: ...


class SeparablePurity(NamedTuple):
    """A branch's purity as `pool(Σ term(amount), weight)`, summed over its classes.

    A row changes one term alone, so this scores a cut in constant time however many classes
    there are.
    """

    term: UnaryFormula
    pool: BinaryFormula


@dataclass(frozen=True)
class Criterion:
    """A measure of impurity.

    A branch's purity is the sum over its classes of `purity(amount, rest)`. For a target of
    classes, `amount` is the weight of one class and `rest` that of the others. A numeric target
    has one class, whose `amount` is Σw·y and whose `rest` is Σw.

    `purity` must be convex in its two arguments, since the search for cuts bounds it by corners.
    """

    name: str
    has_classes: bool
    purity: BinaryFormula
    # The test statistic that the gain is proportional to, which sets what it is by chance.
    statistic: Literal["chi-square", "likelihood ratio"]
    separable: SeparablePurity | None = None
    # The impurity of an unweighted column as a plan that streams, for a public function of it.
    impurity_of_values: Callable[[pl.Expr], pl.Expr] | None = None

    def addends(self, target: pl.Expr, weight: pl.Expr | None) -> dict[str, pl.Expr]:
        """What each row adds to its cell, besides 1 to `rows`."""
        addends = {}
        if weight is not None:
            addends = {"weight": weight, "square_weight": weight * weight}
        if self.has_classes:
            return addends
        amount = target if weight is None else weight * target
        addends |= {
            "amount": amount,
            "absolute_amount": amount.abs(),
            "square_amount": amount * target,
        }
        if weight is not None:
            addends |= {"influence": weight * amount, "square_influence": amount * amount}
        return addends

    def total_impurity(self, purity: Number, square_amount: Number | None) -> Number:
        """A branch's impurity times its weight: how far its purity is from that of lone rows."""
        if self.has_classes or square_amount is None:
            return 0.0 - purity
        return square_amount - purity
