"""What one batch adds to the search: a histogram at first, then the rows of the open ranges."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import polars as pl

from polars_gini._counting.kernels.batch import Batch
from polars_gini._counting.kernels.buffers import (
    Buffers,
)
from polars_gini._counting.kernels.jit import BLOCK, Array, in_parallel, row_ranges
from polars_gini._counting.kernels.scans import recode
from polars_gini._counting.kernels.sums import (
    ROWS,
    Outcomes,
)
from polars_gini._counting.narrowing import grid, ranges, scans
from polars_gini._counting.narrowing.ranges import (
    FEATURE_SHIFT,
    GROUP_MASK,
    GROUP_SHIFT,
    MISSING_BIN,
    TABLE_BUDGET,
    Histogram,
    Ranges,
)
from polars_gini._counting.narrowing.subdivide import PICK_BUDGET, Picked, Subdivision, Table
from polars_gini._counting.tally import NarrowingUnfit, source_changed
from polars_gini._job import Feature

Task = tuple[int, int, int]  # a feature, and a range of rows
Part = TypeVar("Part")

MOST_BINS = 1 << 13  # with more, a column's table falls out of the fast caches


@dataclass(frozen=True)
class FirstPass:
    features: Sequence[Feature]
    grids: Array
    bins: int
    is_whole: bool  # one batch holds every row, so no pass can differ from another

    @classmethod
    def fit(cls, batch: Batch, features: Sequence[Feature], *, is_whole: bool) -> FirstPass:
        height = batch.rows.height
        # Chance moves a cut's counts by about √rows, and a bin's bound must be tighter than that.
        wanted = 4 * np.sqrt(height / batch.outcomes.group_count) if is_whole else MOST_BINS
        bins = 1 << int(np.log2(np.clip(wanted, ranges.FEWEST_BINS, MOST_BINS)))
        grids = grid.fit([_keys_of(batch, feature) for feature in features], height)
        return cls(features, grids, bins, is_whole)

    def count(self, batch: Batch) -> Histogram:
        height, outcomes = batch.rows.height, batch.outcomes
        values, groups = height * len(self.features), outcomes.group_count
        per_bin = len(self.features) * groups * (outcomes.class_count * outcomes.channels + 3)
        bins = ranges.bins_that_fit(self.bins, per_bin, min(max(TABLE_BUDGET, values), 1 << 30))

        # A table is laid out bin by bin, and ranges group by group.
        group, bin_ = np.divmod(np.arange(groups * (bins + 1)), bins + 1)
        order = 1 + bin_ * groups + group
        places = group << GROUP_SHIFT | np.where(bin_ == bins, MISSING_BIN, bin_)

        salts = self.salts(batch)

        def count_part(task: Task) -> tuple[Ranges, Array]:
            index, start, stop = task
            column = _keys_of(batch, self.features[index])
            ends, sums, mark = scans.histogram(
                column, self.grids[index], bins, (start, stop), outcomes, salts
            )
            filled = np.flatnonzero((ends[:, 0] <= ends[:, 1]).take(order))
            at, own = order.take(filled), places.take(filled) | index << FEATURE_SHIFT
            return Ranges(own, ends.take(at, 0), sums.take(at, 0)), mark

        parts, marks = self.over_columns(count_part, range(len(self.features)), 0, height)
        joined = ranges.combine(parts) if len(parts) > len(self.features) else ranges.chain(parts)
        return Histogram(joined, bins, batch.classes, batch.groups, marks)

    def over_columns(
        self,
        work: Callable[[Task], tuple[Part, Array]],
        indices: Sequence[int],
        start: int,
        stop: int,
    ) -> tuple[list[Part], Array]:
        """Run `work` on some rows of some features. Gives its results and the fingerprints."""
        spans = row_ranges(stop - start, len(indices))
        tasks = [(index, start + low, start + high) for index in indices for low, high in spans]
        parts, own_marks = zip(
            *in_parallel(work, tasks, (stop - start) * len(indices)), strict=True
        )
        marks = np.zeros((len(self.features), 2), np.uint64)
        np.add.at(marks, [index for index, _, _ in tasks], np.array(own_marks, np.uint64))
        return list(parts), marks

    def salts(self, batch: Batch) -> Array:
        """A hash of each row's class and group, the same in every batch, for the fingerprints.

        A feature's fingerprint is a sum over its rows that shows whether a later pass had the same.
        """
        if self.is_whole:
            return np.empty(0, np.uint32)
        classes, groups = batch.classes.hash(1).to_numpy(), batch.groups.hash(2).to_numpy()
        return scans.salts(
            batch.outcomes, np.insert(classes, 0, 0).astype(np.uint32), groups.astype(np.uint32)
        )


@dataclass(frozen=True)
class Found:
    """What a later pass finds in the open ranges: their rows, or their subdivisions' sums."""

    content: Picked | Table
    fingerprints: Array

    def merge(self, others: Sequence[Found]) -> Found:
        parts = [self, *others]
        content = type(self.content).combine([part.content for part in parts])  # type: ignore[misc]
        return Found(content, np.sum([part.fingerprints for part in parts], axis=0))


@dataclass(frozen=True)
class LaterPass:
    first: FirstPass
    classes: pl.Series
    groups: pl.Series
    opened: Ranges
    subdivision: Subdivision | None  # without one, the rows themselves are few enough to keep

    @property
    def indices(self) -> list[int]:
        """The features that have an open range."""
        return np.unique(self.opened.places >> FEATURE_SHIFT).tolist()  # type: ignore[no-any-return]

    def count(self, batch: Batch) -> Found:
        salts, height = self.first.salts(batch), batch.rows.height
        outcomes = self._in_shared_codes(batch)
        if self.subdivision is None:
            return Found(*self._pick(batch, outcomes, salts, 0, height))
        table, marks = (
            self.subdivision.new_table(outcomes),
            np.zeros((len(self.first.features), 2), np.uint64),
        )
        step = max(PICK_BUDGET // len(self.indices), BLOCK)
        for start in range(0, height, step):
            picked, own_marks = self._pick(batch, outcomes, salts, start, min(start + step, height))
            self.subdivision.add(table, picked)
            marks += own_marks
        return Found(table, marks)

    def _in_shared_codes(self, batch: Batch) -> Outcomes:
        if self.classes.equals(batch.classes) and self.groups.equals(batch.groups):
            return batch.outcomes
        class_codes = ranges.codes_in(self.classes, batch.classes)
        group_codes = ranges.codes_in(self.groups, batch.groups)
        if (class_codes < 0).any() or (group_codes < 0).any():
            raise source_changed()
        classes = batch.outcomes.classes.astype(np.uint8 if len(self.classes) < 255 else np.uint32)
        recode(classes, np.concatenate([[0], class_codes + 1]).astype(np.uint32))
        recode(batch.outcomes.groups, group_codes.astype(np.uint32))
        counts = {"class_count": len(self.classes), "group_count": len(self.groups)}
        return batch.outcomes._replace(classes=classes, **counts)  # type: ignore[arg-type]

    def _pick(
        self, batch: Batch, outcomes: Outcomes, salts: Array, start: int, stop: int
    ) -> tuple[Picked, Array]:
        places, ends, sums = self.opened
        owner_groups, owner_features = places >> GROUP_SHIFT & GROUP_MASK, places >> FEATURE_SHIFT
        before = np.concatenate([[0], sums[:, :, ROWS].sum(axis=1).astype(np.int64).cumsum()])
        firsts = np.searchsorted(owner_features, np.arange(len(self.first.features) + 1)).tolist()
        bins = self.first.bins
        while bins > 1 and bins * outcomes.group_count > max(stop - start, MOST_BINS):
            bins //= 2

        def pick_part(task: Task) -> tuple[tuple[Array, Array, Array], Array]:
            index, low, high = task
            first, beyond = firsts[index : index + 2]
            return scans.pick_rows(
                _keys_of(batch, self.first.features[index]),
                self.first.grids[index],
                bins,
                (low, high),
                outcomes,
                salts,
                (owner_groups[first:beyond], ends[first:beyond], first),
                min(before[beyond] - before[first], high - low),
            )

        parts, marks = self.first.over_columns(pick_part, self.indices, start, stop)
        owners, keys, rows = map(np.concatenate, zip(*parts, strict=True))
        return Picked.at(rows, owners, keys, outcomes), marks


def _keys_of(batch: Batch, feature: Feature) -> Buffers:
    try:
        return batch.readable(feature.columns[0]).buffers
    except OverflowError:
        raise NarrowingUnfit(feature) from None
