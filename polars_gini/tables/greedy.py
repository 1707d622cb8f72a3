"""Choose features one at a time, by the least that each adds to any one chosen before it.

This is Fleuret's CMIM (2004), with the gain less chance in place of mutual information. What a
feature adds to another is its gain within the levels of that other, which are simply its groups.
"""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_gini._chance import summary as chance
from polars_gini._execution.measure import Measured
from polars_gini._scoring import gains
from polars_gini._scoring.arrays import Array
from polars_gini.tables import flags
from polars_gini.tables.ranked import SIGNIFICANCE

ROUNDING = 1e-12  # Gains that differ by less than this share of the impurity are equal.

# Counts some candidates, within the levels of a chosen feature if one is given.
CountWithin = Callable[[Array, int | None], Measured]


class Added(NamedTuple):
    """By candidate."""

    gain: Array
    adjusted_gain: Array
    is_significant: Array


def choose(
    count: CountWithin, names: Sequence[str], k: int | None, keep: Sequence[int]
) -> pl.DataFrame:
    """The table of `select_features`. Features are known by their positions in `names`."""
    waiting = np.arange(len(names))
    measured = count(waiting, None)
    tie = ROUNDING * measured.parents.impurity[0]
    summary = _summary_of(measured)
    alone = _added(measured, summary, np.ones(len(names), bool), np.inf, tie)
    may_leak = flags.may_leak(summary, gains.ratio(alone.adjusted_gain, measured.parents.impurity))
    least = Added(*(values.copy() for values in alone))
    # By candidate: the chosen feature that leaves it least, and what that leaves.
    rival, left_by_rival = np.full(len(names), -1), np.full(len(names), np.inf)
    is_copy = np.zeros(len(names), bool)  # Whether its rival leaves it nothing at all.

    chosen: list[int] = []
    while len(waiting) and len(chosen) != k:
        if len(chosen) < len(keep):
            best = keep[len(chosen)]
        else:
            best = int(_in_order(waiting, least, alone, tie)[0])
            if k is None and not least.is_significant[best]:
                break
            if may_leak[best]:
                logging.getLogger("polars_gini").warning(
                    f"{names[best]!r} is selected, and is a possible leak: it may hide the real "
                    "causes, so leave it out unless it is known before the target"
                )
        chosen.append(best)
        waiting = waiting[waiting != best]
        if len(waiting):
            own_gain = alone.adjusted_gain[waiting]
            measured, may_pass = count(waiting, best), least.is_significant[waiting]
            added = _added(measured, _summary_of(measured), may_pass, own_gain / 2, tie)
            least.gain[waiting] = np.minimum(least.gain[waiting], added.gain)
            least.adjusted_gain[waiting] = np.minimum(
                least.adjusted_gain[waiting], added.adjusted_gain
            )
            least.is_significant[waiting] &= added.is_significant

            left, leaves_nothing = added.adjusted_gain.clip(0), added.gain == 0
            is_closer = ~is_copy[waiting] & (leaves_nothing | (left < left_by_rival[waiting]))
            rival[waiting[is_closer]] = best
            left_by_rival[waiting[is_closer]] = left[is_closer]
            is_copy[waiting] |= leaves_nothing

    # Noise has no gain of its own to lose, though an exact copy of it is still a copy.
    is_copy &= alone.gain > 0
    is_redundant = is_copy | (alone.is_significant & (left_by_rival < alone.adjusted_gain / 2))
    order = np.concatenate([np.array(chosen, np.int64), _in_order(waiting, least, alone, tie)])
    labels = pl.Series([*names, None], dtype=pl.String)
    return pl.DataFrame(
        {
            "rank": np.arange(1, len(names) + 1),
            "feature": labels.gather(order),
            "selected": np.arange(len(names)) < len(chosen),
            "added_gain": least.adjusted_gain.take(order),
            "adjusted_gain": alone.adjusted_gain.take(order),
            "redundant_with": labels.gather(np.where(is_redundant, rival, -1).take(order)),
        }
    )


def _in_order(candidates: Array, least: Added, alone: Added, tie: float) -> Array:
    """Those that beat chance come first, and those that add nothing at all, as ids do, last."""
    keys = [  # The first matters most, and low values come first.
        ~least.is_significant,
        least.gain == 0,
        alone.gain == 0,
        -np.round(least.adjusted_gain / (tie or 1)),
        -np.round(alone.adjusted_gain / (tie or 1)),
    ]
    return np.asarray(candidates[np.lexsort([key[candidates] for key in reversed(keys)])])


def _summary_of(measured: Measured) -> chance.Summary:
    summarise = partial(chance.summarise, measured.job.criterion)
    return chance.merge_summaries(measured.summarise(summarise))


def _added(
    measured: Measured,
    summary: chance.Summary,
    may_pass: Array,
    ample_gain: Array | float,
    tie: float,
) -> Added:
    """The gains within the groups, weighted by their shares.

    A test within small groups is weak, so one that keeps an `ample_gain` needs none.
    """
    parents, criterion = measured.parents, measured.job.criterion
    units = np.arange(parents.unit_count).reshape(len(may_pass), -1)
    weight = parents.sums.weight.take(units)
    gain, by_chance = (
        (by_unit.take(units) * weight).sum(axis=1) / weight.sum(axis=1)
        for by_unit in (
            gains.gains_of(summary.remainders, parents),
            chance.gain_by_chance(summary, parents, criterion),
        )
    )
    gain, adjusted = (np.where(abs(x) <= tie, 0.0, x) for x in (gain, gain - by_chance))
    is_significant = may_pass & (adjusted > 0)
    if (is_tested := is_significant & (adjusted <= ample_gain)).any():
        p_values = chance.stratified_p_values(summary, parents, units[is_tested])
        is_significant[is_tested] = p_values <= SIGNIFICANCE / may_pass.sum()  # After Bonferroni.
    return Added(gain, adjusted, is_significant)
