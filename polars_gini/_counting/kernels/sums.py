"""Add rows to a dense table of sums, and turn such a table into cells."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import polars as pl

from polars_gini._counting.kernels.jit import Array, kernel, step

# The last axis of a table starts with ROWS. A numeric target adds its positive amounts, its
# negative ones and their squares. Weights add their sum and their squares' as the last two.
ROWS, ABOVE, BELOW, SQUARE_AMOUNT = range(4)


def channel_count(*, is_numeric: bool, is_weighted: bool) -> int:
    return 1 + 3 * is_numeric + 2 * is_weighted


@kernel
def layout(channels: int) -> tuple[bool, int]:
    """Whether the target is numeric, and the channel that holds the weight."""
    return channels > SQUARE_AMOUNT, channels - 2 if channels % 3 == 0 else ROWS


class Outcomes(NamedTuple):
    """What each row adds to a table, and where. An array that does not apply is empty."""

    classes: Array  # from 1; 0 marks a row that does not count
    groups: Array
    weights: Array
    values: Array  # a numeric target
    class_count: int
    group_count: int
    channels: int


@kernel
def new_table(places: int, outcomes: Outcomes) -> Array:
    """Sums by place and class. Place 0 takes the rows that do not count."""
    return np.zeros((places + 1, outcomes.class_count, outcomes.channels))


@step
def place_in_groups(places: Array, start: int, outcomes: Outcomes) -> None:
    """Turn each row's level or bin into its place in a table: 1 + level * groups + group."""
    groups, classes = outcomes.groups[start:], outcomes.classes[start:]
    if len(groups):
        for i in range(len(places)):
            places[i] = places[i] * outcomes.group_count + groups[i]
    for i in range(len(places)):
        places[i] = places[i] + 1 if classes[i] else 0


@step
def add_rows(table: Array, places: Array, start: int, outcomes: Outcomes) -> None:
    """Add the rows from `start` on at their places, which this overwrites."""
    sums, classes = table.reshape(-1), outcomes.classes[start:]
    for i in range(len(places)):
        column = max(np.int64(classes[i]) - 1, 0)
        places[i] = (places[i] * outcomes.class_count + column) * outcomes.channels
    if outcomes.channels == 1:
        for i in range(len(places)):
            sums[places[i]] += 1
        return
    weights, values, last = outcomes.weights[start:], outcomes.values[start:], outcomes.channels - 1
    # Views that start at a channel spare each row the arithmetic.
    totals, squares, square_amounts = sums[last - 1 :], sums[last:], sums[SQUARE_AMOUNT:]
    for i in range(len(places) if len(weights) else 0):
        at, weight = places[i], weights[i]
        sums[at] += 1
        totals[at] += weight
        squares[at] += weight * weight
    for i in range(len(places) if len(values) else 0):
        at, amount = places[i], values[i] * weights[i] if len(weights) else values[i]
        if not len(weights):
            sums[at] += 1
        sums[at + np.uint32(BELOW if amount < 0 else ABOVE)] += amount
        square_amounts[at] += amount * values[i]


@kernel
def filled_cells(table: Array) -> tuple[Array, Array, Array]:
    """The place, class and sums of each cell that holds a row."""
    places, classes, channels = table.shape
    count = 0
    for place in range(places):
        for column in range(classes):
            count += table[place, column, ROWS] > 0
    where, sums = np.empty((2, count + 1), np.uint32), np.empty((count + 1, channels))
    count = 0
    for place in range(places):
        for column in range(classes):
            where[0, count], where[1, count] = place, column
            for channel in range(channels):
                sums[count, channel] = table[place, column, channel]
            count += table[place, column, ROWS] > 0
    return where[0, :count], where[1, :count], sums[:count]


def sum_columns(sums: Array) -> list[pl.Series]:
    """The sums of some cells, under the names that cells give them."""
    is_numeric, weight = layout(sums.shape[1])
    named = {"rows": sums[:, ROWS].astype(np.int64), "weight": sums[:, weight]}
    if weight != ROWS:
        named["square_weight"] = sums[:, -1]
    if is_numeric:
        named["amount"] = sums[:, ABOVE] + sums[:, BELOW]
        named["square_amount"] = sums[:, SQUARE_AMOUNT]
    return [pl.Series(name, values) for name, values in named.items()]
