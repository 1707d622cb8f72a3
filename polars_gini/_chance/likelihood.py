"""The likelihood ratio G = 2·Σ o·ln(o/e) of a table, and its cumulants with the labels shuffled.

A chi-square has the wrong mean and variance wherever cells expect few rows. So each cell's part is
summed over its hypergeometric distribution instead.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from polars_gini._chance.margins import Margins
from polars_gini._scoring import arrays
from polars_gini._scoring.arrays import Array
from polars_gini._scoring.gains import ratio

WINDOW = 6  # Standard deviations, and as many rows again, on either side of a count's mean.
CELLS_AT_ONCE = 1 << 11  # So that their counts stay in the cache.


class Cumulants(NamedTuple):
    mean: Array
    variance: Array
    third: Array


class CellMoments(NamedTuple):
    """For a count of one class in one branch."""

    mean: Array  # Of the cell's deviance.
    slope: Array  # Of that deviance, regressed on the count.
    # Of the G of this class and branch against all others, less what is linear in the count.
    variance: Array
    third: Array


def deviance(observed: Array, expected: Array) -> Array:
    """A cell's part of G, 2·(o·ln(o/e) - o + e), which is never negative."""
    excess = observed - expected
    relative = np.where((observed > 0) & (expected > 0), ratio(excess, expected), 0.0)
    return np.asarray(2 * (observed * np.log1p(relative) - excess))


def cell_moments(total: Array, branch: Array, class_: Array) -> CellMoments:
    """The moments for a branch and a class of these sizes, among `total` rows."""
    sizes, ids = [total, branch, class_], np.arange(len(total))
    if branch.dtype.kind == class_.dtype.kind == "i":
        ids, examples = arrays.distinct(*sizes)
        sizes = [rows.take(examples) for rows in sizes]
    runs = np.array_split(np.array(sizes, float), 1 + len(sizes[0]) // CELLS_AT_ONCE, axis=1)
    return arrays.take(arrays.concat([_sum_over_counts(*run) for run in runs]), ids)


def _sum_over_counts(n: Array, m: Array, k: Array) -> CellMoments:
    expected = m * k / n
    spread = np.sqrt(expected * (1 - k / n).clip(0) * (1 - m / n).clip(0))
    lowest = np.floor(np.maximum(m + k - n, expected - WINDOW * (spread + 1))).clip(0)
    highest = np.ceil(np.minimum(np.minimum(m, k), expected + WINDOW * (spread + 1)))
    # A smooth distribution sums alike on a coarser grid: at this stride, to 1 part in 10⁷.
    stride = np.floor(spread / 1.5).clip(1)
    cell, step = arrays.expand_runs(
        np.zeros(len(n), np.int64), ((highest - lowest) // stride).astype(np.int64) + 1
    )
    count = lowest.take(cell) + step * stride.take(cell)

    # The four cells of the table that sets this class and branch against the others.
    means = [expected, m - expected, k - expected, n - m - k + expected]
    excess = count - expected.take(cell)
    log_chance, deviances = np.zeros(len(cell)), []
    for mean, sign in zip(means, (1, -1, -1, 1), strict=True):
        observed = mean.take(cell) + sign * excess
        log_chance += gammaln(mean + 1).take(cell) - gammaln(observed.clip(-1) + 1)
        deviances.append(deviance(observed, mean.take(cell)))
    chance = np.exp(log_chance)
    chance /= arrays.add_up(cell, chance, len(n)).take(cell)

    def average(values: Array) -> Array:
        return arrays.add_up(cell, chance * values, len(n))

    def slope(values: Array) -> Array:
        return ratio(average(values * excess), count_variance)

    count_variance, whole = average(excess * excess), np.sum(deviances, axis=0)
    residual = whole - average(whole).take(cell) - slope(whole).take(cell) * excess
    square = residual * residual
    return CellMoments(
        average(deviances[0]), slope(deviances[0]), average(square), average(square * residual)
    )


def shuffled_cumulants(margins: Margins) -> Cumulants:
    """The cumulants of G on the rows of each table. The mean is exact.

    G is split into what is linear in the counts, whose variance under shuffling is exact, and the
    rest. For that, each cell counts as (1 - its branch's share)·(1 - its class's share) of a degree
    of freedom, which is exact for two by two and for large counts.
    """
    branches, classes = margins.branches, margins.classes
    branch_share = branches.rows / margins.rows.take(branches.table)
    class_share = classes.rows / margins.rows.take(classes.table)
    mean, variance, third, slope, square_slope, steepest = np.zeros((6, len(branch_share)))
    class_slope = np.zeros(len(class_share))
    for run, entry, class_ in margins.pairs():
        total = margins.rows.take(branches.table[run]).take(entry)
        cell = cell_moments(total, branches.rows[run].take(entry), classes.rows.take(class_))
        repeats, share = classes.repeats.take(class_), class_share.take(class_)
        freedom, weighted_slope = repeats * (1 - share), repeats * share * cell.slope
        np.add.at(mean[run], entry, repeats * cell.mean)
        np.add.at(variance[run], entry, freedom * cell.variance)
        np.add.at(third[run], entry, freedom * cell.third)
        np.add.at(slope[run], entry, weighted_slope)
        np.add.at(square_slope[run], entry, weighted_slope * cell.slope)
        np.maximum.at(steepest[run], entry, cell.slope)
        of_rows = (branch_share[run] * branches.repeats[run]).take(entry)
        np.add.at(class_slope, class_, of_rows * cell.slope)

    # With both margins fixed, only the slopes' interaction of branch and class can vary.
    of_rows, freedom = branch_share * branches.repeats, (1 - branch_share) * branches.repeats
    interaction = (
        margins.over_branches(of_rows * (square_slope - slope**2))
        - margins.over_classes(class_share * class_slope**2)
        + margins.over_branches(of_rows * slope) ** 2
    )
    linear = interaction.clip(0) * ratio(margins.rows**2.0, margins.rows - 1)
    largest_jump = arrays.largest(branches.table, steepest, len(margins.rows))
    return Cumulants(
        margins.over_branches(branches.repeats * mean),
        margins.over_branches(freedom * variance) + linear,
        margins.over_branches(freedom * third) + largest_jump * linear,
    )
