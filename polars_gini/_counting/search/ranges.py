"""One feature's search: its ranges of values, and which of them are still open."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from polars_gini._counting.kernels.numbers import OpenRanges, Parts
from polars_gini._counting.search import bounds
from polars_gini._counting.search.histogram import BinSums
from polars_gini._request.features import Feature
from polars_gini._request.options import Options
from polars_gini._scoring import arrays, cuts
from polars_gini._scoring.arrays import Array, Sums
from polars_gini._scoring.ordered import MAX_LISTED_VALUES

MAX_PARTS = 1 << 17  # For one feature in one round, times its classes.


class Ranges(NamedTuple):
    """Ranges that hold rows, sorted by group and key. A group's missing values are its last."""

    group: Array
    low: Array
    high: Array
    is_missing: Array
    sums: Sums  # By class and range.


@dataclass(frozen=True)
class Search:
    feature: Feature
    options: Options
    ranges: Ranges
    open: Array  # The positions of the ranges that have to be looked into.
    has_many_values: Array  # By group: whether it is known to have more than `MAX_LISTED_VALUES`.

    @property
    def open_rows(self) -> Array:
        return np.asarray(self.ranges.sums.rows.take(self.open, axis=1).sum(axis=0))

    def wanted(self) -> OpenRanges:
        group, low, high, _, _ = self.ranges
        return OpenRanges(group.take(self.open), low.take(self.open), high.take(self.open))

    def parts(self) -> tuple[Parts, int]:
        """Cut each open range into about √rows parts of equal width. Also gives their number."""
        _, low, high = self.wanted()
        room = max(MAX_PARTS // (len(low) * len(self.ranges.sums.rows)), 2)
        part_bits = np.log2(np.sqrt(self.open_rows).clip(2, room)).astype(np.int64)
        width = high.view(np.uint64) - low.view(np.uint64)
        width_bits = np.frexp(width.astype(float))[1]
        shift = (width_bits - part_bits).clip(0, 63).astype(np.uint64)
        counts = (width >> shift).astype(np.int64) + 1
        return Parts(counts.cumsum() - counts, low, shift), int(counts.sum())

    def with_parts(self, parts: Parts, counted: BinSums) -> tuple[Search, Array]:
        """The search with parts in place of its open ranges.

        It also gives each part's position among the ranges that are open now, or -1.
        """
        part_count, old = len(counted.low), self.ranges
        owner = np.repeat(self.open, np.diff(parts.first, append=part_count))
        filled = np.flatnonzero(counted.low <= counted.high)
        closed = np.delete(np.arange(len(old.low)), self.open)
        new = Ranges(
            old.group.take(owner),
            counted.low,
            counted.high,
            np.zeros(part_count, bool),
            counted.sums,
        )

        # Among the old ranges followed by the parts: those that stay, in the order of their keys.
        staying = np.concatenate([closed, len(old.low) + filled])
        staying = staying[np.argsort(np.concatenate([closed, owner[filled]]), kind="stable")]
        ranges = arrays.take(arrays.concat([old, new]), staying)
        search, opened = _reviewed(replace(self, ranges=ranges), is_new=staying >= len(old.low))
        position = np.full(len(old.low) + part_count, -1, np.int32)
        position[staying[opened]] = np.arange(len(opened))
        return search, position[len(old.low) :]


def start_search(feature: Feature, binned: BinSums, options: Options) -> Search:
    class_count, group_count, bin_count = binned.sums.rows.shape
    filled = np.flatnonzero(binned.low <= binned.high)
    group, bin_ = np.divmod(filled, bin_count)
    sums = binned.sums.map(lambda values: values.reshape(class_count, -1)).take(filled)
    ranges = Ranges(
        group, binned.low.take(filled), binned.high.take(filled), bin_ == bin_count - 1, sums
    )
    search = Search(feature, options, ranges, filled[:0], np.zeros(group_count, bool))
    return _reviewed(search, is_new=np.ones(len(filled), bool))[0]


def _reviewed(search: Search, is_new: Array) -> tuple[Search, Array]:
    """Mark the open ranges and join the others. Also gives the open ones' positions before that."""
    ranges, options, group_count = search.ranges, search.options, len(search.has_many_values)
    is_open, keeps_edge = np.zeros((2, len(ranges.low)), bool)
    lengths = np.bincount(ranges.group, minlength=group_count)
    for _, positions, is_padding in arrays.padded_runs(lengths, len(ranges.sums.rows)):
        sums, is_real = ranges.sums.take(positions), ~is_padding
        if is_padding.any():
            sums = sums.map(lambda values: values * is_real)  # noqa: B023
        steps = cuts.as_steps(sums, ranges.is_missing.take(positions) | is_padding, options)
        if search.feature.split == "bins":
            verdict = bounds.judge_bins(steps, options.bins)
        else:
            verdict = bounds.judge_thresholds(steps, options.criterion)
        real = positions[is_real]
        is_open[real], keeps_edge[real] = (values[is_real] for values in verdict)

    is_wide = (ranges.low < ranges.high) & ~ranges.is_missing
    is_last = np.append((np.diff(ranges.group) != 0) | ranges.is_missing[1:], True)
    has_many = search.has_many_values
    if search.feature.split == "threshold":
        # `PossibleCuts` needs the rows of each value if there are few, and else of the outer two.
        known = arrays.add_up(ranges.group, (1 + is_wide) * ~ranges.is_missing, group_count)
        has_many = has_many | (known > MAX_LISTED_VALUES)
        is_needed = is_last | np.roll(is_last, 1) | ~has_many.take(ranges.group)
        is_open |= is_needed
        keeps_edge |= is_needed | np.roll(is_needed, -1)
    is_open &= is_wide & is_new  # Joining loosens a bound, but what was ruled out stays so.

    starts = np.roll(keeps_edge | is_last | is_open, 1) | is_open
    firsts = np.flatnonzero(starts)
    joined = Ranges(
        ranges.group.take(firsts),
        ranges.low.take(firsts),
        ranges.high.take(np.append(firsts[1:], len(starts)) - 1),
        ranges.is_missing.take(firsts),
        ranges.sums.map(lambda values: np.add.reduceat(values, firsts, axis=1)),
    )
    still_open = np.flatnonzero(is_open.take(firsts))
    reviewed = replace(search, ranges=joined, open=still_open, has_many_values=has_many)
    return reviewed, firsts.take(still_open)
