"""Gather the counts of many batches in bounded memory.

An id column has as many cells as rows. Those go to disk in shards, and each is scored alone.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from typing import IO

from polars_gini import _cells
from polars_gini._cells import Cells
from polars_gini._counting.counts import Counts
from polars_gini._execution.passes import Pass, Result
from polars_gini._execution.temporary import Extent, append_frame, read_frame, temporary_file

MAX_CELLS = 1 << 19  # Multiway cells that stay in memory.
MAX_WAITING = 8  # Batches between merges.
SHARD_COUNT = 128
MAX_DEPTH = 3  # How often a shard is dealt again. One level's cells can never be parted.


class DiskShards:
    def __init__(self, file: IO[bytes], depth: int = 0) -> None:
        self._file = file
        self._depth = depth
        self._extents: list[list[Extent]] = [[] for _ in range(SHARD_COUNT)]
        self._sizes = [0] * SHARD_COUNT

    def write(self, cells: Cells) -> None:
        for number, shard in enumerate(_cells.deal(cells, SHARD_COUNT, self._depth)):
            self._sizes[number] += _cells.count(shard)
            self._extents[number] += [append_frame(self._file, frame) for frame in shard]

    def map(self, function: Callable[[Cells], Result]) -> list[Result]:
        results = []
        for number, size in enumerate(self._sizes):
            if size > 2 * MAX_CELLS and self._depth < MAX_DEPTH:
                with temporary_file() as file:
                    smaller = DiskShards(file, self._depth + 1)
                    for cells in self._read(number):
                        smaller.write(cells)
                    results += smaller.map(function)
            elif size:
                results.append(
                    function(_cells.merge(f for part in self._read(number) for f in part))
                )
        return results

    def _read(self, number: int) -> Iterator[Cells]:
        cells: Cells = []
        for extent in self._extents[number]:
            cells.append(read_frame(self._file, extent))
            if _cells.count(cells) > MAX_CELLS:
                yield _cells.merge(cells)
                cells = []
        yield cells


def gather(
    pass_: Pass[Counts], batches: Iterable[Counts], cleanup: ExitStack
) -> tuple[Counts, DiskShards | None]:
    """The merged counts, and the shards that hold their multiway cells if those are too many."""
    waiting: list[Counts] = []
    shards = None
    for counts in batches:
        if _is_merge_due(waiting):
            waiting = [pass_.merge(waiting)]
            if not shards and _cells.count(waiting[0].multiway_cells) > MAX_CELLS:
                shards = DiskShards(cleanup.enter_context(temporary_file()))
                waiting = [_put_away(waiting[0], shards)]
        # Once cells have failed to shrink, merging them before they are put away is wasted work.
        waiting.append(_put_away(counts, shards) if shards else counts)
    return pass_.merge(waiting), shards


def _put_away(counts: Counts, shards: DiskShards) -> Counts:
    shards.write(counts.multiway_cells)
    return counts.with_levels_pooled()


def _is_merge_due(waiting: list[Counts]) -> bool:
    if sum(_cells.count(counts.multiway_cells) for counts in waiting) > MAX_CELLS:
        return True
    # Kept cells may grow with the rows, so they are merged only as often as they double.
    kept = [_cells.count(counts.kept_cells) for counts in waiting]
    is_cheap = len(waiting) > 1 and (kept[0] < MAX_CELLS or sum(kept) > 2 * kept[0])
    return is_cheap and (len(waiting) >= MAX_WAITING or waiting[0].histogram is not None)
