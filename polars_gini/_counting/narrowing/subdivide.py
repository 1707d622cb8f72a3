"""Cut open ranges into finer ones, and count rows into them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from polars_gini._counting.kernels.jit import BLOCK, Array, kernel
from polars_gini._counting.kernels.sums import ROWS, Outcomes, add_rows, new_table
from polars_gini._counting.narrowing.ranges import Ranges, new_ends, widen_ends
from polars_gini._counting.tally import NarrowingUnfit

PICK_BUDGET = 1 << 22  # rows of open ranges that may be held, in all
ROWS_PER_SUM = 8  # bounding a part costs about as much as counting this many rows, for each class


class Picked(NamedTuple):
    """The rows of the open ranges."""

    owners: Array  # the open range of each
    keys: Array
    outcomes: Outcomes

    @classmethod
    def at(cls, rows: Array, owners: Array, keys: Array, outcomes: Outcomes) -> Picked:
        columns = (column.take(rows) if len(column) else column for column in _columns(outcomes))
        return cls._of(owners, keys, outcomes, *columns)

    @classmethod
    def combine(cls, parts: Sequence[Picked]) -> Picked:
        fields = zip(*((p.owners, p.keys, *_columns(p.outcomes)) for p in parts), strict=True)
        owners, keys, *columns = map(np.concatenate, fields)
        return cls._of(owners, keys, parts[0].outcomes, *columns)

    @classmethod
    def _of(cls, owners: Array, keys: Array, like: Outcomes, *columns: Array) -> Picked:
        classes, weights, values = columns
        groups = np.empty(0, np.uint32)  # an owner lies in one group
        return cls(
            owners,
            keys,
            like._replace(classes=classes, groups=groups, weights=weights, values=values),
        )

    def moved(self, owner_of: Array) -> Picked:
        """Only the rows whose owner has a successor, which is -1 for the others."""
        owners = owner_of.astype(np.int32).take(self.owners)
        rows = np.flatnonzero(owners >= 0)
        kept = owners.take(rows).astype(np.uint32)
        return Picked.at(rows, kept, self.keys.take(rows), self.outcomes)


def _columns(outcomes: Outcomes) -> tuple[Array, Array, Array]:
    return outcomes.classes, outcomes.weights, outcomes.values


class Table(NamedTuple):
    ends: Array
    sums: Array

    @classmethod
    def combine(cls, parts: Sequence[Table]) -> Table:
        ends, sums = parts[0].ends.copy(), parts[0].sums.copy()
        for part in parts[1:]:
            np.minimum(ends[:, 0], part.ends[:, 0], out=ends[:, 0])
            np.maximum(ends[:, 1], part.ends[:, 1], out=ends[:, 1])
            sums += part.sums
        return cls(ends, sums)


class Subdivision(NamedTuple):
    """Even parts of each open range. Its two ends always fall in different parts."""

    lows: Array
    shifts: Array  # a part is 2**shift keys wide
    firsts: Array  # each range's first place in the table, then the table's size

    @classmethod
    def of(cls, opened: Ranges, room: int) -> Subdivision:
        """About `room` parts at most, and two a range at least."""
        classes, rows = opened.sums.shape[1], opened.sums[:, :, ROWS].sum(axis=1)
        if len(rows) > 2 * room:
            raise NarrowingUnfit
        wanted = np.minimum(rows / (ROWS_PER_SUM * classes), 4 * np.sqrt(rows)) + 8
        wanted *= min(1, room / wanted.sum())
        lows, highs = opened.ends.T.copy()
        widths = (highs - lows).view(np.uint64)
        # Rounding a width to a float may add a bit, which would leave the ends in one part.
        bits = np.frexp(widths.astype(float))[1].astype(np.uint64)
        bits -= widths >> (bits - 1).clip(max=63) == 0
        shifts = np.maximum(bits.clip(max=64) - np.log2(wanted.clip(min=2)).astype(int), 0)
        shifts = shifts.astype(np.uint64)
        parts = (widths >> shifts).astype(np.int64) + 1
        return cls(lows, shifts, np.concatenate([[1], 1 + parts.cumsum()]))

    def new_table(self, outcomes: Outcomes) -> Table:
        places = int(self.firsts[-1]) - 1
        return Table(new_ends(places), new_table(places, outcomes))

    def add(self, table: Table, picked: Picked) -> None:
        """Count the rows, and make each one's place in the table its owner."""
        _add(self.lows, self.shifts, self.firsts, table.ends, table.sums, picked)


@kernel
def _add(
    lows: Array,
    shifts: Array,
    firsts: Array,
    ends: Array,
    sums: Array,
    picked: Picked,
) -> None:
    owners, keys, outcomes = picked
    scratch = np.empty(BLOCK, np.uint32)
    for first in range(0, len(keys), BLOCK):
        own, these = owners[first : first + BLOCK], keys[first:]
        places = scratch[: len(own)]
        for i in range(len(own)):
            part = (np.uint64(these[i]) - np.uint64(lows[own[i]])) >> shifts[own[i]]
            places[i] = own[i] = firsts[own[i]] + np.int64(part)
        widen_ends(ends, places, these, (0, 0))
        add_rows(sums, places, first, outcomes)
