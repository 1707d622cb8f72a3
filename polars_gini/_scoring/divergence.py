"""How far two distributions over the same bins lie apart: the information value, and the PSI."""

from __future__ import annotations

import numpy as np

from polars_gini._scoring import arrays
from polars_gini._scoring.arrays import Array, Sums


def shares_of(bins: Sums, unit: Array, unit_count: int) -> Array:
    """Each bin's share of its unit's weight. An empty bin counts as half a row.

    It is NaN where the whole unit is empty.
    """
    rows, weight = (arrays.add_up(unit, x, unit_count).take(unit) for x in (bins.rows, bins.weight))
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where((bins.rows == 0) & (rows > 0), 0.5 / rows, bins.weight / weight)


def divergence(first: Array, second: Array) -> tuple[Array, Array]:
    """For each bin's two shares: ln(first/second), and its part of Jeffreys's divergence."""
    log_ratio = np.log(first / second)
    return log_ratio, (first - second) * log_ratio
