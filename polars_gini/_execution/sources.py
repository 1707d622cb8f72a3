"""Where rows come from on this machine. A source gives a schema and batches."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import IO, ClassVar, Protocol

import polars as pl

from polars_gini._execution.faults import naming_files
from polars_gini._execution.temporary import Extent, append_frame, read_frame, temporary_file
from polars_gini._request.columns import Schema
from polars_gini._request.job import Job

BATCH_VALUES, MIN_BATCH_ROWS, MAX_BATCH_ROWS = 1 << 24, 1 << 14, 1 << 20
KEPT_BATCH_BYTES = 1 << 26
# Parquet is decoded a row group at a time, so only fewer columns keep a wide table's memory down.
MAX_STREAMED_COLUMNS = 128

Batches = Generator[pl.DataFrame, None, None]


class Source(Protocol):
    @property
    def schema(self) -> Schema: ...

    @property
    def is_in_memory(self) -> bool:
        """Whether it gives one batch, and always the same."""

    @property
    def is_one_shot(self) -> bool:
        """Whether it can be read only once."""

    def batches(self, job: Job, columns: Sequence[str]) -> Batches:
        """The job's rows in their order, with these of its features' columns. Never no batch."""


@dataclass(frozen=True)
class MemorySource:
    frame: pl.DataFrame
    is_in_memory: ClassVar[bool] = True
    is_one_shot: ClassVar[bool] = False

    @cached_property
    def schema(self) -> Schema:
        return dict(zip(self.frame.columns, self.frame.dtypes, strict=True))

    def batches(self, job: Job, columns: Sequence[str]) -> Batches:
        yield job.select_in_memory(self.frame, columns)


@dataclass(frozen=True)
class LazySource:
    frame: pl.LazyFrame
    is_in_memory: ClassVar[bool] = False
    is_one_shot: ClassVar[bool] = False

    @cached_property
    def schema(self) -> Schema:
        with naming_files(self.frame):
            return self.frame.collect_schema()

    def batches(self, job: Job, columns: Sequence[str]) -> Batches:
        with naming_files(self.frame):
            yield from batches_of(job.select(self.frame, columns))


@dataclass(frozen=True)
class SpoolSource:
    """One job's rows, read once and kept on disk, a column of a batch at a time."""

    file: IO[bytes]
    extents: list[dict[str, Extent]]  # By batch and column.
    schema: Schema
    is_in_memory: ClassVar[bool] = False
    is_one_shot: ClassVar[bool] = False

    def batches(self, job: Job, columns: Sequence[str]) -> Batches:
        for extents in self.extents:
            parts = [
                read_frame(self.file, extents[name]) for name in (*columns, *job.outcome_columns)
            ]
            yield pl.DataFrame([part.to_series() for part in parts])


@contextmanager
def spooled(source: Source, job: Job) -> Iterator[Source]:
    with temporary_file() as file:
        extents = [
            {column.name: append_frame(file, column.to_frame()) for column in rows}
            for rows in source.batches(job, job.features.columns)
        ]
        yield SpoolSource(file, extents, source.schema)


def batches_of(rows: pl.LazyFrame) -> Batches:
    """The rows in batches of bounded size; one empty batch if there are none."""
    schema = rows.collect_schema()
    height = min(max(BATCH_VALUES // len(schema), MIN_BATCH_ROWS), MAX_BATCH_ROWS)
    is_empty = True
    # The engine is named, since the user's default may be one that does not stream.
    for batch in rows.collect_batches(chunk_size=height, maintain_order=True, engine="streaming"):
        is_empty = False
        yield batch
    if is_empty:
        yield schema.to_frame()


def joined(batches: Iterable[pl.DataFrame]) -> Batches:
    """Batches of codes, joined into longer ones, since each batch costs Python time per column."""
    waiting: list[pl.DataFrame] = []
    for rows in batches:
        if sum(part.estimated_size() for part in waiting) > KEPT_BATCH_BYTES:
            yield pl.concat(waiting, rechunk=True)
            waiting = []
        waiting.append(rows)
    yield pl.concat(waiting, rechunk=True)
