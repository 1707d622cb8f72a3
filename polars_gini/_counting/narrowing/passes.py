"""What one batch adds to the search: a histogram at first, then the rows of the open ranges."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from polars_gini._counting.kernels.batch import Batch
from polars_gini._counting.kernels.buffers import (
    LOWEST,
    Buffers,
    list_flagged,
    new_block,
    prefetch,
    read_block,
)
from polars_gini._counting.kernels.hashing import mix, recode
from polars_gini._counting.kernels.jit import BLOCK, Array, in_parallel, kernel, row_ranges
from polars_gini._counting.kernels.sums import (
    ROWS,
    Outcomes,
    add_rows,
    new_table,
    place_in_groups,
)
from polars_gini._counting.narrowing import grid, ranges
from polars_gini._counting.narrowing.ranges import (
    FEATURE_SHIFT,
    GROUP_MASK,
    GROUP_SHIFT,
    MISSING_BIN,
    TABLE_BUDGET,
    Histogram,
    Ranges,
    new_ends,
    widen_ends,
)
from polars_gini._counting.narrowing.subdivide import PICK_BUDGET, Picked, Subdivision, Table
from polars_gini._counting.tally import NarrowingUnfit, source_changed
from polars_gini._job import Feature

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

        def count_part(task: tuple[int, int, int]) -> Ranges:
            index, start, stop = task
            column = _keys_of(batch, self.features[index])
            ends, sums = _histogram(column, self.grids[index], bins, start, stop, outcomes)
            filled = np.flatnonzero((ends[:, 0] <= ends[:, 1]).take(order))
            at = order.take(filled)
            return Ranges(
                places.take(filled) | index << FEATURE_SHIFT, ends.take(at, 0), sums.take(at, 0)
            )

        spans = row_ranges(height, len(self.features))
        tasks = [(index, *span) for index in range(len(self.features)) for span in spans]
        parts = in_parallel(count_part, tasks, values)
        joined = ranges.combine(parts) if len(spans) > 1 else ranges.chain(parts)
        marks = self.fingerprints(batch, range(len(self.features)))
        return Histogram(joined, bins, batch.classes, batch.groups, marks)

    def fingerprints(self, batch: Batch, indices: Sequence[int]) -> Array:
        """A sum over the rows that shows whether a later pass was given the same ones."""
        marks = np.zeros(len(self.features), np.int64)
        if not self.is_whole:
            classes, groups = (
                s.hash().to_numpy().view(np.int64) for s in (batch.classes, batch.groups)
            )
            salts = (
                np.concatenate([[0], classes]),
                groups * 3,
            )  # so a class and a group cannot cancel
            marks[list(indices)] = in_parallel(
                lambda i: _fingerprint(_keys_of(batch, self.features[i]), batch.outcomes, *salts),
                indices,
                batch.rows.height * len(indices),
            )
        return marks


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
        marks = self.first.fingerprints(batch, self.indices)
        outcomes, height = self._in_shared_codes(batch), batch.rows.height
        if self.subdivision is None:
            return Found(self._pick(batch, outcomes, 0, height), marks)
        table = self.subdivision.new_table(outcomes)
        step = max(PICK_BUDGET // len(self.indices), BLOCK)
        for start in range(0, height, step):
            picked = self._pick(batch, outcomes, start, min(start + step, height))
            self.subdivision.add(table, picked)
        return Found(table, marks)

    def _in_shared_codes(self, batch: Batch) -> Outcomes:
        if self.first.is_whole:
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

    def _pick(self, batch: Batch, outcomes: Outcomes, start: int, stop: int) -> Picked:
        places, ends, sums = self.opened
        owner_groups, owner_features = places >> GROUP_SHIFT & GROUP_MASK, places >> FEATURE_SHIFT
        before = np.concatenate([[0], sums[:, :, ROWS].sum(axis=1).astype(np.int64).cumsum()])
        firsts = np.searchsorted(owner_features, np.arange(len(self.first.features) + 1)).tolist()
        bins = self.first.bins
        while bins > 1 and bins * outcomes.group_count > max(stop - start, MOST_BINS):
            bins //= 2

        def pick_part(task: tuple[int, int, int]) -> tuple[Array, Array, Array]:
            index, low, high = task
            first, beyond = firsts[index : index + 2]
            return _pick_rows(
                _keys_of(batch, self.first.features[index]),
                self.first.grids[index],
                bins,
                (start + low, start + high),
                outcomes,
                (owner_groups[first:beyond], ends[first:beyond], first),
                min(before[beyond] - before[first], high - low),
            )

        indices = self.indices
        spans = row_ranges(stop - start, len(indices))
        tasks = [(index, *span) for index in indices for span in spans]
        parts = in_parallel(pick_part, tasks, (stop - start) * len(indices))
        owners, keys, rows = map(np.concatenate, zip(*parts, strict=True))
        return Picked.at(rows, owners, keys, outcomes)


def _keys_of(batch: Batch, feature: Feature) -> Buffers:
    try:
        return batch.readable(feature.columns[0]).buffers
    except OverflowError:
        raise NarrowingUnfit(feature) from None


@kernel
def _histogram(
    column: Buffers, own_grid: Array, bins: int, start: int, stop: int, outcomes: Outcomes
) -> tuple[Array, Array]:
    size = (bins + 1) * outcomes.group_count
    ends, sums = new_ends(size), new_table(size, outcomes)
    block, scratch = new_block(), np.empty(BLOCK, np.uint32)
    keys, missing = block.keys, block.missing
    for first in range(start, stop, BLOCK):
        places = scratch[: min(BLOCK, stop - first)]
        ahead = read_block(column, first, len(places), block)
        grid.find_bins(own_grid, bins, keys, places)
        for i in range(len(places)):
            places[i] = bins if missing[i] else places[i]
            keys[i] = 0 if missing[i] else keys[i]
        place_in_groups(places, first, outcomes)
        widen_ends(ends, places, keys, ahead)
        add_rows(sums, places, first, outcomes)
    return ends, sums


@kernel
def _pick_rows(
    column: Buffers,
    own_grid: Array,
    bins: int,
    span: tuple[int, int],
    outcomes: Outcomes,
    opened: tuple[Array, Array, int],
    most: int,
) -> tuple[Array, Array, Array]:
    """The open range, key and number of each row that lies in one."""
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
    for first in range(span[0], span[1], BLOCK):
        places = scratch[: min(BLOCK, span[1] - first)]
        ahead = read_block(column, first, len(places), block)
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
    return owners[:count], picked[:count], rows[:count]


@kernel
def _fingerprint(
    column: Buffers, outcomes: Outcomes, class_salts: Array, group_salts: Array
) -> int:
    block, total = new_block(), np.uint64(0)
    keys, missing = block.keys, block.missing
    for first in range(0, len(outcomes.classes), BLOCK):
        classes, groups = outcomes.classes[first : first + BLOCK], outcomes.groups[first:]
        read_block(column, first, len(classes), block)
        for i in range(len(classes)):
            keys[i] = (LOWEST if missing[i] else keys[i]) ^ class_salts[classes[i]]
        for i in range(len(classes) if len(groups) else 0):
            keys[i] ^= group_salts[groups[i]]
        for i in range(len(classes)):
            total += mix(mix(0, keys[i]), 0)
    return int(np.int64(total))
