"""Exact, fast Gini impurity and Gini gain for Polars: rank columns without building a tree."""

from polars_gini.branches import branch_table
from polars_gini.expressions import (
    best_split,
    entropy,
    gini_coefficient,
    gini_gain,
    gini_impurity,
    gini_remainder,
    information_gain,
    variance_reduction,
)
from polars_gini.namespace import GiniNamespace
from polars_gini.pairs import rank_pairs
from polars_gini.plot import plot_ranking
from polars_gini.ranking import rank_features

__all__ = [
    "GiniNamespace",
    "best_split",
    "branch_table",
    "entropy",
    "gini_coefficient",
    "gini_gain",
    "gini_impurity",
    "gini_remainder",
    "information_gain",
    "plot_ranking",
    "rank_features",
    "rank_pairs",
    "variance_reduction",
]
