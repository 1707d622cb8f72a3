"""How kernels are compiled, cached and run side by side."""

from __future__ import annotations

import contextlib
import functools
import os
import zlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_gini._scoring import criteria

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])
Task = TypeVar("Task")
Result = TypeVar("Result")

BLOCK = 1024  # rows that a kernel handles at a time, so that its scratch stays in the L1 cache
VALUES_PER_THREAD = 200_000  # below this, starting a thread costs more than it saves
VALUES_PER_TASK = 50_000  # below this, threads mostly wait for the interpreter

# Numba checks only a kernel's own file for changes, not those of the kernels that it calls.
_SOURCES = [*sorted(Path(__file__).parents[1].glob("*/*.py")), Path(criteria.__file__)]
_BUILD = zlib.crc32(b"".join(map(Path.read_bytes, _SOURCES)), bool(numba.config.BOUNDSCHECK))


def kernel(function: Function) -> Function:
    """Compile an entry point, which Python may call and which may allocate."""
    compiled = numba.njit(nogil=True, error_model="numpy", _nrt=True)(function)
    function.__qualname__ += f"_{_BUILD:x}"
    # If no folder is writable, not even the user's cache, each process compiles.
    with contextlib.suppress(RuntimeError):
        compiled.enable_caching()
    return cast("Function", compiled)


def step(function: Function) -> Function:
    """Compile a part of a kernel's loop. It may neither allocate nor keep an array.

    That spares it counting references, which costs as much as handling several hundred rows.
    """
    options = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast("Function", numba.njit(error_model="numpy", **options)(function))


def in_parallel(work: Callable[[Task], Result], tasks: Sequence[Task], values: int) -> list[Result]:
    """Run tasks that read `values` in all. Numba's own threads fail under concurrent callers."""
    threads = min(pl.thread_pool_size(), len(tasks), values // VALUES_PER_THREAD)
    if threads <= 1 or values < VALUES_PER_TASK * len(tasks):
        return list(map(work, tasks))
    return list(_pool(os.getpid()).map(work, tasks))


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, since threads do not survive a fork. Its tasks must not wait on it."""
    return ThreadPoolExecutor(pl.thread_pool_size(), "polars_gini")


def row_ranges(rows: int, columns: int) -> list[tuple[int, int]]:
    """Ranges of rows, so that every thread has work even when the columns are few."""
    threads = pl.thread_pool_size()
    is_enough = columns >= 4 * threads or columns % threads == 0
    parts = 1 if is_enough else min(threads, max(rows // VALUES_PER_THREAD, 1))
    return list(pairwise(np.linspace(0, rows, parts + 1).astype(int).tolist()))
