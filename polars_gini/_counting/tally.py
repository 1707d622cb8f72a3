"""What a pass over some rows yields. Tallies of batches, files and workers merge exactly."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from polars_gini import _cells
from polars_gini._cells import UNIT, Cells


@dataclass(frozen=True)
class Tally:
    loose: Cells = field(default_factory=list)  # each level can be scored without the others
    bound: Cells = field(default_factory=list)  # a split needs all of a feature's levels at once
    search: Any = None  # narrowing's part, which merges itself

    def shard(self, count: int, depth: int) -> list[Tally]:
        """Deal the loose cells out so that a level's cells stay together. The rest goes first.

        Each `depth` deals afresh, so a shard can be dealt again.
        """
        shards: list[Cells] = [[] for _ in range(count)]
        for frame in self.loose:
            number = (pl.struct(*UNIT, "level").hash(depth) % count).alias("shard")
            dealt = frame.with_columns(number).partition_by(
                "shard", as_dict=True, include_key=False
            )
            for (shard,), cells in dealt.items():
                shards[shard].append(cells)
        return [Tally(shards[0], self.bound, self.search), *map(Tally, shards[1:])]


def merge(tallies: Sequence[Tally]) -> Tally:
    if len(tallies) == 1:
        return tallies[0]
    searches = [tally.search for tally in tallies if tally.search is not None]
    return Tally(
        _cells.merge([frame for tally in tallies for frame in tally.loose]),
        _cells.merge([frame for tally in tallies for frame in tally.bound]),
        searches[0].merge(searches[1:]) if searches else None,
    )


class NarrowingUnfit(Exception):
    """Narrowing cannot serve the features given, or any if none is: count their exact cells."""


class RoundingDiffers(Exception):
    """A later pass saw the same rows but for their last bits, as floats made from sums have."""


def source_changed() -> RuntimeError:
    return RuntimeError(
        "the source gave different rows on a later pass, so there is no exact answer; "
        "keep its files unchanged during the job, seed any sampling, or collect it first"
    )
