"""Gather the tallies of many batches in bounded memory."""

from __future__ import annotations

import io
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import IO

import polars as pl

from polars_gini import _cells
from polars_gini._cells import Cells
from polars_gini._counting.tally import Tally, merge

MOST_CELLS = 1 << 20  # loose cells held in memory; more are spilled
MOST_WAITING = 8  # tallies between merges
SHARDS = 128

Summarise = Callable[[Cells], Cells]


def pile_up(tallies: Iterable[Tally], summarise: Summarise | None, depth: int = 0) -> Tally:
    """Merge tallies, and give the loose cells as their summaries.

    An id column has as many cells as rows. Those go to disk in shards, each summarised alone.
    Without `summarise` they stay cells, and in memory.
    """
    waiting: list[Tally] = []
    spill: _Spill | None = None
    with ExitStack() as cleanup:
        for tally in tallies:
            if _is_due(waiting):
                # Once cells have failed to shrink, merging them before a spill is wasted work.
                waiting = waiting if spill else [merge(waiting)]
                loose = [frame for held in waiting for frame in held.loose]
                if summarise and (spill or _cells.size(loose) > MOST_CELLS // 2):
                    # The file has no name, so not even a killed process leaves it behind.
                    spill = spill or _Spill(cleanup.enter_context(tempfile.TemporaryFile()), depth)
                    spill.write(loose)
                    waiting = [merge([replace(held, loose=[]) for held in waiting])]
                del loose
            waiting.append(tally)
        total = merge(waiting)
        if spill is None:
            return replace(total, loose=summarise(total.loose)) if summarise else total
        spill.write(total.loose)
        total, waiting = replace(total, loose=[]), []
        for shard in range(SHARDS):
            total.loose.extend(pile_up(spill.read(shard), summarise, depth + 1).loose)
        return total


def _is_due(waiting: list[Tally]) -> bool:
    if sum(_cells.size(tally.loose) for tally in waiting) > MOST_CELLS // 2:
        return True
    # Bound cells may grow with the rows, so merge them only as often as they double.
    bound = [_cells.size(tally.bound) for tally in waiting]
    return len(waiting) >= MOST_WAITING and (bound[0] < MOST_CELLS or sum(bound) > 2 * bound[0])


class _Spill:
    def __init__(self, file: IO[bytes], depth: int) -> None:
        self._file = file
        self._depth = depth
        self._extents: list[list[tuple[int, int]]] = [[] for _ in range(SHARDS)]

    def write(self, cells: Cells) -> None:
        shards = Tally(_cells.stack(cells)).shard(SHARDS, self._depth)
        for extents, shard in zip(self._extents, shards, strict=True):
            for frame in shard.loose:
                content = frame.write_ipc_stream(None).getbuffer()
                extents.append((self._file.tell(), self._file.write(content)))

    def read(self, shard: int) -> Iterator[Tally]:
        cells: Cells = []
        for start, length in self._extents[shard]:
            self._file.seek(start)
            cells.append(pl.read_ipc_stream(io.BytesIO(self._file.read(length))))
            if _cells.size(cells) > MOST_CELLS:
                yield Tally(_cells.merge(cells))
                cells = []
        yield Tally(_cells.merge(cells))
