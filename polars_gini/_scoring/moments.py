"""The mean and variance of a gain when the feature is unrelated to the target.

They depend only on the margins of a table: the sizes of its branches and of its classes.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from polars_gini._options import CriterionName
from polars_gini._scoring.gains import Scores

Array = NDArray[Any]

CLEAR_F_STATISTIC = 20
PAIRS_AT_ONCE = 1 << 14  # of a branch size and a class
WINDOW = np.arange(-32, 33)  # the counts around a cell's mean that a sum takes in
WIDEST_SUMMED = 16  # a count with a larger variance spills past the window; a series serves


class Targets:
    """The class margins of each unit."""

    def __init__(self, scores: Scores, criterion: CriterionName) -> None:
        self.criterion = criterion
        self.is_weighted = "square_weight" in scores.classes.columns
        self.rows, weight, self.impurity = (
            scores.units[f"used_{name}"].to_numpy().astype(float)
            for name in ("rows", "weight", "impurity")
        )
        # These run over the classes of all units, unit by unit.
        self.unit = scores.classes["unit"].to_numpy().astype(int)
        self.class_rows = scores.classes["rows"].to_numpy()
        self.share = scores.classes["weight"].to_numpy() / weight[self.unit]
        squares = scores.classes["square_weight" if self.is_weighted else "weight"].to_numpy()
        self.square_share = squares / weight[self.unit] / weight[self.unit]
        self.concentration = self.total(self.square_share)  # Σw² / (Σw)²; 1/n without weights
        # The variance of the weights within each class, over their squared mean there.
        self.unevenness = np.maximum(self.square_share * self.class_rows / self.share**2 - 1, 1e-9)
        self.first_class = np.searchsorted(self.unit, np.arange(len(weight) + 1))

    def total(self, by_class: Array) -> Array:
        return np.bincount(self.unit, by_class, len(self.rows))

    def pairs(self, units: Array) -> Iterator[tuple[slice, Array, Array, Array]]:
        """Each entry of `units` beside each of its classes, a run of entries at a time.

        Classes with equal margins come once, with their number.
        """
        margins = np.column_stack([self.unit, self.class_rows, self.share, self.square_share])
        kinds = np.flatnonzero(np.diff(margins, axis=0, prepend=-1).any(axis=1))
        repeats, first = (
            np.diff(kinds, append=len(margins)),
            np.searchsorted(kinds, self.first_class),
        )
        step = max(PAIRS_AT_ONCE // np.diff(first).max(initial=1), 1)
        for start in range(0, len(units), step):
            run = slice(start, start + step)
            entry, kind = members(first, units[run])
            yield run, entry, kinds[kind], repeats[kind]


def members(first: Array, groups: Array) -> tuple[Array, Array]:
    """For groups whose members run from `first[g]` to `first[g + 1]`: each of `groups`' positions,
    repeated, beside each of its members."""
    counts = first[groups + 1] - first[groups]
    position = np.repeat(np.arange(len(groups)), counts)
    return position, np.arange(len(position)) + (first[groups] - counts.cumsum() + counts)[position]


class Tables(NamedTuple):
    """The branch margins of some tables. Branches of one size share an entry."""

    unit: Array  # by table; the others are by entry
    table: Array
    rows: Array  # in each branch
    count: Array  # type: ignore[assignment]
    share: Array  # of the weight, all the entry's branches together
    effective: Array  # rows of equal weight that would vary as much: (Σw)² / Σw²

    def total(self, by_entry: Array) -> Array:
        return np.bincount(self.table, by_entry, len(self.unit))


class Moments(NamedTuple):
    chance: Array  # the mean gain, which the adjustment takes off
    mean: Array  # the same, given the weights that each class happens to have
    spread: Array  # variance / mean²


def moments(targets: Targets, tables: Tables) -> Moments:
    concentration = targets.concentration[tables.unit]
    branches = tables.total(tables.count)
    # The part of the impurity that chance removes: (L - 1) / (n - 1) without weights.
    taken = (tables.total(tables.share / tables.effective) - concentration) / (1 - concentration)
    if targets.criterion == "entropy":
        removed, spread = _entropy(targets, tables)
    else:
        removed, spread = taken, _quadratic_spread(targets, tables)
    is_id, is_constant = branches == targets.rows[tables.unit], branches < 2
    removed = np.select([is_constant, is_id], [0, 1], np.nan_to_num(removed).clip(0, 1))
    chance = mean = removed * targets.impurity[tables.unit]
    if targets.is_weighted and targets.criterion != "variance":
        gini = (1 - targets.total(targets.share**2))[tables.unit]
        excess = _class_weight_excess(targets, tables) / (taken * gini)
        mean = chance * np.maximum(1 + np.nan_to_num(excess, posinf=0, neginf=0), 0.01)
        mean = np.where(is_id, chance, mean)
        chance = chance + (mean - chance) * _class_dependence(targets)[tables.unit]
    spread = np.where(is_id | is_constant, 0, np.nan_to_num(spread, posinf=0).clip(0))
    return Moments(chance, mean, spread)


def _quadratic_spread(targets: Targets, tables: Tables) -> Array:
    """For Gini and variance. Without weights it is exact over all permutations.

    n·gain is Σ aᵢⱼ·bᵢⱼ, with a set by the branches and b by the classes, both with zero row sums.
    Its variance needs three figures of each: the trace, the sum of squares, and the sum of squares
    on the diagonal. With weights, each branch counts for its effective rows.
    """
    n, branches = tables.total(tables.count * tables.effective), tables.total(tables.count)
    trace = branches - 1
    diagonal = tables.total(tables.count / tables.effective) - (2 * branches - 1) / n
    # The figures of b, for a trace of n. A numeric target is taken to be normal.
    square, kurtosis = np.full(len(n), 1.0), np.full(len(n), 3.0)
    if targets.criterion != "variance":
        square, kurtosis = (figure[tables.unit] for figure in _class_shape(targets))
    pairwise = 2 * trace * (n - 1 - trace) * ((n - 1) * square - 1) / ((n + 1) * (n - 2))
    of_branches = n * (n + 1) * diagonal - (n - 1) * trace * (trace + 2)
    of_classes = (n + 1) * kurtosis - (n - 1) * (1 + 2 * square)
    single = of_branches * of_classes * (n - 1) / ((n + 1) * n * (n - 2) * (n - 3))
    return (pairwise + np.where(n > 3.5, single, 0)) / trace**2  # type: ignore[no-any-return]


def _class_shape(targets: Targets) -> tuple[Array, Array]:
    """With u a row's class vector less the shares: tr(E[uuᵀ]²) and E|u|⁴, over (E|u|²)²."""
    total, p = targets.total, targets.share
    r = targets.square_share / targets.concentration[targets.unit]  # as a row's sway goes: by w²
    d = r - p
    length = (1 - p) ** 2 + (total(p**2)[targets.unit] - p**2)
    square = total((r * (1 - r)) ** 2) + (total(r**2) ** 2 - total(r**4))
    square += 2 * (total(r * d**2) - total(r * d) ** 2) + total(d**2) ** 2
    scale = total(r * length) ** 2
    return square / scale, total(r * length**2) / scale


def _entropy(targets: Targets, tables: Tables) -> tuple[Array, Array]:
    """The part of the entropy that chance removes, and the spread, from each cell's counts."""
    units = tables.unit[tables.table]
    mean, variance, slope = _entropy_of_branches(targets, units, tables.effective)
    # With weights, the whole table is itself a small sample.
    everything = np.arange(len(targets.rows))
    own = _entropy_of_branches(targets, everything, 1 / targets.concentration)[0]
    own = (own * targets.concentration)[tables.unit]
    gain = tables.total(tables.share * mean / tables.effective) - own
    removed = gain / (targets.impurity[tables.unit] * np.log(2) - own)
    # What is linear in the counts cancels between branches, since the class totals are fixed.
    cancelled = tables.total(tables.count * slope) ** 2 / tables.total(
        tables.count * tables.effective
    )
    spread = (tables.total(tables.count * variance) - cancelled) / tables.total(
        tables.count * mean
    ) ** 2
    return removed, spread


def _entropy_of_branches(targets: Targets, units: Array, rows: Array) -> Array:
    """Over a branch's classes, the mean and variance of o·ln(o/λ) - o + λ for a count o of mean λ,
    and the size of its slope in o."""
    sums = np.zeros((3, len(units)))
    for run, entry, classes, repeats in targets.pairs(units):
        n, p = targets.rows[units[run]][entry], targets.share[classes]
        m = np.minimum(rows[run][entry], n)
        rest, expected = 1 - m / n, m * p
        scatter = expected * (1 - p) * (n - m) / np.maximum(n - 1, 1)
        # The Taylor series in a count's central moments.
        skew = (1 - 2 * p) * (n - 2 * m) / np.maximum(n - 2, 1)
        ratio = scatter / expected
        mean = ratio / 2 + (ratio**2 / 4 - ratio * skew / 6) / expected
        variance, covariance = ratio**2 / 2, np.zeros(len(m))
        small = np.flatnonzero(scatter < WIDEST_SUMMED)
        mean[small], variance[small], covariance[small] = _sum_counts(n[small], p[small], m[small])
        # The divisors make up for the ties between classes and between branches.
        parts = mean, variance / (rest * (1 - p)), covariance**2 / (p * (1 - p) ** 2)
        for total, part in zip(sums, parts, strict=True):
            total[run] = np.bincount(
                entry, repeats * np.nan_to_num(part, posinf=0), len(units[run])
            )
    sums[2] = np.sqrt(sums[2])
    return sums


def _sum_counts(n: Array, p: Array, m: Array) -> tuple[Array, Array, Array]:
    """Sum over the hypergeometric counts of a class of share p in m of n rows."""
    n, p, m = n[:, None], p[:, None], m[:, None]
    lowest = np.maximum(np.ceil(m - n * (1 - p) - 1e-6), 0)
    counts = np.maximum(np.round(m * p) + WINDOW[0], lowest) + WINDOW - WINDOW[0]
    ratios = (n * p - counts).clip(0) * (m - counts).clip(0) / (counts + 1)
    logs = np.log(ratios / (n * (1 - p) - m + counts + 1))[:, :-1].cumsum(axis=1)
    logs = np.column_stack([np.zeros(len(logs)), logs])
    chances = np.exp(logs - logs.max(axis=1, keepdims=True))
    chances /= chances.sum(axis=1, keepdims=True)
    gap = counts - m * p
    values = counts * np.log(np.maximum(counts, 1) / (m * p)) - gap
    mean = (chances * values).sum(axis=1)
    values -= mean[:, None]
    return mean, (chances * values**2).sum(axis=1), (chances * values * gap).sum(axis=1)


def _class_dependence(targets: Targets) -> Array:
    """From 0, where the classes' mean weights differ only by luck, to 1 where they are set so."""
    frequency = targets.class_rows / targets.rows[targets.unit]
    between = targets.total((targets.share - frequency) ** 2 / frequency)
    within = targets.total(targets.unevenness * targets.share**2 / frequency)
    classes = np.diff(targets.first_class)
    f_statistic = between / within * (targets.rows - classes) / (classes - 1)
    return np.nan_to_num(1 - CLEAR_F_STATISTIC / f_statistic).clip(0, 1)  # type: ignore[no-any-return]


def _class_weight_excess(targets: Targets, tables: Tables) -> Array:
    """How much more Gini gain chance gives when some classes weigh more than others."""
    by_branch = _branch_excess(targets, tables.unit[tables.table], tables.rows)
    whole = _branch_excess(targets, np.arange(len(targets.rows)), targets.rows)
    excess = tables.total(tables.count * by_branch) - whole[tables.unit]
    return excess / targets.rows[tables.unit]  # type: ignore[no-any-return]


def _branch_excess(targets: Targets, units: Array, rows: Array) -> Array:
    """A branch's mean purity beyond what shuffled labels give it, in mean weights.

    Purity is a ratio, and 1/S = ∫ exp(-tS) dt turns its mean into an integral of the weights'
    Laplace transform. Each class's weights are taken to be gamma distributed.
    """
    step = 0.5
    scaled = np.exp(np.arange(-14, 8, step))
    purity = targets.total(targets.share**2)
    excess = np.zeros(len(units))
    for run, entry, classes, repeats in targets.pairs(units):
        if not len(entry):
            continue
        m, unit = rows[run][:, None], units[run]
        share, count = targets.share[classes, None], targets.class_rows[classes, None]
        frequency = count / targets.rows[unit][entry, None]
        unevenness = targets.unevenness[classes, None]
        load = unevenness * share / frequency * scaled / m[entry]
        transform = np.exp(-np.log1p(load) / unevenness)
        pull = share * transform / (1 + load)
        overall, pulls, squares = np.zeros((3, len(m), len(scaled)))
        for total, part in (overall, frequency * transform), (pulls, pull), (squares, pull**2):
            np.add.at(total, entry, repeats[:, None] * part)
        integrand = overall ** np.maximum(m - 2, 0) * (squares - purity[unit, None] * pulls**2)
        excess[run] = ((m - 1) * integrand * scaled).sum(axis=1) * step
    return excess
