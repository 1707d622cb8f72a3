"""What a job asks of whatever runs it: this machine, or a cluster."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar, runtime_checkable

import polars as pl

from polars_gini._cells import Cells
from polars_gini._counting.batch import Batch
from polars_gini._counting.counts import Counts
from polars_gini._execution.progress import Progress
from polars_gini._request.columns import Schema
from polars_gini._request.features import Features
from polars_gini._request.job import Job

Result = TypeVar("Result")

FIRST_ROWS = 1 << 16  # The first batch has at least so many, if the table has.


@dataclass(frozen=True)
class Pass(Generic[Result]):
    """One reading of the rows, with the columns of these features."""

    job: Job
    features: Features
    count: Callable[[Batch], Result]
    merge: Callable[[Sequence[Result]], Result]  # It must not matter in which order.


class Shards(Protocol):
    """Multiway cells that are too many to gather, dealt so that a level's cells stay together."""

    def map(self, function: Callable[[Cells], Result]) -> list[Result]: ...


class KeptRows(Protocol):
    """A job's rows after their adjustments, kept so that later passes need not make them again."""

    def run(
        self, count: Callable[[pl.DataFrame], Result], merge: Callable[[Sequence[Result]], Result]
    ) -> Result: ...


class Executor(Protocol):
    """Runs one job's passes. It raises `SourceChangedError` if they see different rows."""

    @property
    def max_columns(self) -> int | None:
        """How many columns a long pass should read at most."""

    def peek(self, job: Job, look: Callable[[Batch], Result]) -> Result:
        """What `look` makes of the first batch."""

    def run(self, pass_: Pass[Result]) -> Result: ...

    def count(self, pass_: Pass[Counts]) -> tuple[Counts, Shards | None]:
        """As `run`, but it may put the multiway cells away in shards."""

    def keep(self, job: Job) -> KeptRows:
        """Read the rows once, and keep them until the job ends."""


@runtime_checkable
class Input(Protocol):
    """A user's table."""

    @property
    def column_dtypes(self) -> Schema: ...

    def execute(self, job: Job, work: Callable[[Executor], Result], progress: Progress) -> Result:
        """Call `work` with an executor for the job, and clean up after it."""
