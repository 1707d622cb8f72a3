"""Charts of rankings, drift and branches. They need the extra `plot`."""

from polars_gini.plot.branches import plot_branches
from polars_gini.plot.ranking import plot_ranking

__all__ = ["plot_branches", "plot_ranking"]
