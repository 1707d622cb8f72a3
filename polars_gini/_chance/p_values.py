"""P-values: each statistic is set against a gamma distribution with the cumulants of chance."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import erfc, gammaincc

from polars_gini._chance import likelihood
from polars_gini._chance.evidence import ClassEvidence, Evidence, NumericEvidence
from polars_gini._chance.margins import Margins
from polars_gini._scoring.arrays import Array
from polars_gini._scoring.gains import ratio

CHI_SQUARE_SCALE = 2.0
NO_VARIANCE = 1e-9  # Below this, every shuffle gives the same statistic but for rounding.


class GammaScore(NamedTuple):
    """A statistic as the height of a gamma variable of scale 1; a chi-square is twice that."""

    height: Array
    shape: Array

    def tail(self) -> Array:
        # One degree of freedom is by far the commonest, and its own function is 30 times as fast.
        tail = np.asarray(erfc(np.sqrt(self.height)))
        others = np.flatnonzero(self.shape != 0.5)
        tail[others] = gammaincc(self.shape.take(others), self.height.take(others))
        return tail

    def or_stronger(self, chi_square: Array) -> GammaScore:
        """With a chi-square on one degree of freedom in its place, if that is rarer and not NaN."""
        other = GammaScore(chi_square / CHI_SQUARE_SCALE, np.full(len(chi_square), 0.5))
        return GammaScore(*np.where(other.tail() < self.tail(), other, self))

    def take(self, positions: Array) -> GammaScore:
        return GammaScore(self.height.take(positions), self.shape.take(positions))


def score_of(evidence: Evidence, margins: Margins) -> GammaScore:
    """Each unit's statistic, had its branches been chosen without a look at the target."""
    if isinstance(evidence, NumericEvidence):
        return _numeric_score(evidence, margins)
    return _class_score(evidence, margins)


def _class_score(evidence: ClassEvidence, margins: Margins) -> GammaScore:
    branch_count = margins.over_branches(margins.branches.repeats)
    class_count = margins.over_classes(np.ones(len(margins.classes.rows)))
    freedom = (branch_count - 1).clip(0) * (class_count - 1)
    is_weighed = margins.is_weighted & (evidence.dense_cells >= 0.8 * branch_count * class_count)
    g = np.where(
        is_weighed,
        evidence.weighted_g - evidence.weighted_correction,
        evidence.g - evidence.correction,
    )

    # A chi-square serves dense weighted tables and, after Yates's correction, those of two by two.
    mean, variance, scale = freedom.copy(), 2 * freedom, np.full(len(g), CHI_SQUARE_SCALE)
    variance[branch_count == margins.rows] = 0
    others = np.flatnonzero(
        (freedom > 1) & (variance > 0) & ~is_weighed & ~_is_large(margins, freedom)
    )
    if len(others):
        own = margins if len(others) == len(g) else margins.take(others)
        mean[others], variance[others], third = likelihood.shuffled_cumulants(own)
        # Far out, the tail of any likelihood ratio is as heavy as a chi-square's.
        scale[others] = ratio(third, 2 * variance[others]).clip(CHI_SQUARE_SCALE)
    return _pearson_type_3(g, mean, variance, scale)


def _is_large(margins: Margins, freedom: Array) -> Array:
    """Whether every cell expects so many rows that G is a chi-square.

    If each expects e, G's mean is high by a share of about 1/6e (Williams, 1976). At e = 24·√d on
    d degrees of freedom, that is under a hundredth of its standard deviation.
    """
    smallest = np.tile(margins.rows.astype(float), (2, 1))
    np.minimum.at(smallest[0], margins.branches.table, margins.branches.rows.astype(float))
    np.minimum.at(smallest[1], margins.classes.table, margins.classes.rows.astype(float))
    return np.asarray(
        ratio(smallest[0] * smallest[1], margins.rows) >= 24 * np.sqrt(freedom.clip(0))
    )


def _numeric_score(evidence: NumericEvidence, margins: Margins) -> GammaScore:
    """Satterthwaite's gamma. For two branches it divides by the larger of the two variances."""
    freedom = margins.over_branches(margins.branches.repeats) - 1
    mean = np.maximum(evidence.mean, np.minimum(freedom, evidence.mean + 1))
    scale = ratio(evidence.variance, evidence.scale_sum).clip(CHI_SQUARE_SCALE)
    # A branch of one row brings no variance. Give it that of two, or any height would seem rare.
    variance = np.where(
        evidence.variance > NO_VARIANCE, np.maximum(evidence.variance, scale**2 / 4), 0
    )
    return _pearson_type_3(evidence.chi_square, mean, variance, scale)


def _pearson_type_3(statistic: Array, mean: Array, variance: Array, scale: Array) -> GammaScore:
    """A gamma distribution of this variance and scale, shifted to this mean."""
    varies = variance > NO_VARIANCE
    shape = np.where(varies, variance / scale**2, NO_VARIANCE)
    height = shape + (statistic - mean) / scale
    return GammaScore(np.where(varies & (height > NO_VARIANCE), height, 0.0), shape)


def benjamini_hochberg(p_values: Array) -> Array:
    """The q-values of each row of p-values: the least over higher ranks i of p·m/i."""
    order = np.argsort(p_values, axis=-1)[..., ::-1]
    count = p_values.shape[-1]
    scaled = np.take_along_axis(p_values, order, -1) * (count / np.arange(count, 0, -1))
    q_values = np.empty_like(scaled)
    np.put_along_axis(q_values, order, np.minimum.accumulate(scaled, axis=-1), -1)
    return np.asarray(q_values)
