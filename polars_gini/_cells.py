"""Cells: what counting makes and scoring reads.

A cell is a row with these keys:

    feature   the number of the feature
    group     the value of `by`; 0 without it
    level     the feature's value, null if missing
    class     the target's value; 0 for a numeric target

Its other columns are sums over the table's rows that share those keys: `rows`, and whatever
`Job.addends` names. So cells add up, and batches, files and workers merge exactly.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal

import polars as pl

KEYS = ("feature", "group", "level", "class")
STREAMING_ROWS = 100_000  # The streaming engine groups twice as fast, but takes longer to start.

Cells = list[pl.DataFrame]  # The frames differ in the dtype of `level`.


def concat_by_dtype(cells: Iterable[pl.DataFrame]) -> Cells:
    """One frame for each dtype of `level`."""
    by_dtype: dict[pl.DataType, Cells] = {}
    for frame in cells:
        if frame.height:
            by_dtype.setdefault(frame["level"].dtype, []).append(frame)
    return [pl.concat(frames) for frames in by_dtype.values()]


def merge(cells: Iterable[pl.DataFrame]) -> Cells:
    """Add up the cells that have equal keys."""
    return [
        frame.lazy().group_by(KEYS).sum().collect(engine=engine_for(frame.height))
        for frame in concat_by_dtype(cells)
    ]


def pool_levels(cells: Iterable[pl.DataFrame]) -> Cells:
    """The cells with one level for all present values, which leaves each class's totals."""
    is_present = pl.when(pl.col("level").is_not_null()).then(True)
    return merge(frame.with_columns(level=is_present) for frame in cells)


def deal(cells: Cells, shard_count: int, seed: int) -> list[Cells]:
    """Deal cells into shards so that a level's cells stay together. Each seed deals afresh."""
    shard = (pl.struct("feature", "group", "level").hash(seed) % shard_count).alias("shard")
    shards: list[Cells] = [[] for _ in range(shard_count)]
    for frame in concat_by_dtype(cells):
        dealt = frame.with_columns(shard).partition_by("shard", as_dict=True, include_key=False)
        for (number,), part in dealt.items():
            shards[number].append(part)
    return shards


def count(cells: Iterable[pl.DataFrame]) -> int:
    return sum(frame.height for frame in cells)


def engine_for(row_count: int) -> Literal["in-memory", "streaming"]:
    """The faster engine for a plan that reads so many rows from memory."""
    return "streaming" if row_count > STREAMING_ROWS else "in-memory"
