"""Disjoint ranges of each feature's values, with the sums of the rows in each."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_gini._counting.kernels.buffers import HIGHEST, LOWEST, Ahead, prefetch
from polars_gini._counting.kernels.jit import Array, kernel, step
from polars_gini._counting.tally import NarrowingUnfit

# A range's place packs, from the top: feature, group, whether it holds the missing values, bin.
FEATURE_SHIFT, GROUP_SHIFT, MISSING_BIN = 43, 17, 1 << 16
BIN_MASK, GROUP_MASK = MISSING_BIN - 1, (1 << FEATURE_SHIFT - GROUP_SHIFT) - 1
FEWEST_BINS = 4
TABLE_BUDGET = 1 << 23  # numbers in the sums of one pass, unless its batch has more values


class Ranges(NamedTuple):
    places: Array  # in order
    ends: Array  # the lowest and the highest key in each
    sums: Array  # by range, class and channel

    def take(self, positions: Array) -> Ranges:
        return Ranges(*(array.take(positions, axis=0) for array in self))

    def joined(self, starts: Array) -> Ranges:
        """Join each range to the one before it, except where `starts` is true."""
        return Ranges(*_join(*self, np.arange(len(starts)), starts))


def chain(parts: Sequence[Ranges]) -> Ranges:
    return Ranges(*map(np.concatenate, zip(*parts, strict=True)))


def combine(parts: Sequence[Ranges]) -> Ranges:
    """Add up ranges with equal places."""
    places, ends, sums = chain(parts)
    order = np.argsort(places, kind="stable")  # merges sorted runs in about linear time
    starts = np.diff(places[order], prepend=-1) != 0
    return Ranges(*_join(places, ends, sums, order, starts))


@dataclass(frozen=True)
class Histogram:
    """What the first pass finds."""

    ranges: Ranges
    bins: int
    classes: pl.Series  # by code
    groups: pl.Series
    fingerprints: Array  # by feature

    def merge(self, others: Sequence[Histogram]) -> Histogram:
        parts = [self, *others]
        classes = pl.concat([part.classes for part in parts]).unique(maintain_order=True)
        groups = pl.concat([part.groups for part in parts]).unique(maintain_order=True)
        bins = min(part.bins for part in parts)
        width = len(classes) * self.ranges.sums.shape[2] + 3
        bins = bins_that_fit(bins, len(groups) * len(self.fingerprints) * width, TABLE_BUDGET)
        ranges = combine([part._recast(classes, groups, bins) for part in parts])
        fingerprints = np.sum([part.fingerprints for part in parts], axis=0)
        return Histogram(ranges, bins, classes, groups, fingerprints)

    def _recast(self, classes: pl.Series, groups: pl.Series, bins: int) -> Ranges:
        places, ends, sums = self.ranges
        if not self.groups.equals(groups):
            own = places >> GROUP_SHIFT & GROUP_MASK
            places = places + (codes_in(groups, self.groups)[own] - own << GROUP_SHIFT)
        if bins < self.bins:
            places = places & ~BIN_MASK | (places & BIN_MASK) // (self.bins // bins)
            places, ends, sums = combine([Ranges(places, ends, sums)])
        if not self.classes.equals(classes):
            wider = np.zeros((len(sums), len(classes), sums.shape[2]))
            wider[:, codes_in(classes, self.classes)] = sums[:, : len(self.classes)]
            sums = wider
        return Ranges(places, ends, sums)


def bins_that_fit(bins: int, numbers_per_bin: int, budget: int) -> int:
    while bins * numbers_per_bin > budget:
        bins //= 2
    if bins < FEWEST_BINS:
        raise NarrowingUnfit
    return bins


def codes_in(known: pl.Series, levels: pl.Series) -> Array:
    """Where each of `levels` stands in `known`; -1 if it does not."""
    if known.equals(levels):
        return np.arange(len(levels))
    both = pl.concat([known, levels]).to_frame("level").with_row_index()
    first = both.select(pl.col("index").first().over("level").cast(pl.Int64)).to_series().to_numpy()
    return np.where(first < len(known), first, -1)[len(known) :]


@kernel
def new_ends(places: int) -> Array:
    """Ends for a table from `new_table`: each is crossed until a key arrives."""
    ends = np.empty((places + 1, 2), np.int64)
    ends[:, 0], ends[:, 1] = HIGHEST, LOWEST
    return ends


@step
def widen_ends(ends: Array, places: Array, keys: Array, ahead: Ahead) -> None:
    flat = ends.reshape(-1)
    for i in range(len(places)):
        prefetch(ahead[0] + i * ahead[1])
        key, at = keys[i], np.uint64(places[i]) * np.uint64(2)
        # Soon rare, and a branch is cheaper than the stores.
        if key < flat[at]:
            flat[at] = key
        if key > flat[at + np.uint64(1)]:
            flat[at + np.uint64(1)] = key


@kernel
def _join(
    places: Array, ends: Array, sums: Array, order: Array, starts: Array
) -> tuple[Array, Array, Array]:
    count, classes, channels = starts.sum(), sums.shape[1], sums.shape[2]
    joined_places, joined_ends = np.empty(count, np.int64), new_ends(count - 1)
    joined_sums = np.zeros((count, classes, channels))
    at = -1
    for i in range(len(order)):
        source = order[i]
        at += starts[i]
        joined_places[at] = places[source]
        joined_ends[at, 0] = min(joined_ends[at, 0], ends[source, 0])
        joined_ends[at, 1] = max(joined_ends[at, 1], ends[source, 1])
        for column in range(classes):
            for channel in range(channels):
                joined_sums[at, column, channel] += sums[source, column, channel]
    return joined_places, joined_ends, joined_sums
