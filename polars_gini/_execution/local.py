"""Run a job's passes on this machine."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import reduce
from itertools import chain
from typing import Any

import polars as pl

from polars_gini._counting.batch import Batch
from polars_gini._counting.counts import Counts
from polars_gini._execution import checksums, sources, spill
from polars_gini._execution.checksums import Checksums, SourceChangedError
from polars_gini._execution.passes import Executor, Input, KeptRows, Pass, Result, Shards
from polars_gini._execution.progress import Progress
from polars_gini._execution.sources import Batches, LazySource, MemorySource, Source
from polars_gini._execution.temporary import append_frame, read_frame, temporary_file
from polars_gini._request.columns import Schema
from polars_gini._request.job import Job

Frame = Any  # A Polars or pandas frame, a pyarrow Dataset, or anything with `__arrow_c_stream__`.

READ_AHEAD_VALUES = 21_000_000  # A table of up to so many is read once, and counted in memory.


def as_input(frame: Frame) -> Input:
    if isinstance(frame, pl.DataFrame):
        return LocalInput(MemorySource(frame))
    if isinstance(frame, pl.LazyFrame):
        return LocalInput(LazySource(frame))
    if isinstance(frame, Input):
        return frame
    return LocalInput(_foreign_source(frame))


def _foreign_source(frame: Frame) -> Source:
    # By name, so that neither pandas nor pyarrow is imported for nothing.
    kinds = {f"{kind.__module__.partition('.')[0]}.{kind.__name__}" for kind in type(frame).__mro__}
    if "pandas.DataFrame" in kinds:
        from polars_gini._execution.pandas_frames import from_pandas

        return MemorySource(from_pandas(frame))

    from polars_gini._execution import arrow

    if kinds & {"pyarrow.Table", "pyarrow.RecordBatch"}:
        return arrow.table_source(frame)
    if "pyarrow.Dataset" in kinds:
        return arrow.dataset_source(frame)
    if hasattr(frame, "__arrow_c_stream__") and not isinstance(frame, pl.Series):
        return arrow.stream_source(frame)
    raise TypeError(
        "`frame` must be a Polars DataFrame or LazyFrame, a path, a pyarrow Dataset, or a table "
        f"with `__arrow_c_stream__`, not {type(frame).__name__}"
    )


@dataclass(frozen=True)
class LocalInput:
    source: Source

    @property
    def column_dtypes(self) -> Schema:
        return self.source.schema

    def execute(self, job: Job, work: Callable[[Executor], Result], progress: Progress) -> Result:
        if not (self.source.is_one_shot and job.may_reread):
            try:
                with closing(LocalExecutor(self.source, job, progress)) as executor:
                    return work(executor)
            except SourceChangedError:
                pass  # Even a sum of floats may differ between passes. A copy cannot.
        with (
            sources.spooled(self.source, job) as copy,
            closing(LocalExecutor(copy, job, progress)) as executor,
        ):
            return work(executor)


@dataclass
class _Opening:
    """The start of a pass, read ahead to see whether the table ends soon."""

    columns: list[str]
    rows: pl.DataFrame
    rest: Iterator[pl.DataFrame] | None  # None if `rows` are all.
    stream: Batches
    batch: Batch | None = None  # The latest, whose codes the next pass may reuse.

    def has(self, columns: list[str]) -> bool:
        return columns is self.columns or set(columns).issubset(self.columns)

    def first_batch(self, job: Job) -> Batch:
        if self.batch is None or self.batch.job is not job:
            self.batch = Batch(self.rows, job, is_whole=self.rest is None)
        return self.batch


@dataclass(frozen=True)
class KeptLocally:
    read: Callable[[], Iterable[pl.DataFrame]]
    progress: Progress

    def run(
        self, count: Callable[[pl.DataFrame], Result], merge: Callable[[Sequence[Result]], Result]
    ) -> Result:
        def count_and_report(rows: pl.DataFrame) -> Result:
            self.progress.advance(rows.height)
            return count(rows)

        self.progress.start_pass()
        return reduce(lambda *parts: merge(parts), map(count_and_report, self.read()))


class LocalExecutor:
    def __init__(self, source: Source, job: Job, progress: Progress) -> None:
        self._progress = progress
        self._source = source
        self._opening: _Opening | None = None
        self._cleanup = ExitStack()
        self.max_columns = None
        if not (source.is_in_memory or source.is_one_shot):
            self.max_columns = sources.MAX_STREAMED_COLUMNS
        self._has_shares = len(job.features) > (self.max_columns or len(job.features))
        self._may_reread = job.may_reread or self._has_shares
        self._reread_columns = set(job.features.ordered.columns) if self.max_columns else set()
        self._checksums: Checksums = {}

    def peek(self, job: Job, look: Callable[[Batch], Result]) -> Result:
        columns = job.features.columns
        if self._opening is None or not self._opening.has(columns):
            self._drop_opening()
            self._opening = self._open(job, columns)
        return look(self._opening.first_batch(job))

    def run(self, pass_: Pass[Result]) -> Result:
        results = map(pass_.count, self._batches(pass_.job, pass_.features.columns))
        return reduce(lambda total, result: pass_.merge([total, result]), results)

    def count(self, pass_: Pass[Counts]) -> tuple[Counts, Shards | None]:
        return spill.gather(
            pass_, map(pass_.count, self._batches(pass_.job, pass_.features.columns)), self._cleanup
        )

    def keep(self, job: Job) -> KeptRows:
        batches = (batch.rows for batch in self._batches(job, job.features.columns))
        if self._source.is_in_memory:
            return KeptLocally(list(batches).copy, self._progress)
        file = self._cleanup.enter_context(temporary_file())
        extents = [append_frame(file, rows) for rows in sources.joined(batches)]
        return KeptLocally(lambda: (read_frame(file, extent) for extent in extents), self._progress)

    def close(self) -> None:
        self._drop_opening()
        self._cleanup.close()

    def _open(self, job: Job, columns: list[str]) -> _Opening:
        stream = self._source.batches(job, columns)
        ahead: list[pl.DataFrame] = []
        value_count = 0
        for rows in stream:
            if value_count > READ_AHEAD_VALUES:
                return _Opening(columns, pl.concat(ahead), chain([rows], stream), stream)
            ahead.append(rows)
            value_count += rows.height * rows.width
        whole = ahead[0] if len(ahead) == 1 else pl.concat(ahead)
        if self._has_shares or self._checksums:
            checksums.confirm(self._checksums, checksums.checksums_of(whole, job, ()))
        return _Opening(columns, whole, None, stream)

    def _batches(self, job: Job, columns: list[str]) -> Iterator[Batch]:
        opening = self._opening
        self._progress.start_pass()
        if opening and opening.rest is None and opening.has(columns):
            yield opening.first_batch(job)
            self._progress.advance(opening.rows.height)
            return
        del opening
        seen = []
        for rows in self._read(job, columns):
            if self._may_reread:
                seen.append(checksums.checksums_of(rows, job, self._reread_columns))
            yield Batch(rows, job, is_whole=False)
            self._progress.advance(rows.height)
        checksums.confirm(self._checksums, checksums.add_checksums(seen))

    def _read(self, job: Job, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        """Go on from the opening if it has the right columns, and else start again."""
        if self._opening and self._opening.rest and set(self._opening.columns) == set(columns):
            stream, rest = self._opening.stream, self._opening.rest
            self._cleanup.callback(stream.close)
            yield self._opening.rows
            self._opening = None
        else:
            self._drop_opening()
            rest = self._cleanup.enter_context(closing(self._source.batches(job, columns)))
        yield from rest

    def _drop_opening(self) -> None:
        if self._opening:
            self._opening.stream.close()
        self._opening = None
