"""The kernels of the search for cuts: they count keys into bins, and pick those of open ranges."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from polars_gini._counting.kernels.blocks import (
    Scratch,
    array_at,
    block_at,
    following_values,
    prefetch,
    read_keys,
)
from polars_gini._counting.kernels.buffers import Buffers
from polars_gini._counting.kernels.hashing import GOLDEN, HALF
from polars_gini._counting.kernels.jit import BLOCK, kernel, step
from polars_gini._counting.kernels.sums import RowOutcomes, add_addends, combine
from polars_gini._scoring.arrays import Array
from polars_gini._scoring.keys import HIGHEST_KEY, LOWEST_KEY

COUNT, LOW, HIGH, RECORD = range(4)  # The columns of `KeyTable.records`.


class Grid(NamedTuple):
    """Bins in the order of the values: even near the median, and widening away from it."""

    is_float: bool
    median: float
    knee: float  # The distance from the median at which the bins have doubled in width.
    scale: float
    offset: float
    mode: int  # The key of the commonest value, which gets a bin to itself.


class KeyTable(NamedTuple):
    """By place: the rows and their lowest and highest keys, and the sum of each addend."""

    records: Array
    sums: Array


class OpenRanges(NamedTuple):
    """One feature's ranges whose rows are wanted, sorted by group and key."""

    group: Array
    low: Array
    high: Array


class Parts(NamedTuple):
    """By open range: its parts are numbered from `first`, and span 2**`shift` keys from `low`."""

    first: Array
    low: Array
    shift: Array


class Picks(NamedTuple):
    """Room for the rows that lie in open ranges."""

    owner: Array  # The range's position.
    key: Array
    row: Array


@kernel
def sample_keys(column: Buffers, rows: Array, scratch: Scratch, out: Array) -> int:
    """Write the keys at these rows, less the missing ones, to `out`. Gives their number."""
    count = 0
    for i in range(len(rows)):
        read_keys(
            column.kind, block_at(column, rows[i], rows[i] + 1), scratch.keys, scratch.missing
        )
        out[count] = scratch.keys[0]
        count += 1 - scratch.missing[0]
    return count


@kernel
def checksum_keys(column: Buffers, salts: Array, scratch: Scratch) -> np.uint64:
    """Σ hash(key)·salt over the rows, modulo 2**64."""
    keys, missing, total, row = scratch.keys, scratch.missing, np.uint64(0), 0
    while row < len(salts):
        block = block_at(column, row, len(salts))
        read_keys(column.kind, block, keys, missing)
        own_salts = salts[row : row + block.size]
        for i in range(block.size):
            mixed = np.uint64(keys[i]) * GOLDEN
            total += (GOLDEN if missing[i] else mixed ^ (mixed >> HALF)) * own_salts[i]
        row += block.size
    return total


@kernel
def count_into_bins(
    column: Buffers,
    row: int,
    stop: int,
    grid: Grid,
    outcomes: RowOutcomes,
    scratch: Scratch,
    table: KeyTable,
) -> None:
    """Fill a table by outcome and bin. Each outcome's last bin takes the missing values."""
    bins = len(table.records) // outcomes.code_count - 1
    keys, missing = scratch.keys, scratch.missing
    _clear(table.records)
    while row < stop:
        block = block_at(column, row, stop)
        places = scratch.places[: block.size]
        read_keys(column.kind, block, keys, missing)
        _find_bins(grid, bins, keys, missing, places)
        combine(places, 1, outcomes.codes, bins + 1, row)
        _add_keys(table.records, places, keys, following_values(column, block))
        add_addends(table.sums, places, outcomes.addends, row)
        row += block.size


@kernel
def pick_rows(
    column: Buffers,
    row: int,
    stop: int,
    grid: Grid,
    outcomes: RowOutcomes,
    class_count: int,
    wanted: OpenRanges,
    reach: Array,
    is_reached: Array,
    scratch: Scratch,
    picks: Picks,
) -> int:
    """Pick the rows in the wanted ranges, and give their number.

    `reach` and `is_reached`, which is all zeros, are room for an index by outcome and bin.
    """
    bins = len(reach) // outcomes.code_count - 1
    keys, missing, count = scratch.keys, scratch.missing, 0
    _index_ranges(grid, bins, class_count, wanted, reach, is_reached, scratch)
    flag_words = array_at(np.int64(missing.ctypes.data), len(missing) // 8, np.uint64)
    while row < stop:
        block = block_at(column, row, stop)
        places = scratch.places[: block.size]
        read_keys(column.kind, block, keys, missing)
        _find_bins(grid, bins, keys, missing, places)
        combine(places, 1, outcomes.codes, bins + 1, row)
        ahead, width = following_values(column, block)
        flag_words[block.size // 8] = 0
        for i in range(block.size):
            prefetch(ahead + i * width)
            missing[i] = is_reached[places[i]]

        # Few rows are flagged, so look at eight flags at a time.
        for word in range((block.size + 7) // 8):
            flags = flag_words[word]
            while flags:
                i = 8 * word + int(np.int64(trailing_zeros(flags))) // 8
                flags &= flags - np.uint64(1)
                key, owner, last = keys[i], reach[places[i], 0], reach[places[i], 1]
                while owner < last:
                    middle = (owner + last) // 2
                    owner, last = (
                        (middle + 1, last) if wanted.high[middle] < key else (owner, middle)
                    )
                # More than there is room for means a changed source, which its checksum reports.
                if wanted.low[owner] <= key <= wanted.high[owner] and count < len(picks.key):
                    picks.owner[count], picks.key[count], picks.row[count] = owner, key, row + i
                    count += 1
        row += block.size
    return count


@kernel
def count_into_parts(
    owners: Array,
    keys: Array,
    parts: Parts,
    classes: RowOutcomes,
    scratch: Scratch,
    table: KeyTable,
    out: Array,
) -> None:
    """Fill a table by class and part from picked rows, and write each one's part to `out`."""
    _clear(table.records)
    for row in range(0, len(keys), BLOCK):
        places = scratch.places[: min(BLOCK, len(keys) - row)]
        for i in range(len(places)):
            owner = owners[row + i]
            distance = np.uint64(keys[row + i]) - np.uint64(parts.low[owner])
            places[i] = parts.first[owner] + np.int64(distance >> parts.shift[owner])
            out[row + i] = places[i]
        combine(places, 1, classes.codes, len(table.records) // classes.code_count, row)
        _add_keys(table.records, places, keys[row:], (0, 0))
        add_addends(table.sums, places, classes.addends, row)


@step
def _find_bins(grid: Grid, bins: int, keys: Array, missing: Array, out: Array) -> None:
    """Each key's bin, or `bins` if it is missing. A higher key never has a lower bin."""
    is_float, median, knee, scale, offset, mode = grid
    origin, highest = np.float64(knee).view(np.int64), bins - 3.0
    scale, offset = scale * (bins - 2), offset * (bins - 2)
    for i in range(len(out)):
        key = keys[i]
        magnitude = np.int64(abs(key)).view(np.float64)
        value = (-magnitude if key < 0 else magnitude) if is_float else np.float64(key)
        distance = value - median
        # A float's bits are nearly its logarithm.
        steps = np.float64(np.float64(abs(distance) + knee).view(np.int64) - origin)
        position = (-steps if distance < 0 else steps) * scale + offset
        position = position if position > 0 else np.float64(0)
        bin_ = np.int32(position if position < highest else highest) + (key >= mode) + (key > mode)
        out[i] = bins if missing[i] else bin_


@step
def _index_ranges(
    grid: Grid,
    bins: int,
    class_count: int,
    wanted: OpenRanges,
    reach: Array,
    is_reached: Array,
    scratch: Scratch,
) -> None:
    """For each place, note the first and the last range that reach into it."""
    ends, end_bins, missing = scratch.keys, scratch.places[:2], scratch.missing
    missing[0] = missing[1] = 0
    for owner in range(len(wanted.low)):
        ends[0], ends[1] = wanted.low[owner], wanted.high[owner]
        _find_bins(grid, bins, ends, missing, end_bins)
        for label in range(class_count):
            first = (1 + wanted.group[owner] * class_count + label) * (bins + 1)
            for place in range(first + end_bins[0], first + end_bins[1] + 1):
                if not is_reached[place]:
                    reach[place, 0] = owner
                reach[place, 1], is_reached[place] = owner, 1


@step
def _clear(records: Array) -> None:
    for place in range(len(records)):
        records[place, COUNT], records[place, LOW], records[place, HIGH] = (
            0,
            HIGHEST_KEY,
            LOWEST_KEY,
        )


@step
def _add_keys(records: Array, places: Array, keys: Array, ahead: tuple[int, int]) -> None:
    flat = records.reshape(-1)
    counts, lows, highs = flat[COUNT:], flat[LOW:], flat[HIGH:]
    for i in range(len(places)):
        prefetch(ahead[0] + i * ahead[1])
        key, at = keys[i], np.uint64(places[i]) * np.uint64(RECORD)
        counts[at] += 1
        lows[at] = min(lows[at], key)
        highs[at] = max(highs[at], key)
