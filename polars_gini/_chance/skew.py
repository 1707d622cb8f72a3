"""A second test for a skewed target, whose long tail hides an effect on all its other values.

Capped at its mean, such a target lies in a short range. Scaled to run from 0 to 1, its sums stray
no further than those of two classes with the same mean (Hoeffding, 1963), so G can test them.
"""

from __future__ import annotations

import numpy as np

from polars_gini._chance.likelihood import deviance
from polars_gini._scoring import arrays
from polars_gini._scoring.arrays import Array, Sums
from polars_gini._scoring.gains import Parents, Tables, ratio

NUDGE = 1e-4  # It keeps a sum that ends in a half from being rounded either way.


def is_skewed(reach: Array, parents: Parents) -> Array:
    """By unit, given the signed distance from the target's mean to the nearer of its extremes.

    The cap takes away half of a symmetric target's shift, so it must quarter the variance to pay.
    Hoeffding's bound needs equal weights.
    """
    share = ratio(_capped_sum(reach, parents.used), parents.used.rows)
    pays = reach**2 * share * (1 - share) < parents.used_impurity / 4
    return np.asarray(pays & (not parents.used.is_weighted))


def capped_g(reach: Array, tables: Tables, parents: Parents) -> Array:
    """By unit: G of unweighted branches, with each sum moved half a row towards its mean."""
    unit, rows = tables.branch_unit, tables.branches.rows
    expected = rows * ratio(_capped_sum(reach, parents.used), parents.used.rows).take(unit)
    observed = _capped_sum(reach.take(unit), tables.branches)
    observed -= (observed - expected).clip(-0.5, 0.5)
    terms = deviance(observed, expected) + deviance(rows - observed, rows - expected)
    return arrays.add_up(unit, terms, parents.unit_count)


def _capped_sum(reach: Array, sums: Sums) -> Array:
    """The sum of the scaled target. It is rounded, so that the order of adding does not show."""
    short_side = (sums["absolute_amount"] + np.sign(reach) * sums.amount) / 2
    return np.asarray(np.rint(ratio(short_side, abs(reach)) + NUDGE).clip(0, sums.rows))
