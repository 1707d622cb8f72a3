"""Decide which ranges can still hold a cut that scoring needs, and which edges it needs.

A cut's purity is a sum over the classes, each convex in that class's weight and the others' weight
left of the cut. Inside a range those two move within a box, so the best corner of each class's box
bounds every cut there, in four evaluations a class.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from polars_gini._counting.kernels.jit import Array, kernel, step
from polars_gini._counting.kernels.sums import ABOVE, BELOW, ROWS, SQUARE_AMOUNT, layout
from polars_gini._counting.narrowing.ranges import GROUP_SHIFT, MISSING_BIN
from polars_gini._scoring import criteria
from polars_gini._scoring.criteria import TIE

purity = step(criteria.purity)


class Rules(NamedTuple):
    is_entropy: bool
    places_missing: bool
    min_leaf: int
    bins: int
    few_levels: int  # a feature with no more is kept whole, and its ends exact; 0 for neither


@kernel
def review(
    places: Array, ends: Array, sums: Array, settled: Array, is_binned: Array, rules: Rules
) -> tuple[Array, Array]:
    """Whether each range stays open, and whether the edge before it stays.

    A `settled` range was closed before, and only ever joins others.
    """
    is_open, starts = np.zeros(len(places), np.bool_), np.ones(len(places), np.bool_)
    can_open = (ends[:, 0] < ends[:, 1]) & ~settled
    first = 0
    while first < len(places):
        beyond = first
        while (
            beyond < len(places) and places[beyond] >> GROUP_SHIFT == places[first] >> GROUP_SHIFT
        ):
            beyond += 1
        stop = beyond - 1 if places[beyond - 1] & MISSING_BIN else beyond
        own = slice(first, stop)
        is_whole = stop - first <= rules.few_levels
        for i in range(first, stop if is_whole else first):
            is_whole &= can_open[i] or ends[i, 0] == ends[i, 1]
        if stop == first:
            pass
        elif is_binned[first]:
            _review_bins(sums[own], can_open[own], rules.bins, is_open[own], starts[own])
        elif is_whole:
            for i in range(first, stop):
                is_open[i] = can_open[i]
        else:
            missing = sums[stop : beyond if rules.places_missing else stop]
            _review_cuts(sums[own], missing, can_open[own], rules, is_open[own], starts[own])
        first = beyond
    return is_open, starts


@kernel
def _review_bins(sums: Array, can_open: Array, bins: int, is_open: Array, starts: Array) -> None:
    before = _running_sums(sums, False)[:, -2]
    was_crossed = True
    for i in range(len(sums)):
        # The margin is wider than any rounding in scoring's own running sums.
        low, high = bins * before[i] / before[-1] - 1e-6, bins * before[i + 1] / before[-1] + 1e-6
        is_crossed = max(np.floor(low), 0) != min(np.floor(high), bins - 1)
        is_open[i], starts[i] = is_crossed and can_open[i], is_crossed or was_crossed
        was_crossed = is_crossed


@kernel
def _review_cuts(
    sums: Array, missing: Array, can_open: Array, rules: Rules, is_open: Array, starts: Array
) -> None:
    count = len(sums)
    before, after = _running_sums(sums, False), _running_sums(sums, True)
    aside = _running_sums(missing, False)[-1]
    edges, bounds = np.full(count, -np.inf), np.full(count, -np.inf)
    for goes_left in range(1 + len(missing)):
        sides = _plus(before, aside, goes_left), _plus(after, aside, 1 - goes_left)
        _score(sums, sides[0], sides[1], can_open, rules, edges, bounds)

    scale = after[0, -2] + aside[-2]
    if layout(sums.shape[2])[0]:
        scale = sums[:, 0, SQUARE_AMOUNT].sum() + missing[:, 0, SQUARE_AMOUNT].sum()
    best, tie = edges.max(), TIE * scale
    # The lowest cut wins a tie. Past the first best edge, only a better cut matters.
    is_past, keeps_edge = False, True
    for i in range(count):
        is_end = rules.few_levels > 0 and (i == 0 or i == count - 1)
        matters = bounds[i] > best + tie / 8 if is_past else bounds[i] >= best - 2 * tie
        is_open[i] = can_open[i] and (is_end or (matters and bounds[i] > -np.inf))
        starts[i] = keeps_edge or is_open[i] or is_end
        contends = not is_past and edges[i] >= best - 2 * tie and edges[i] > -np.inf
        keeps_edge = is_open[i] or is_end or contends
        is_past |= contends and edges[i] >= best - tie / 8


@kernel
def _running_sums(sums: Array, backwards: bool) -> Array:
    """At each edge, what lies before it or after it: each class's amount, the weight, the rows."""
    count, classes, channels = sums.shape
    running, (is_numeric, weight) = np.zeros((count + 1, classes + 2)), layout(channels)
    for done in range(count):
        i = count - 1 - done if backwards else done
        here, there = (i, i + 1) if backwards else (i + 1, i)
        size = rows = 0.0
        for k in range(classes):
            amount = sums[i, k, ABOVE] + sums[i, k, BELOW] if is_numeric else sums[i, k, weight]
            running[here, k] = running[there, k] + amount
            size, rows = size + sums[i, k, weight], rows + sums[i, k, ROWS]
        running[here, classes] = running[there, classes] + size
        running[here, classes + 1] = running[there, classes + 1] + rows
    return running


@kernel
def _plus(running: Array, extra: Array, times: int) -> Array:
    if not times or not extra[-1]:
        return running
    total = np.empty_like(running)
    for i in range(len(running)):
        for k in range(len(extra)):
            total[i, k] = running[i, k] + extra[k]
    return total


@step
def _score(
    sums: Array,
    left: Array,
    right: Array,
    can_open: Array,
    rules: Rules,
    edges: Array,
    bounds: Array,
) -> None:
    """Raise `edges` to the purity of a cut after each range, `bounds` to the most for one in it."""
    count, classes, channels = sums.shape
    (is_numeric, weight), log = layout(channels), rules.is_entropy
    size, rows = classes, classes + 1
    for i in range(count):
        width = 0.0
        for k in range(classes):
            width += sums[i, k, weight]
        edge = bound = 0.0
        left_size, right_size = left[i, size], right[i + 1, size]
        for k in range(classes):
            to_left, to_right = left[i, k], right[i + 1, k]
            at_end = _side(left[i + 1, k], left[i + 1, size], log) + _side(
                to_right, right_size, log
            )
            edge += at_end
            if not can_open[i]:
                continue
            if is_numeric:
                up, down, most = sums[i, k, ABOVE], sums[i, k, BELOW], -np.inf
                for moved in (0.0, width):
                    sizes = left_size + moved, right_size + (width - moved)
                    most = max(
                        most,
                        _side(to_left + up, sizes[0], log) + _side(to_right + down, sizes[1], log),
                        _side(to_left + down, sizes[0], log) + _side(to_right + up, sizes[1], log),
                    )
                bound += most if left_size and right_size else np.inf
                continue
            own = sums[i, k, weight]
            others = width - own
            bound += max(
                at_end,
                _side(to_left, left_size, log) + _side(right[i, k], right[i, size], log),
                _side(to_left + own, left_size + own, log)
                + _side(to_right, right_size + others, log),
                _side(to_left, left_size + others, log)
                + _side(to_right + own, right_size + own, log),
            )
        if min(left[i + 1, rows], right[i + 1, rows]) >= rules.min_leaf:
            edges[i] = max(edges[i], edge)
        if can_open[i] and min(left[i + 1, rows], right[i, rows]) > rules.min_leaf:
            bounds[i] = max(bounds[i], bound)


@step
def _side(amount: float, size: float, is_entropy: bool) -> float:
    if amount == 0 or size == 0:
        return 0.0
    return purity(amount, size, np.log2) if is_entropy else purity(amount, size, None)
