"""Settle `backend="auto"`: the kernels are faster, but take time to load, or longer to compile."""

from __future__ import annotations

from dataclasses import dataclass

from polars_gini._request.job import Job
from polars_gini._request.options import Backend

SMALL_VALUES = 20_000_000  # A process that reads no more than this never loads the kernels.

# Rough costs in seconds. They need only be right to a factor of two.
LOADING_COST, COMPILING_COST = 0.6, 6.0
LABEL_SAVING, ORDERED_SAVING = 6e-9, 40e-9  # What the kernels save on one value.


@dataclass
class History:
    """What a process has counted without the kernels."""

    jobs: int = 0
    streams: int = 0  # Long ones that an expression has seen to their end.
    values: int = 0
    seconds_lost: float = 0.0
    has_kernels: bool = False


THIS_PROCESS = History()


def choose_backend(
    job: Job, row_count: int | None, history: History, *, is_part: bool = False
) -> Backend:
    """The backend for a job on so many rows, which are None if they do not fit in one batch.

    With `is_part`, the rows are one of many parts that Polars hands to an expression.
    """
    if job.options.backend == "polars":
        return "polars"
    is_due = job.options.backend == "numba" or history.has_kernels or row_count is None
    if not is_due and not _repays(job, row_count or 0, history, is_part):
        return "polars"

    from polars_gini._counting.kernels import jit

    history.has_kernels = not jit.IS_DISABLED
    return "numba" if history.has_kernels else "polars"


def note_stream(row_count: int, history: History) -> None:
    """Parts do not show where one job ends and the next starts, so an expression says so."""
    history.streams += row_count > SMALL_VALUES / 10


def _repays(job: Job, row_count: int, history: History, is_part: bool) -> bool:
    ordered_count = len(job.features.ordered)
    saving = ordered_count * ORDERED_SAVING + (len(job.features) - ordered_count) * LABEL_SAVING
    values = row_count * (len(job.features) + 1)
    is_large = values > SMALL_VALUES / 10 and not is_part
    history.jobs += is_large
    history.values += values
    history.seconds_lost += row_count * saving
    if history.values <= SMALL_VALUES:
        return False
    # A process that comes back with a second large job is likely to bring many more.
    if (is_large and history.jobs > 1) or history.seconds_lost >= COMPILING_COST:
        return True
    if history.seconds_lost < LOADING_COST and not (is_part and history.streams):
        return False

    from polars_gini._counting.kernels import jit

    return jit.has_cache()
