"""The first pass of the search: each column's sums by class, group and bin."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from polars_gini._counting import threads
from polars_gini._counting.batch import Batch
from polars_gini._counting.kernels import numbers
from polars_gini._counting.kernels.blocks import new_scratch
from polars_gini._counting.kernels.numbers import KeyTable
from polars_gini._counting.kernels.sums import row_outcomes
from polars_gini._counting.search import grid
from polars_gini._counting.search.grid import Grids
from polars_gini._scoring import arrays
from polars_gini._scoring.arrays import Array, Sums
from polars_gini._scoring.branches import Outcomes
from polars_gini._scoring.keys import HIGHEST_KEY, LOWEST_KEY


class BinSums(NamedTuple):
    """The lowest and highest key in each bin, and its sums, whose first axis is the class."""

    low: Array
    high: Array
    sums: Sums

    @property
    def nbytes(self) -> int:
        return sum(values.nbytes for values in (self.low, self.high, *self.sums.values()))

    def plus(self, other: BinSums) -> BinSums:
        sums = Sums({name: values + other.sums[name] for name, values in self.sums.items()})
        return BinSums(np.minimum(self.low, other.low), np.maximum(self.high, other.high), sums)


def new_key_table(places: int, addend_count: int) -> KeyTable:
    return KeyTable(np.empty((places, numbers.RECORD), np.int64), np.zeros((places, addend_count)))


def read_key_table(table: KeyTable, addends: Sequence[str]) -> BinSums:
    """A filled table whose places have been reshaped so that the class is their first axis."""
    count, low, high = np.moveaxis(table.records, -1, 0).copy()
    sums = Sums.of(
        count.copy(), dict(zip(addends, np.moveaxis(table.sums, -1, 0).copy(), strict=True))
    )
    return BinSums(low.min(axis=0, initial=HIGHEST_KEY), high.max(axis=0, initial=LOWEST_KEY), sums)


class Histogram(NamedTuple):
    """`BinSums` by group and bin. The last bin holds the missing values.

    A feature is left out once it turns out that it cannot be searched.
    """

    outcomes: Outcomes
    bins: int
    by_feature: dict[int, BinSums]

    @property
    def nbytes(self) -> int:
        return sum(sums.nbytes for sums in self.by_feature.values())

    def merged(self, others: Sequence[Histogram], outcomes: Outcomes) -> Histogram:
        """The sum, on all `outcomes`. As those grow, neighbouring bins are pooled to make room."""
        parts = [self, *others]
        shared = [n for n in self.by_feature if all(n in other.by_feature for other in others)]
        if not grid.can_search(outcomes, len(shared)):
            shared = []
        bins = min(part.bins for part in parts)
        while (
            bins > grid.MIN_BINS and len(shared) * outcomes.code_count * bins > 2 * grid.MAX_PLACES
        ):
            bins //= 2
        positions = [list(map(arrays.positions_in, outcomes, part.outcomes)) for part in parts]

        def add(number: int) -> BinSums:
            first, *rest = (
                _placed(_pooled(part.by_feature[number], bins), groups, classes, outcomes)
                for part, (groups, classes) in zip(parts, positions, strict=True)
            )
            for sums in rest:
                first = first.plus(sums)
            return first

        return Histogram(
            outcomes, bins, dict(zip(shared, threads.in_parallel(add, shared), strict=True))
        )


def count_histogram(batch: Batch, grids: Grids) -> Histogram:
    outcomes, bins = batch.outcomes(), grids.bins
    places = outcomes.code_count * (bins + 1)
    if not grid.can_search(outcomes, len(grids.by_feature)) or places > 4 * grid.MAX_PLACES:
        return Histogram(outcomes, bins, {})
    columns, addends = grid.columns_to_search(batch, list(grids.by_feature)), batch.codes().addends
    codes = row_outcomes(batch.outcome_codes(), outcomes.code_count, addends)

    def count(task: tuple[int, tuple[int, int]]) -> BinSums:
        number, rows = task
        table = new_key_table(places, len(addends))
        column, own_grid = columns[number], grids.by_feature[number]
        numbers.count_into_bins(column, *rows, own_grid, codes, new_scratch(), table)
        # Without the rows that do not count, and with the class ahead of the group.
        shape = len(outcomes.groups), len(outcomes.classes), bins + 1
        counted = (values[bins + 1 :].reshape(*shape, values.shape[1]) for values in table)
        return read_key_table(KeyTable(*(v.swapaxes(0, 1) for v in counted)), list(addends))

    tasks = list(product(columns, threads.row_ranges(batch.rows.height, len(columns) or 1, places)))
    by_feature: dict[int, BinSums] = {}
    for (number, _), sums in zip(tasks, threads.in_parallel(count, tasks), strict=True):
        by_feature[number] = by_feature[number].plus(sums) if number in by_feature else sums
    return Histogram(outcomes, bins, by_feature)


def _pooled(binned: BinSums, bins: int) -> BinSums:
    own_bins = binned.low.shape[-1] - 1
    if own_bins == bins:
        return binned
    firsts = np.arange(0, own_bins + 1, own_bins // bins)
    return BinSums(
        np.minimum.reduceat(binned.low, firsts, axis=-1),
        np.maximum.reduceat(binned.high, firsts, axis=-1),
        binned.sums.map(lambda values: np.add.reduceat(values, firsts, axis=-1)),
    )


def _placed(binned: BinSums, groups: Array, classes: Array, outcomes: Outcomes) -> BinSums:
    """The sums with their groups and classes at these positions among `outcomes`."""
    shape = len(outcomes.classes), len(outcomes.groups), binned.low.shape[-1]
    is_in_order = (np.diff(groups) > 0).all() and (np.diff(classes) > 0).all()
    if is_in_order and binned.sums.rows.shape == shape:
        return binned
    low, high = np.full(shape[1:], HIGHEST_KEY), np.full(shape[1:], LOWEST_KEY)
    low[groups], high[groups] = binned.low, binned.high
    sums = binned.sums.map(lambda values: np.zeros(shape, values.dtype))
    for name, values in binned.sums.items():
        sums[name][classes[:, None], groups] = values
    return BinSums(low, high, sums)
