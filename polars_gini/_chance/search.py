"""The correction for having searched for a cut, after Miller and Siegmund (1982).

The statistics of two cuts have the correlation exp(-d/2), where d is their distance in the log
odds of the rows on the left. So close cuts pass a height together, and count as fewer tries.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import gammaincc, ndtr

from polars_gini._chance import moments
from polars_gini._chance.margins import Margins
from polars_gini._chance.p_values import NO_VARIANCE, GammaScore
from polars_gini._request.criterion import Criterion
from polars_gini._scoring import arrays
from polars_gini._scoring.arrays import Array
from polars_gini._scoring.gains import ratio
from polars_gini._scoring.ordered import PossibleCuts

# The points of two numerical integrals: along cuts that are not listed, and over the peak's height.
NODES, HEIGHTS = 16, 24
CHAINS_AT_ONCE = 512


class Searches(NamedTuple):
    """What was open to each search. `cuts.unit` counts these searches from 0, in order."""

    margins: Margins
    cuts: PossibleCuts
    missing_rows: Array  # Those that may go to either side.
    min_leaf: Array


class Nodes(NamedTuple):
    """The allowed cuts, or some that stand for them. Sorted by search."""

    search: Array
    left_rows: Array
    # To the node before and the node after: how many cuts there are, and how far apart they lie.
    cuts_before: Array
    spacing_before: Array
    cuts_after: Array
    spacing_after: Array
    twin_distance: Array  # To the same cut with the missing values on the right.

    def tries(self, pace: Array) -> Array:
        """How many independent tries each node is worth, at each of its row of paces."""
        before = self.cuts_before[:, None] * _novelty(self.spacing_before[:, None] * pace)
        after = self.cuts_after[:, None] * _novelty(self.spacing_after[:, None] * pace)
        tries = (before + after) / 2
        twins = np.flatnonzero(np.isfinite(self.twin_distance))
        tries[twins] *= _novelty(self.twin_distance[twins, None] * pace[twins])
        return np.asarray(tries)


def correct_for_search(
    searches: Searches, score: GammaScore, criterion: Criterion
) -> tuple[Array, Array]:
    """The mean of the best gain by chance, as a share of the impurity, and the p-value."""
    alike = _alike(searches)
    nodes = _nodes_of(searches, alike)
    counts = np.bincount(nodes.search, minlength=alike.size)
    starts = counts.cumsum() - counts

    chance = np.zeros(alike.size)
    for first in range(0, alike.size, CHAINS_AT_ONCE):
        run = slice(first, first + CHAINS_AT_ONCE)
        search, positions = arrays.expand_runs(starts[run], counts[run])
        own = arrays.take(nodes, positions)._replace(search=search)
        chance[run] = _mean_peak(own, searches.margins.take(alike.examples[run]), criterion)

    # In a short table, many searches that are alike also end at the same height.
    pace = _pace(score)
    same = arrays.distinct(alike.ids, np.unique(pace, return_inverse=True)[1])
    kind = alike.ids.take(same.examples)
    search, positions = arrays.expand_runs(starts.take(kind), counts.take(kind))
    by_node = arrays.take(nodes, positions).tries(pace.take(same.examples).take(search)[:, None])
    tries = arrays.add_up(search, by_node[:, 0], same.size).clip(1).take(same.ids)
    return chance.take(alike.ids), _any_of(tries * _log_below(score.tail()))


def _pace(score: GammaScore) -> Array:
    """How fast a statistic forgets this height, per unit of distance.

    For a chi-square of h on d degrees of freedom it is (h - d + 1)²/h (James, James and Siegmund,
    1992). The added 1 is the next term of Mills's ratio, which matters at low heights.
    """
    chi_square = 2 * score.height
    return ratio((chi_square - 2 * score.shape + 1).clip(0) ** 2, chi_square) + 1


def _novelty(drift: Array) -> Array:
    """Of the times that a cut passes a height, the share in which its neighbour does not.

    It is x²·v(x)/2 at x² = `drift`, where v is Siegmund's correction for a walk in steps.
    """
    half = np.sqrt(np.minimum(drift, 1e6)) / 2
    below, density = ndtr(half), np.exp(-half * half / 2) / np.sqrt(2 * np.pi)
    return np.asarray(2 * half * (below - 0.5) / (half * below + density))


def _log_below(tail: Array) -> Array:
    return np.asarray(np.log1p(-tail.clip(max=np.nextafter(1, 0))))


def _any_of(log_none: Array) -> Array:
    chance = abs(np.expm1(log_none))
    return np.where(chance >= np.nextafter(1, 0), 1.0, chance)


def _alike(searches: Searches) -> arrays.Distinct:
    """Searches with equal figures, as in most wide tables, need their chance worked out once."""
    classes, cuts, count = searches.margins.classes, searches.cuts, len(searches.min_leaf)

    def digest(owner: Array, *fields: Array) -> Array:
        state = np.zeros(len(owner), np.uint64)
        for field in *fields, fields[0]:
            state = (state ^ field.astype(float).view(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
            state ^= state >> np.uint64(29)
        return arrays.add_up(owner, state.view(np.int64), count)

    keys = digest(classes.table, *classes[1:]) + digest(cuts.unit, *cuts[1:])
    keys += digest(np.arange(count), searches.missing_rows, searches.min_leaf)
    _, examples, ids = np.unique(keys, return_index=True, return_inverse=True)
    return arrays.Distinct(ids, examples)


def _nodes_of(searches: Searches, alike: arrays.Distinct) -> Nodes:
    # A chain is a search with its missing values on one side: the right, and then the left.
    has_missing = searches.missing_rows.take(alike.examples) > 0
    search, goes_left = arrays.expand_runs(np.zeros(alike.size, np.int64), 1 + has_missing)
    example = alike.examples.take(search)
    counts = np.bincount(searches.cuts.unit, minlength=len(searches.min_leaf))
    chain, listed = arrays.expand_runs((counts.cumsum() - counts)[example], counts[example])
    cuts = arrays.take(searches.cuts, listed)
    moved = (searches.missing_rows[example] * goes_left).take(chain)
    total, min_leaf = searches.margins.rows.take(cuts.unit), searches.min_leaf.take(cuts.unit)

    # In a gap every row is taken to allow a cut. Nodes spread over it, and replace its two ends.
    left = cuts.rows_below + moved
    highest = np.where(cuts.follows_gap, np.minimum(left, total - min_leaf), left)
    lowest = np.where(cuts.follows_gap, np.maximum(np.roll(left, 1), min_leaf), left)
    is_allowed = (min_leaf <= lowest) & (lowest <= highest) & (highest <= total - min_leaf)
    node_counts = np.where(lowest < highest, NODES, 1) * (
        is_allowed & ~np.roll(cuts.follows_gap, -1)
    )
    entry, step = arrays.expand_runs(np.zeros(len(left), np.int64), node_counts)
    total, chain = total.take(entry), chain.take(entry)
    low, high = (np.log(end.take(entry) / (total - end.take(entry))) for end in (lowest, highest))
    log_odds = low + (high - low) * step / (NODES - 1)
    left = total / (1 + np.exp(-log_odds))

    between = np.where(step > 0, np.diff(left, prepend=0), 1.0)
    starts_chain = np.diff(chain, prepend=-1) != 0
    spacing = np.where(starts_chain, np.inf, abs(np.diff(log_odds, prepend=0)) / between)
    twin_left = (left - moved.take(entry)).clip(0.5)
    twin = np.where(
        moved.take(entry) > 0, log_odds - np.log(twin_left / (total - twin_left)), np.inf
    )
    return Nodes(
        search.take(chain),
        left,
        between,
        spacing,
        np.roll(between, -1),
        np.roll(spacing, -1),
        abs(twin),
    )


def _mean_peak(nodes: Nodes, margins: Margins, criterion: Criterion) -> Array:
    """One cut's exact mean, plus the area between the peak's tail and that cut's.

    Each cut's gain is taken to be gamma distributed, with the moments that shuffling gives it.
    """
    tables = margins.take(nodes.search)
    left_rows = nodes.left_rows.round().astype(np.int64)
    rows = np.column_stack([left_rows, tables.rows - left_rows])
    unevenness = (tables.concentration * tables.rows - 1)[:, None] * margins.is_weighted
    tables = tables.with_branches(rows, (rows + unevenness) / (1 + unevenness))
    mean = moments.chance_share(tables, criterion).clip(1e-100)
    spread = moments.relative_variance(tables, criterion).clip(NO_VARIANCE)

    firsts = np.flatnonzero(np.diff(nodes.search, prepend=-1))
    far = np.maximum.reduceat(mean * (1 + 12 * spread + 6 * np.sqrt(spread)), firsts).clip(max=1)
    near = np.minimum(mean[firsts], far) / 20
    log_step = np.log(far / near)[:, None] / HEIGHTS
    gains = near[:, None] * np.exp(log_step * (np.arange(HEIGHTS) + 0.5))
    score = GammaScore(gains.take(nodes.search, 0) / (mean * spread)[:, None], 1 / spread[:, None])
    tails = gammaincc(score.shape, score.height)
    peak = _any_of(np.add.reduceat(nodes.tries(_pace(score)) * _log_below(tails), firsts))
    area = ((peak - tails[firsts]).clip(0) * gains * log_step).sum(axis=1)
    return np.asarray(np.minimum(mean[firsts] + area, 1))
