"""The mean and variance of a fixed split's gain when the feature is unrelated to the target."""

from __future__ import annotations

import numpy as np
from scipy.special import chdtri

from polars_gini._chance import likelihood
from polars_gini._chance.margins import Margins
from polars_gini._request.criterion import Criterion
from polars_gini._scoring import arrays
from polars_gini._scoring.arrays import Array
from polars_gini._scoring.gains import ratio

CLASS_WEIGHT_LEVEL = 1e-5  # Weights count as set by class once luck is less likely than this.


def chance_share(margins: Margins, criterion: Criterion) -> Array:
    """The mean gain, as a share of the impurity. It is exactly 1 for an id."""
    concentration = margins.concentration
    # Without weights this is (L - 1)/(n - 1), for L branches and n rows.
    share = ratio(
        margins.over_branches(margins.branches.row_share) - concentration, 1 - concentration
    )
    factor = 1.0 + _class_weight_excess(margins, share) if margins.is_weighted else 1.0
    if criterion.statistic == "likelihood ratio":
        share = _entropy_share(margins)
    branch_count = margins.over_branches(margins.branches.repeats)
    share = np.where(branch_count == margins.rows, 1.0, share.clip(0, 1) * factor)
    return np.where(branch_count > 1, share, 0.0)


def relative_variance(margins: Margins, criterion: Criterion) -> Array:
    """The gain's variance over its squared mean."""
    if criterion.statistic == "chi-square":
        return _quadratic_form_variance(margins, criterion)
    cumulants = likelihood.shuffled_cumulants(margins)
    return ratio(cumulants.variance, cumulants.mean**2)


def _quadratic_form_variance(margins: Margins, criterion: Criterion) -> Array:
    """Mantel's variance of Σ aᵢⱼ·bᵢⱼ under permutation, with a set by branches and b by classes.

    It needs three figures of each: the trace, the sum of squares, and that on the diagonal.
    """
    repeats, effective = margins.branches.repeats, margins.branches.effective_rows
    n, branch_count = margins.over_branches(repeats * effective), margins.over_branches(repeats)
    trace = branch_count - 1
    diagonal = margins.over_branches(repeats / effective) - (2 * branch_count - 1) / n
    # A numeric target is taken to be normal.
    square, kurtosis = _class_shape(margins) if criterion.has_classes else (1.0, 3.0)
    pairwise = ratio(2 * trace * (n - 1 - trace) * ((n - 1) * square - 1), (n + 1) * (n - 2))
    of_branches = n * (n + 1) * diagonal - (n - 1) * trace * (trace + 2)
    of_classes = (n + 1) * kurtosis - (n - 1) * (1 + 2 * square)
    single = ratio(of_branches * of_classes * (n - 1), (n + 1) * n * (n - 2) * (n - 3))
    return ratio(pairwise + np.where(n > 3.5, single, 0), trace**2).clip(0)


def _class_shape(margins: Margins) -> tuple[Array, Array]:
    """With u a row's class vector less the shares: tr(E[uuᵀ]²) and E|u|⁴, over (E|u|²)²."""
    total, table, p = margins.over_classes, margins.classes.table, margins.classes.share
    # A row's influence on the variance grows with its squared weight.
    r = margins.classes.square_share / margins.concentration.take(table)
    d = r - p
    length = (1 - p) ** 2 + (total(p**2).take(table) - p**2)
    square = total((r * (1 - r)) ** 2) + (total(r**2) ** 2 - total(r**4))
    square += 2 * (total(r * d**2) - total(r * d) ** 2) + total(d**2) ** 2
    scale = total(r * length) ** 2
    return ratio(square, scale), ratio(total(r * length**2), scale)


def _entropy_share(margins: Margins) -> Array:
    """The expected mutual information over the entropy (Vinh, Epps and Bailey, 2010)."""
    information = _mean_divergence(margins)
    entropy = -margins.over_classes(margins.classes.share * np.log(margins.classes.share))
    if not margins.is_weighted:
        return ratio(information, entropy)
    # With weights, the whole table is itself a small sample of its rows.
    effective_rows = ratio(np.ones(len(entropy)), margins.concentration).clip(1)
    own = _mean_divergence(margins.with_branches(margins.rows[:, None], effective_rows))
    return ratio(information - own, entropy - own)


def _mean_divergence(margins: Margins) -> Array:
    """The mean Kullback-Leibler divergence of the branches' class shares from the table's."""
    branches, classes = margins.branches, margins.classes
    branch_rows, class_rows = branches.rows, classes.rows
    if margins.is_weighted:
        branch_rows = branches.effective_rows
        class_rows = classes.share * margins.rows.take(classes.table)
    deviance = np.zeros(len(branch_rows))
    for run, entry, class_ in margins.pairs():
        total = margins.rows.take(branches.table[run]).take(entry)
        cell = likelihood.cell_moments(total, branch_rows[run].take(entry), class_rows.take(class_))
        np.add.at(deviance[run], entry, classes.repeats.take(class_) * cell.mean)
    return margins.over_branches(ratio(branches.share * deviance, 2 * branch_rows))


def _class_weight_excess(margins: Margins, shuffled_share: Array) -> Array:
    """How much more chance gives, relatively, where the weights follow the class."""
    classes = margins.classes
    frequency = classes.rows / margins.rows.take(classes.table)
    # The F statistic of an analysis of variance of the weights by class.
    freedom = (margins.over_classes(np.ones(len(frequency))) - 1).clip(1)
    between = margins.over_classes((classes.share - frequency) ** 2 / frequency) / freedom
    within = margins.over_classes(_unevenness(margins) * classes.share**2 / frequency)
    f_statistic = ratio(between, within) * (margins.rows - freedom - 1)
    critical = chdtri(freedom, CLASS_WEIGHT_LEVEL) / freedom

    excess, tables = np.zeros(len(freedom)), np.flatnonzero(f_statistic > critical)
    if len(tables):
        own = margins.take(tables)
        whole = own.with_branches(own.rows[:, None], own.rows)
        gain = (_excess_purity(own) - _excess_purity(whole)) / own.rows
        shuffled = shuffled_share[tables] * (1 - own.over_classes(own.classes.share**2))
        excess[tables] = ratio(gain, shuffled).clip(-1) * (
            1 - critical[tables] / f_statistic[tables]
        )
    return excess


def _unevenness(margins: Margins) -> Array:
    """The variance of each class's weights over their squared mean, kept above 0."""
    classes = margins.classes
    return np.asarray((ratio(classes.square_share * classes.rows, classes.share**2) - 1).clip(1e-9))


def _excess_purity(margins: Margins) -> Array:
    """The branches' mean Gini purity beyond what shuffled labels give them, in mean weights.

    Purity is a ratio, and 1/S = ∫ exp(-tS) dt turns its mean into an integral of the weights'
    Laplace transform. Each class's weights are taken to be gamma distributed.
    """
    log_step = 0.5
    scaled_t = np.exp(np.arange(-14, 8, log_step))
    branches, classes, unevenness = margins.branches, margins.classes, _unevenness(margins)
    purity = margins.over_classes(classes.share**2)
    excess = np.zeros(len(branches.rows))
    for run, entry, class_ in margins.pairs(arrays.STACK_SIZE // 8):
        rows, table = branches.rows[run, None], branches.table[run]
        share, shape = classes.share[class_, None], unevenness[class_, None]
        frequency = classes.rows[class_, None] / margins.rows[table][entry, None]
        load = shape * share / frequency * scaled_t / rows[entry]
        transform = np.exp(-np.log1p(load) / shape)
        slope = share * transform / (1 + load)
        firsts = np.flatnonzero(np.diff(entry, prepend=-1))
        overall, slopes, squares = (
            np.add.reduceat(part, firsts) for part in (frequency * transform, slope, slope**2)
        )
        integrand = overall ** (rows - 2).clip(0) * (squares - purity[table, None] * slopes**2)
        excess[run] = ((rows - 1) * integrand * scaled_t).sum(axis=1) * log_step
    return margins.over_branches(branches.repeats * excess)
