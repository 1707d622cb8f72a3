"""What the chosen splits show against chance, as sums by unit that add up over shards."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from polars_gini._chance.likelihood import deviance
from polars_gini._scoring import arrays
from polars_gini._scoring.arrays import Array
from polars_gini._scoring.gains import Parents, Tables, ratio

TERM_STEP = 2.0**-32  # Multiples of this add up exactly, so the order of the cells does not show.
COCHRAN_ROWS = 5  # Cochran's rule: a chi-square holds if 80% of the cells expect this many rows.


class ClassEvidence(NamedTuple):
    """By unit. The first three add up, and the others are maxima."""

    g: Array  # The likelihood ratio, on rows.
    weighted_g: Array  # The same on effective rows; 0 without weights.
    dense_cells: Array  # Those that expect at least `COCHRAN_ROWS` effective rows.
    correction: Array  # For continuity, to be taken off `g`.
    weighted_correction: Array
    pure_surprise: Array  # -ln of the luck of a branch that holds only one minority class.


class NumericEvidence(NamedTuple):
    """By unit: the chi-square of the branches' means, and what their own spreads make of it."""

    chi_square: Array
    mean: Array
    variance: Array
    scale_sum: Array  # The variance over this is the scale of a gamma distribution.


Evidence = ClassEvidence | NumericEvidence


def merge_evidence(parts: Sequence[Evidence]) -> Evidence:
    fields = [np.array(field) for field in zip(*parts, strict=True)]
    if isinstance(parts[0], NumericEvidence):
        return NumericEvidence(*(field.sum(axis=0) for field in fields))
    sums, maxima = fields[:3], fields[3:]
    return ClassEvidence(*(f.sum(axis=0) for f in sums), *(f.max(axis=0) for f in maxima))


def class_evidence(tables: Tables, parents: Parents) -> ClassEvidence:
    unit, unit_count = tables.branch_unit.take(tables.cell_branch), parents.unit_count
    observed = tables.cells.rows.astype(float)
    branch_rows = tables.branches.rows.astype(float).take(tables.cell_branch)
    class_rows = parents.class_sums.rows.astype(float).take(tables.cell_class)
    total = parents.used.rows.astype(float).take(unit)
    expected = branch_rows * class_rows / total
    terms = observed * np.log1p((observed - expected) / expected)
    g = 2 * arrays.add_up(unit, np.rint(terms / TERM_STEP) * TERM_STEP, unit_count)
    correction = _continuity_correction(observed, expected, branch_rows, class_rows, total)

    weighted_g = dense_cells = weighted_correction = np.zeros(unit_count)
    if tables.cells.is_weighted:
        weighted_g, dense_cells, weighted_correction = _weighted_evidence(tables, parents, unit)

    commonest = arrays.largest(parents.class_unit, parents.class_sums.rows, unit_count)
    pure = np.flatnonzero((observed == branch_rows) & (branch_rows > 1))
    pure = pure[class_rows[pure] < commonest[unit[pure]]]
    drawn = observed[pure]
    surprise = _log_falling(total[pure], drawn) - _log_falling(class_rows[pure], drawn)
    return ClassEvidence(
        g,
        weighted_g,
        dense_cells,
        arrays.largest(unit, correction, unit_count),
        weighted_correction,
        arrays.largest(unit[pure], surprise, unit_count),
    )


def _log_falling(size: Array, drawn: Array) -> Array:
    return np.asarray(gammaln(size + 1) - gammaln(size - drawn + 1))


def _continuity_correction(
    observed: Array, expected: Array, branch: Array, class_: Array, total: Array
) -> Array:
    """Yates's correction: what G loses if this count moves half a row towards its mean.

    G's slope in a count is twice the log odds ratio, which is taken midway along the move.
    """
    move = (observed - expected).clip(-0.5, 0.5)
    midway = observed - move / 2
    odds_ratio = ratio(
        midway * (total - branch - class_ + midway), (branch - midway) * (class_ - midway)
    )
    return np.asarray(2 * move * np.log(odds_ratio.clip(1e-300)) * (odds_ratio > 0))


def _weighted_evidence(tables: Tables, parents: Parents, unit: Array) -> tuple[Array, Array, Array]:
    """G after Rao and Scott: each class's weights are scaled to add up to its effective rows.

    A cell whose own weights are heavier, or whose branch's are, has its deviance divided by that
    design effect, so that one heavy row cannot pass for many.
    """
    classes, cells, branch = parents.class_sums, tables.cells, tables.cell_branch
    branch_count, unit_count = len(tables.branch_unit), parents.unit_count
    row_weight = ratio(classes.square_weight, classes.weight)
    effective_classes = ratio(classes.weight, row_weight)
    own_weight = row_weight.take(tables.cell_class)
    observed = ratio(cells.weight, own_weight)
    squares = ratio(ratio(cells.square_weight, own_weight), own_weight)

    sizes = arrays.add_up(branch, observed, branch_count)
    branch_effect = ratio(arrays.add_up(branch, squares, branch_count), sizes).clip(1)
    effect = np.maximum(ratio(squares, observed), branch_effect.take(branch))
    branch_rows, class_rows = sizes.take(branch), effective_classes.take(tables.cell_class)
    total = arrays.add_up(parents.class_unit, effective_classes, unit_count).take(unit)
    expected = ratio(branch_rows * class_rows, total)

    # A class that a branch lacks has the deviance 2e.
    lacking = (sizes - arrays.add_up(branch, expected, branch_count)) / branch_effect
    lacking[np.bincount(branch) == np.bincount(parents.class_unit).take(tables.branch_unit)] = 0
    # A deviance's mean is high by about 1/6e (Williams, 1976), which adds up over many cells.
    bias = 1 / (6 * (expected / effect).clip(1))
    g = arrays.add_up(unit, deviance(observed, expected) / effect - bias, unit_count)
    g += 2 * arrays.add_up(tables.branch_unit, lacking, unit_count)
    is_dense = expected / branch_effect.take(branch) >= COCHRAN_ROWS * (1 - 1e-9)
    correction = _continuity_correction(observed, expected, branch_rows, class_rows, total)
    return (
        g,
        arrays.add_up(unit, is_dense, unit_count),
        arrays.largest(unit, correction, unit_count),
    )


def numeric_evidence(tables: Tables, parents: Parents) -> NumericEvidence:
    """Each branch's squared z-score, and its own second moment over the target's variance.

    One large value raises both alike, so heavy tails cannot pass for an effect.
    """
    unit, branches, whole = tables.branch_unit, tables.branches, parents.used
    mean = ratio(whole.amount, whole.weight)

    def second_moment(sums: arrays.Sums, centre: Array) -> Array:
        """Σ(w·(y - centre))²."""
        squares = sums.get("square_influence", sums["square_amount"])
        linear = sums.get("influence", sums.amount)
        return np.asarray((squares - centre * (2 * linear - centre * sums.square_weight)).clip(0))

    share = branches.weight / whole.weight.take(unit)

    def variance_about_mean(own: Array, overall: Array) -> Array:
        """The variance of a branch's sum less its share of the whole's, given each one's own."""
        return np.asarray(own * (1 - share) ** 2 + (overall.take(unit) - own).clip(0) * share**2)

    overall = second_moment(whole, mean)
    unbiased = ratio(whole.rows, whole.rows - 1).take(unit)
    usual = variance_about_mean(branches.square_weight, whole.square_weight) * unbiased
    usual *= ratio(overall, whole.square_weight).take(unit)
    own = variance_about_mean(second_moment(branches, mean.take(unit)), overall) * unbiased
    z_square = ratio((branches.amount - mean.take(unit) * branches.weight) ** 2, usual)
    spread = ratio(own, usual)
    # A branch of one row has no variance beyond its own second moment.
    guarded, freedom = spread.clip(1), (1 - share) * (1 - 1 / branches.rows)
    parts = (
        (1 - share) * z_square,
        (1 - share) * spread,
        2 * freedom * guarded**2,
        freedom * guarded,
    )
    return NumericEvidence(*(arrays.add_up(unit, part, parents.unit_count) for part in parts))
