"""Where rows come from, and how one pass over them runs on this machine."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, Protocol, runtime_checkable

import polars as pl

from polars_gini._counting.faults import naming_files
from polars_gini._counting.pile import Summarise, pile_up
from polars_gini._counting.tally import Tally
from polars_gini._job import Job

BATCH_VALUES, FEWEST_ROWS, MOST_ROWS = 1 << 23, 1 << 16, 1 << 20

Frame = Any  # a Polars or pandas frame, a pyarrow Dataset, or anything with `__arrow_c_stream__`
View = Callable[[pl.LazyFrame], pl.LazyFrame]
Count = Callable[[pl.DataFrame], Tally]
Start = Callable[[pl.DataFrame, bool], Count]


@runtime_checkable
class Source(Protocol):
    """Rows that can be counted, pass after pass."""

    def collect_schema(self) -> pl.Schema: ...

    def check(self, job: Job) -> None:
        """Refuse a job that this source cannot count."""

    def run_pass(self, view: View, start: Start, summarise: Summarise) -> tuple[Tally, Count]:
        """Count a view of the rows, batch by batch.

        `start` sees the first batch, and whether it is the only one, and gives the function that
        counts every batch. That is returned beside the tally, whose loose cells are summarised.
        """


@dataclass(frozen=True)
class Local:
    frame: pl.LazyFrame
    is_in_memory: bool = False
    is_one_shot: bool = False

    def collect_schema(self) -> pl.Schema:
        with naming_files(self.frame):
            return self.frame.collect_schema()

    def check(self, job: Job) -> None:
        pass

    def run_pass(self, view: View, start: Start, summarise: Summarise) -> tuple[Tally, Count]:
        if self.is_in_memory:
            rows = view(self.frame).collect(engine="in-memory")
            count = start(rows, True)
            return pile_up([count(rows)], summarise), count
        with naming_files(self.frame):
            stream = batches(view(self.frame))
            opening = list(islice(stream, 2))
            count = start(opening[0], len(opening) == 1)
            # Popping lets each of the first batches go once it is counted.
            ahead = (opening.pop(0) for _ in range(len(opening)))
            return pile_up(map(count, chain(ahead, stream)), summarise), count


def batches(rows: pl.LazyFrame) -> Iterator[pl.DataFrame]:
    """The rows in batches of bounded size; one empty batch if there are none."""
    schema = rows.collect_schema()
    height = min(max(BATCH_VALUES // len(schema), FEWEST_ROWS), MOST_ROWS)
    is_empty = True
    for batch in rows.collect_batches(chunk_size=height, maintain_order=False):
        is_empty = False
        yield batch
    if is_empty:
        yield schema.to_frame()


def as_source(frame: Frame) -> Source:
    if isinstance(frame, Source):
        return frame
    if isinstance(frame, pl.LazyFrame):
        return Local(frame)
    if isinstance(frame, pl.DataFrame):
        return Local(frame.lazy(), is_in_memory=True)
    kinds = {f"{kind.__module__.partition('.')[0]}.{kind.__name__}" for kind in type(frame).__mro__}
    if "pandas.DataFrame" in kinds:
        return as_source(from_pandas(frame))
    if kinds & {"pyarrow.Table", "pyarrow.RecordBatch"}:
        return as_source(pl.from_arrow(frame, rechunk=False))
    if "pyarrow.Dataset" in kinds:
        return Local(pl.scan_pyarrow_dataset(frame))
    if hasattr(frame, "__arrow_c_stream__") and not isinstance(frame, pl.Series):
        return Local(pl.scan_arrow_c_stream(frame), is_one_shot=True)
    raise TypeError(
        "`frame` must be a Polars DataFrame or LazyFrame, a pyarrow Dataset, or a table with "
        f"`__arrow_c_stream__`, not {type(frame).__name__}; for a file, use pl.scan_parquet(path)"
    )


def from_pandas(frame: Any) -> pl.DataFrame:
    """Without the index. A column that Arrow cannot hold is an Object column, refused if used."""
    columns = []
    for name, values in frame.items():
        try:
            columns.append(pl.Series(str(name), values))
        except (TypeError, ValueError, OverflowError, NotImplementedError):
            columns.append(pl.Series(str(name), list(values), pl.Object))
    return pl.DataFrame(columns)


@contextmanager
def opened(source: Source, job: Job, *, rereads: bool) -> Iterator[tuple[Source, View]]:
    """A source that lasts for the job's passes, and the view that gives the job's rows."""
    source.check(job)
    if rereads and isinstance(source, Local) and source.is_one_shot:
        with spooled(source, job.select) as copy:
            yield copy
    else:
        yield source, job.select


@contextmanager
def spooled(source: Local, view: View) -> Iterator[tuple[Source, View]]:
    """A view's rows, read once and kept on disk."""
    # The file has no name, so not even a killed process leaves it behind.
    with tempfile.TemporaryFile() as spool:
        view(source.frame).sink_ipc(spool)
        spool.seek(0)
        yield Local(pl.scan_ipc(spool)), lambda rows: rows
