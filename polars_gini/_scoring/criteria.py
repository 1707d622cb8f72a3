"""The criteria.

Each purity of classes is 0 for a branch of one class and has no large terms that cancel. So its
rounding error is small beside the impurity, even where one class is very rare.
"""

from __future__ import annotations

import math
from typing import Literal

import polars as pl

from polars_gini._request.criterion import Criterion, Number, SeparablePurity
from polars_gini._request.options import check_choice

CriterionName = Literal["gini", "entropy", "variance"]

TIE = 1e-14  # Gains that differ by less than this share of the impurity differ by rounding alone.


def _gini_purity(amount: Number, rest: Number) -> Number:
    return -amount * (rest / (amount + rest))


def _gini_term(amount: Number) -> Number:
    return amount * amount


def _gini_pool(terms: Number, weight: Number) -> Number:
    return terms / weight - weight


def _gini_of_values(values: pl.Expr) -> pl.Expr:
    """It reads the counts once, since the streaming engine would count again for each use."""
    # Counts are UInt32, so their squares are exact in UInt64, and the nulls' can be taken off.
    terms, of_nulls, of_all = (
        count.cast(pl.UInt64) ** 2
        for count in (values.unique_counts(), values.null_count(), values.count())
    )
    return (of_all - (terms.sum() - of_nulls)).cast(pl.Float64) / of_all.cast(pl.Float64)


def _entropy_purity(amount: Number, rest: Number) -> Number:
    return amount * _log1p(rest / amount) / -math.log(2)


def _entropy_term(amount: Number) -> Number:
    return amount * _log2(amount)


def _entropy_pool(terms: Number, weight: Number) -> Number:
    return terms - _entropy_term(weight)


def _entropy_of_values(values: pl.Expr) -> pl.Expr:
    return values.drop_nulls().value_counts().struct[1].entropy(base=2).abs()


def _variance_purity(amount: Number, weight: Number) -> Number:
    return amount * (amount / weight)


def _log1p(value: Number) -> Number:
    if isinstance(value, pl.Expr):
        return value.log1p()
    import numpy as np

    return np.log1p(value)


def _log2(value: Number) -> Number:
    if isinstance(value, pl.Expr):
        return value.log(2)
    import numpy as np

    return np.log2(value)


GINI = Criterion(
    "gini",
    has_classes=True,
    purity=_gini_purity,
    statistic="chi-square",
    separable=SeparablePurity(_gini_term, _gini_pool),
    impurity_of_values=_gini_of_values,
)
ENTROPY = Criterion(
    "entropy",
    has_classes=True,
    purity=_entropy_purity,
    statistic="likelihood ratio",
    separable=SeparablePurity(_entropy_term, _entropy_pool),
    impurity_of_values=_entropy_of_values,
)
VARIANCE = Criterion("variance", has_classes=False, purity=_variance_purity, statistic="chi-square")

CRITERIA = {criterion.name: criterion for criterion in (GINI, ENTROPY, VARIANCE)}


def criterion_named(name: str) -> Criterion:
    check_choice("criterion", name, CRITERIA)
    return CRITERIA[name]
