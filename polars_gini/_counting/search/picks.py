"""A later pass of the search: pick the rows of the open ranges, or count them into parts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from polars_gini._counting import threads
from polars_gini._counting.batch import Batch
from polars_gini._counting.kernels import numbers
from polars_gini._counting.kernels.blocks import new_scratch
from polars_gini._counting.kernels.numbers import Grid, OpenRanges, Parts, Picks
from polars_gini._counting.kernels.sums import row_outcomes
from polars_gini._counting.search import grid
from polars_gini._counting.search.histogram import BinSums, new_key_table, read_key_table
from polars_gini._scoring import arrays
from polars_gini._scoring.arrays import Array, Sums
from polars_gini._scoring.branches import Outcomes


class Picked(NamedTuple):
    """Rows that lie in one feature's open ranges."""

    owner: Array  # The range's position among the open ones.
    key: Array
    label: Array
    addends: Sums


class Wanted(NamedTuple):
    """What a pass is to find out about one feature."""

    grid: Grid
    ranges: OpenRanges
    row_count: int
    parts: tuple[Parts, int] | None  # With their number. None asks for the rows themselves.


@dataclass(frozen=True)
class Found:
    """By feature."""

    rows: dict[int, list[Picked]]
    parts: dict[int, BinSums]

    def __sizeof__(self) -> int:
        """Dask spills and places results by their size."""
        picked = [part for parts in self.rows.values() for part in parts]
        held = [values for part in picked for values in (*part[:3], *part.addends.values())]
        return sum(values.nbytes for values in held) + sum(s.nbytes for s in self.parts.values())


def merge_found(results: Sequence[Found]) -> Found:
    total = Found({}, {})
    for result in results:
        for number, picked in result.rows.items():
            total.rows.setdefault(number, []).extend(picked)
        for number, sums in result.parts.items():
            total.parts[number] = total.parts[number].plus(sums) if number in total.parts else sums
    return total


def find(wanted: dict[int, Wanted], outcomes: Outcomes, bins: int, batch: Batch) -> Found:
    """What a batch holds of the wanted ranges, whose groups and classes are those of `outcomes`."""
    own, (_, _, class_code, addends) = batch.outcomes(), batch.codes()
    if not grid.can_search(own, 1):  # The source has changed, which its checksum reports.
        return Found({}, {})
    codes = row_outcomes(batch.outcome_codes(), own.code_count, Sums())
    own_group = arrays.positions_in(own.groups, outcomes.groups)
    label_of = np.append(0, arrays.positions_in(outcomes.classes, own.classes).clip(0))
    label_of, places = label_of.astype(np.uint8), own.code_count * (bins + 1)
    columns = grid.columns_to_search(batch, list(wanted))

    def find_in(task: tuple[int, tuple[int, int]]) -> Found:
        number, (start, stop) = task
        own_grid, ranges, row_count, parts = wanted[number]
        ranges = ranges._replace(group=own_group.take(ranges.group))
        present = np.flatnonzero(ranges.group >= 0).astype(np.int32)
        room = min(row_count, stop - start)
        picks = Picks(np.empty(room, np.int32), np.empty(room, np.int64), np.empty(room, np.int64))
        index = np.empty((places, 2), np.int32), np.zeros(places, np.uint8)
        count = numbers.pick_rows(
            columns[number], start, stop, own_grid, codes, len(own.classes),
            arrays.take(ranges, present), *index, new_scratch(), picks,
        )  # fmt: skip

        owner, key, row = (values[:count] for values in picks)
        owner = owner.copy() if len(present) == len(ranges.low) else present.take(owner)
        picked = Picked(owner, key.copy(), label_of.take(class_code.take(row)), addends.take(row))
        if parts is None:
            return Found({number: [picked]}, {})
        return Found({}, {number: count_parts(picked, *parts, len(outcomes.classes))[0]})

    ranges = threads.row_ranges(batch.rows.height, len(columns) or 1, places // 8)
    return merge_found(threads.in_parallel(find_in, list(product(columns, ranges))))


def count_parts(
    picked: Picked, parts: Parts, part_count: int, class_count: int
) -> tuple[BinSums, Array]:
    """The sums of each part, and each row's part."""
    table = new_key_table(class_count * part_count, len(picked.addends))
    classes, part = (
        row_outcomes(picked.label, class_count, picked.addends),
        np.empty_like(picked.owner),
    )
    numbers.count_into_parts(picked.owner, picked.key, parts, classes, new_scratch(), table, part)
    by_class = (values.reshape(class_count, part_count, values.shape[1]) for values in table)
    return read_key_table(numbers.KeyTable(*by_class), list(picked.addends)), part
