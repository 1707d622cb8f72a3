"""Exact, fast Gini impurity and Gini gain for Polars: rank columns without building a tree."""

from importlib import import_module
from typing import TYPE_CHECKING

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
from polars_gini.namespace import GiniNamespace

if TYPE_CHECKING:
    from polars_gini.plot import plot_branches, plot_ranking
    from polars_gini.tables.branches import branch_table
    from polars_gini.tables.drifting import drift
    from polars_gini.tables.files import read_table
    from polars_gini.tables.pairs import rank_pairs
    from polars_gini.tables.ranking import rank_features
    from polars_gini.tables.selection import select_features
    from polars_gini.tables.tally_ranking import rank_tally
    from polars_gini.tables.tallying import tally

__all__ = [
    "GiniNamespace",
    "best_split",
    "branch_table",
    "drift",
    "entropy",
    "gini_coefficient",
    "gini_gain",
    "gini_impurity",
    "gini_remainder",
    "gini_score",
    "information_gain",
    "plot_branches",
    "plot_ranking",
    "rank_features",
    "rank_pairs",
    "rank_tally",
    "read_table",
    "select_features",
    "tally",
    "variance_reduction",
]

# These need NumPy, so they load on first use, and importing the package loads only Polars.
_MODULES = {
    "branch_table": "tables.branches",
    "drift": "tables.drifting",
    "plot_branches": "plot",
    "plot_ranking": "plot",
    "rank_features": "tables.ranking",
    "rank_pairs": "tables.pairs",
    "rank_tally": "tables.tally_ranking",
    "read_table": "tables.files",
    "select_features": "tables.selection",
    "tally": "tables.tallying",
}

if not TYPE_CHECKING:

    def __getattr__(name):
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)

    def __dir__():
        return sorted({*globals(), *__all__})
