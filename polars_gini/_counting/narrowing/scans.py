"""The kernels that read a whole column for the search."""

from __future__ import annotations

import numpy as np

from polars_gini._counting.kernels.buffers import (
    LOWEST,
    Block,
    Buffers,
    list_flagged,
    new_block,
    prefetch,
    read_block,
)
from polars_gini._counting.kernels.hashing import HALF, mix
from polars_gini._counting.kernels.jit import BLOCK, Array, kernel, step
from polars_gini._counting.kernels.sums import Outcomes, add_rows, new_table, place_in_groups
from polars_gini._counting.narrowing import grid
from polars_gini._counting.narrowing.ranges import new_ends, widen_ends

EXACT, ROUGH = range(2)  # the parts of a fingerprint
ROUGH_UNIT, MOST_ROUGH_DRIFT = (
    1 << 20,
    64,
)  # rounding moves a row's rough part by at most the second


@kernel
def histogram(
    column: Buffers,
    own_grid: Array,
    bins: int,
    span: tuple[int, int],
    outcomes: Outcomes,
    salts: Array,
) -> tuple[Array, Array, Array]:
    """The ends and sums of each bin, the missing values' last, and the fingerprint."""
    size = (bins + 1) * outcomes.group_count
    ends, sums = new_ends(size), new_table(size, outcomes)
    block, scratch = new_block(), np.empty(BLOCK, np.uint32)
    keys, missing = block.keys, block.missing
    mark = np.zeros(2, np.uint64)
    for first in range(span[0], span[1], BLOCK):
        places = scratch[: min(BLOCK, span[1] - first)]
        ahead = read_block(column, first, len(places), block)
        _add_to_fingerprint(mark, block, own_grid, salts[first : first + len(places)])
        grid.find_bins(own_grid, bins, keys, places)
        for i in range(len(places)):
            places[i] = bins if missing[i] else places[i]
            keys[i] = 0 if missing[i] else keys[i]
        place_in_groups(places, first, outcomes)
        widen_ends(ends, places, keys, ahead)
        add_rows(sums, places, first, outcomes)
    return ends, sums, mark


@kernel
def pick_rows(
    column: Buffers,
    own_grid: Array,
    bins: int,
    span: tuple[int, int],
    outcomes: Outcomes,
    salts: Array,
    opened: tuple[Array, Array, int],
    most: int,
) -> tuple[tuple[Array, Array, Array], Array]:
    """The open range, key and number of each row that lies in one, and the fingerprint."""
    owner_groups, ends, first_owner = opened
    end_bins = np.empty(2 * len(ends), np.uint32)
    grid.find_bins(own_grid, bins, ends.reshape(-1), end_bins)
    # For each place, the run of open ranges that reach into its bin.
    size = 1 + bins * outcomes.group_count
    reach, is_reached = np.empty((size, 2), np.int64), np.zeros(size, np.uint8)
    for owner in range(len(ends)):
        for bin_ in range(end_bins[2 * owner], end_bins[2 * owner + 1] + 1):
            place = 1 + bin_ * outcomes.group_count + owner_groups[owner]
            reach[place, 0] = reach[place, 0] if is_reached[place] else owner
            reach[place, 1], is_reached[place] = owner, 1

    owners, picked, rows = (
        np.empty(most, np.uint32),
        np.empty(most, np.int64),
        np.empty(most, np.int64),
    )
    block, scratch = new_block(), np.empty(BLOCK, np.uint32)
    keys, missing, flags, listed, count = block.keys, block.missing, block.flags, block.listed, 0
    mark = np.zeros(2, np.uint64)
    for first in range(span[0], span[1], BLOCK):
        places = scratch[: min(BLOCK, span[1] - first)]
        ahead = read_block(column, first, len(places), block)
        _add_to_fingerprint(mark, block, own_grid, salts[first : first + len(places)])
        grid.find_bins(own_grid, bins, keys, places)
        place_in_groups(places, first, outcomes)
        for i in range(len(places)):
            places[i] = 0 if missing[i] else places[i]
        for i in range(len(places)):
            prefetch(ahead[0] + i * ahead[1])
            flags[i] = is_reached[places[i]]
        for hit in range(list_flagged(block, len(places))):
            i = listed[hit]
            key, owner, last = keys[i], reach[places[i], 0], reach[places[i], 1]
            while owner < last:
                middle = (owner + last) // 2
                owner, last = (middle + 1, last) if ends[middle, 1] < key else (owner, middle)
            # More than `most` means that the source has changed, which its fingerprint reports.
            if ends[owner, 0] <= key <= ends[owner, 1] and count < most:
                owners[count], picked[count], rows[count] = first_owner + owner, key, first + i
                count += 1
    return (owners[:count], picked[:count], rows[:count]), mark


@kernel
def salts(outcomes: Outcomes, of_classes: Array, of_groups: Array) -> Array:
    own = np.empty(len(outcomes.classes), np.uint32)
    for i, code in enumerate(outcomes.classes):
        own[i] = of_classes[code]
    for i, code in enumerate(outcomes.groups):
        own[i] ^= of_groups[code]
    return own


@step
def _add_to_fingerprint(marks: Array, block: Block, own_grid: Array, salts: Array) -> None:
    """Two sums over the rows: one that any change upsets, and one that rounding barely moves."""
    keys, missing, exact, rough = block.keys, block.missing, np.uint64(0), np.uint64(0)
    is_float, median, scale = (
        own_grid[grid.IS_FLOAT] > 0,
        own_grid[grid.MEDIAN],
        ROUGH_UNIT / own_grid[grid.KNEE],
    )
    for i in range(len(salts)):
        mixed = mix(mix(0, LOWEST if missing[i] else keys[i]), salts[i])
        exact += mixed ^ (mixed >> HALF)
        distance = 0.0 if missing[i] else abs(grid.number(keys[i], is_float) - median) * scale
        steps = np.int64(distance if distance < 1e3 * ROUGH_UNIT else 1e3 * ROUGH_UNIT) + ROUGH_UNIT
        rough += np.uint64(steps * (1 + salts[i] % MOST_ROUGH_DRIFT))
    marks[EXACT] += exact
    marks[ROUGH] += rough
