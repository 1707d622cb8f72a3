"""Split ordered features at their best cut, or into bins."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_gini._request.options import Options
from polars_gini._scoring import arrays, cuts
from polars_gini._scoring.arrays import Array, Sums
from polars_gini._scoring.branches import DROPPED, Branches, Outcomes
from polars_gini._scoring.cuts import take_steps
from polars_gini._scoring.keys import HIGHEST_KEY

# `PossibleCuts` lists every cut of a unit with up to this many values, and else the outer two.
MAX_LISTED_VALUES = 32


class OrderedCells(NamedTuple):
    """Cells in any order. One may stand for a range of values that needs no cut inside it."""

    unit: Array
    low: Array  # Sort keys.
    high: Array
    is_missing: Array
    label: Array
    sums: Sums


class Stack(NamedTuple):
    """The cells of some units, as arrays by unit and cell. Padding is missing and has no rows."""

    units: Array
    low: Array
    high: Array | None  # None if each cell is a single value.
    is_missing: Array
    label: Array
    sums: Sums


class Edges(NamedTuple):
    """The branches that hold values, in order within each unit, and the keys that bound them."""

    unit: Array
    branch: Array
    low: Array
    high: Array
    next_low: Array  # Equal to `high` for a unit's last branch.


class PossibleCuts(NamedTuple):
    """Where the ties in a unit's values allow a cut, which the correction for the search needs.

    There is an entry for each cut in order, and then one for the end of the values.
    """

    unit: Array
    rows_below: Array
    follows_gap: Array  # Whether cuts that are not listed lie between the entry before and this.


class OrderedSplits(NamedTuple):
    branches: Branches
    edges: Edges
    possible_cuts: PossibleCuts
    wide_levels: dict[int, pl.Series]  # By feature, for those whose `Keys` have them.

    def with_wide_levels(self, features: Array, levels: pl.Series | None) -> OrderedSplits:
        if levels is None:
            return self
        return self._replace(wide_levels=dict.fromkeys(features.tolist(), levels))


def concat_splits(parts: Sequence[OrderedSplits]) -> OrderedSplits:
    return OrderedSplits(
        arrays.concat([part.branches for part in parts]),
        arrays.concat([part.edges for part in parts]),
        arrays.concat([part.possible_cuts for part in parts]),
        {feature: levels for part in parts for feature, levels in part.wide_levels.items()},
    )


def split_cells(
    cells: OrderedCells, bin_counts: Array, outcomes: Outcomes, options: Options
) -> OrderedSplits:
    """Split each unit of some cells. `bin_counts` is by feature."""
    return concat_splits(
        [
            split_stack(stack, bin_counts[stack.units // len(outcomes.groups)], options)
            for stack in _stack_cells(cells, len(outcomes.classes))
        ]
    )


def _stack_cells(cells: OrderedCells, class_count: int) -> Iterator[Stack]:
    units = arrays.distinct(cells.unit)
    order = np.argsort(units.ids.astype(np.min_scalar_type(units.size)), kind="stable")
    width = min(class_count, cuts.MAX_DENSE_CLASSES)
    for runs, positions, is_padding in arrays.padded_runs(np.bincount(units.ids), width):
        _, low, high, is_missing, label, sums = arrays.take(cells, order.take(positions))
        for values in sums.values():
            values[is_padding] = 0
        own_units = cells.unit.take(units.examples.take(runs))
        yield Stack(own_units, low, high, is_missing | is_padding, label, sums)


def split_stack(stack: Stack, bin_counts: Array, options: Options) -> OrderedSplits:
    """Split each unit into its number of bins or, where that is 0, at a threshold."""
    stack, is_binned = _sorted(stack), bin_counts > 0
    is_present = ~stack.is_missing
    ends_value = is_present.copy()
    ends_value[:, :-1] &= (stack.low[:, 1:] != stack.low[:, :-1]) | stack.is_missing[:, 1:]

    if is_binned.all():
        branch = _bins(stack, ends_value, bin_counts[:, None])
    else:
        branch = _sides(stack, ends_value, options)
        if is_binned.any():
            branch[is_binned] = _bins(stack, ends_value, bin_counts[:, None])[is_binned]
    if options.nulls == "drop":
        branch[stack.is_missing] = DROPPED
    branches, edges = _sum_branches(stack, branch), _edges(stack, branch)
    return OrderedSplits(branches, edges, _possible_cuts(stack, ends_value), {})


def _sorted(stack: Stack) -> Stack:
    keys, is_missing = stack.low, stack.is_missing
    if not is_missing.any():
        order = np.argsort(keys, axis=1)
    elif (keys == HIGHEST_KEY).any():
        order = np.lexsort((keys, is_missing), axis=1)
    else:
        order = np.argsort(np.where(is_missing, HIGHEST_KEY, keys), axis=1)

    def sort(values: Array) -> Array:
        if values.strides[1] == 0:  # One value, repeated.
            return values
        return values[0].take(order) if values.strides[0] == 0 else take_steps(values, order)

    present_count = keys.shape[1] - np.count_nonzero(is_missing, axis=1, keepdims=True)
    return Stack(
        stack.units,
        sort(keys),
        None if stack.high is None else sort(stack.high),
        np.arange(keys.shape[1]) >= present_count,
        sort(stack.label),
        stack.sums.map(sort),
    )


def _sides(stack: Stack, ends_value: Array, options: Options) -> Array:
    """Each cell's side of the best cut. Without an allowed cut, all are on the left."""
    steps = cuts.as_steps(stack.sums, stack.is_missing, options, stack.label)
    best = cuts.best_cuts(options.criterion, steps, ends_value)
    goes_right = np.arange(ends_value.shape[1]) > best.last_left_step[:, None]
    goes_right &= ~(stack.is_missing & best.missing_go_left[:, None])
    return np.asarray(goes_right & best.exists[:, None], np.int16)


def _bins(stack: Stack, ends_value: Array, bins: Array) -> Array:
    """A value goes to the bin that holds the middle of its rows, so ties are never parted."""
    weight = stack.sums.weight * ~stack.is_missing
    reached = weight.cumsum(axis=1)
    at_ends = np.maximum.accumulate(reached * ends_value, axis=1)
    below = np.concatenate([np.zeros_like(at_ends[:, :1]), at_ends[:, :-1]], axis=1)
    above = np.minimum.accumulate(np.where(ends_value, reached, np.inf)[:, ::-1], axis=1)[:, ::-1]
    middle = np.where(stack.is_missing, 0, (below + above) / 2)
    branch = cuts.bin_at(middle, reached[:, -1:], bins)
    return np.where(stack.is_missing, bins, branch).astype(np.int16)


def _sum_branches(stack: Stack, branch: Array) -> Branches:
    branch_count, class_count = int(branch.max()) - DROPPED + 1, int(stack.label.max()) + 1
    first_slot = np.arange(len(stack.units))[:, None] * branch_count - DROPPED
    slots = ((first_slot + branch) * class_count + stack.label).ravel()
    slot_count = len(stack.units) * branch_count * class_count
    if slot_count <= len(slots):
        ids, keys = slots, np.arange(slot_count)
    else:
        keys, ids = np.unique(slots, return_inverse=True)

    sums = stack.sums.map(np.ravel).add_up(ids, len(keys))
    missing = np.flatnonzero(stack.is_missing)
    null_rows = arrays.add_up(ids.take(missing), stack.sums.rows[stack.is_missing], len(keys))
    place, label = np.divmod(keys, class_count)
    unit, number = np.divmod(place, branch_count)
    branches = Branches(stack.units.take(unit), number + DROPPED, label, null_rows, sums)
    return arrays.take(branches, np.flatnonzero(sums.rows))


def _edges(stack: Stack, branch: Array) -> Edges:
    is_present = ~stack.is_missing
    ends_branch = is_present.copy()
    ends_branch[:, :-1] &= (branch[:, 1:] != branch[:, :-1]) | stack.is_missing[:, 1:]
    unit, last = np.divmod(np.flatnonzero(ends_branch), branch.shape[1])
    has_next = np.diff(unit, append=-1) == 0
    first = np.where(np.roll(has_next, 1), np.roll(last, 1) + 1, 0)
    high = (stack.low if stack.high is None else stack.high)[unit, last]
    next_low = np.where(has_next, stack.low[unit, last + has_next], high)
    return Edges(stack.units[unit], branch[unit, last], stack.low[unit, first], high, next_low)


def _possible_cuts(stack: Stack, ends_value: Array) -> PossibleCuts:
    has_many = np.count_nonzero(ends_value, axis=1) > MAX_LISTED_VALUES
    if stack.high is not None:
        has_many |= ((stack.low < stack.high) & ~stack.is_missing).any(axis=1)

    # Of many values, list the end of the first, the start of the last and the end of the last.
    many = np.flatnonzero(has_many)
    last_step = ends_value.shape[1] - 1
    end = last_step - ends_value[many, ::-1].argmax(axis=1)
    before_last = ends_value[many]
    before_last[np.arange(len(many)), end] = False
    first_cut, last_cut = (
        before_last.argmax(axis=1),
        last_step - before_last[:, ::-1].argmax(axis=1),
    )
    is_listed = ends_value & ~has_many[:, None]
    is_listed[many, first_cut] = is_listed[many, last_cut] = is_listed[many, end] = True

    unit, step = np.divmod(np.flatnonzero(is_listed), last_step + 1)
    gap_end = np.full(len(has_many), -1)
    gap_end[many] = last_cut
    rows_below = stack.sums.rows.cumsum(axis=1, dtype=np.int64)[unit, step]
    return PossibleCuts(stack.units[unit], rows_below, step == gap_end[unit])
