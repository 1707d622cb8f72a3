"""Which ranges might hide a cut, and which of their edges still matter.

The rules for ties, `min_leaf`, bins and missing values are those of `_scoring/cuts.py`.
"""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from polars_gini._request.criterion import Criterion
from polars_gini._scoring import cuts
from polars_gini._scoring.arrays import Array
from polars_gini._scoring.cuts import Steps


class Verdict(NamedTuple):
    """By unit and step."""

    may_hide_cut: Array
    keeps_edge: Array  # The one after the step.


def judge_bins(steps: Steps, bins: int) -> Verdict:
    """A range may hide an edge if its two ends lie in different bins."""
    weight = steps.sums.weight * ~steps.is_missing
    reached = weight.cumsum(axis=1)
    at_start, at_end = (cuts.bin_at(w, reached[:, -1:], bins) for w in (reached - weight, reached))
    return Verdict(at_start != at_end, at_start != np.roll(at_end, -1, axis=1))


def judge_thresholds(steps: Steps, criterion: Criterion) -> Verdict:
    """A range may hide the best cut if its bound reaches the best edge."""
    edge = cuts.for_each_side(partial(cuts.edge_purity, criterion), steps).max(axis=0)
    bound = cuts.for_each_side(partial(_purity_bound, criterion), steps).max(axis=0)
    edge[steps.is_missing] = -np.inf
    best, tie = edge.max(axis=1, keepdims=True), cuts.tie_tolerance(criterion, steps)[:, None]

    # The lowest of tied cuts wins. So a tie matters up to the best edge, and beyond it only a
    # gain does. The factors leave room for rounding, which differs with the order of a sum.
    first_best = (edge >= best - tie / 8).argmax(axis=1)[:, None]
    is_below = np.arange(edge.shape[1]) <= first_best
    needed = np.where(is_below, best - 2 * tie, best + tie / 8)
    return Verdict(bound > needed, is_below & (edge >= needed))


@np.errstate(over="ignore")
def _purity_bound(criterion: Criterion, steps: Steps) -> Array:
    """The most purity that a cut inside each step could have.

    Such a cut sends to the left some of the step's amount of a class, and some of its rest. Purity
    is convex in those two, so it is highest at one of the four corners: all or none of each.
    """
    left, right = cuts.running_sums(steps.amounts)
    left_weight, right_weight = cuts.running_sums(steps.sums.weight)
    before, before_weight = _shifted(left), _shifted(left_weight)
    # The arguments of the left and the right side, for a cut before the step and one after it.
    early = (
        cuts.purity_arguments(criterion, before, before_weight),
        cuts.purity_arguments(criterion, right + steps.amounts, right_weight + steps.sums.weight),
    )
    late = (
        cuts.purity_arguments(criterion, left, left_weight),
        cuts.purity_arguments(criterion, right, right_weight),
    )
    amounts = [(early[0][0], early[1][0]), (late[0][0], late[1][0])]
    rests = [(early[0][1], early[1][1]), (late[0][1], late[1][1])]
    if not criterion.has_classes:
        # Amounts have both signs, so the extremes are all positive ones and all negative ones.
        absolute = steps.sums["absolute_amount"]
        gained, lost = (steps.amounts + absolute) / 2, (steps.amounts - absolute) / 2
        amounts = [(before + gained, right + lost), (before + lost, right + gained)]

    highest = np.full(steps.amounts.shape, -np.inf)
    for left_amount, right_amount in amounts:
        for left_rest, right_rest in rests:
            purity = criterion.purity(left_amount, left_rest)
            purity += criterion.purity(right_amount, right_rest)
            np.maximum(highest, purity, out=highest)

    left_rows, right_rows = cuts.running_sums(steps.sums.rows)
    most_on_smaller_side = np.minimum(left_rows, right_rows + steps.sums.rows) - 1
    return np.where(most_on_smaller_side >= steps.min_leaf[:, None], highest.sum(axis=0), -np.inf)


def _shifted(running: Array) -> Array:
    """Running sums up to the step before."""
    return np.concatenate([np.zeros_like(running[..., :1]), running[..., :-1]], axis=-1)
