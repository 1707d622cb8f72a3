"""Run the kernels and NumPy, which release the GIL, on as many threads as Polars has."""

from __future__ import annotations

import functools
import os
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import TypeVar

import polars as pl

Item = TypeVar("Item")
Result = TypeVar("Result")

MIN_RANGE_ROWS = 1 << 17  # Fewer are done before another thread has woken.
MIN_COLUMN_ROWS = 20_000  # On shorter columns, threads mostly wait for the GIL.
MIN_ROWS_PER_PLACE = 32


def in_parallel(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`map`, on threads. The caller works too and waits for no idle task, so calls may nest."""
    helper_count = min(pl.thread_pool_size(), len(items)) - 1
    if helper_count < 1:
        return [function(item) for item in items]
    waiting = deque(enumerate(items))
    results: dict[int, Result] = {}

    def work() -> None:
        try:
            for position, item in iter(functools.partial(_next_of, waiting), None):
                results[position] = function(item)
        finally:
            waiting.clear()  # After an error or Ctrl-C, the other threads stop too.

    helpers = [_pool(os.getpid()).submit(work) for _ in range(helper_count)]
    try:
        work()
    finally:
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    return [results[position] for position in range(len(items))]


def by_column(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    row_count: int,
    min_rows: int = MIN_COLUMN_ROWS,
) -> list[Result]:
    """`in_parallel` for work on columns of so many rows, if those are enough to repay it."""
    if row_count < min_rows:
        return [function(item) for item in items]
    return in_parallel(function, items)


def row_ranges(row_count: int, column_count: int = 1, table_size: int = 0) -> list[tuple[int, int]]:
    """Ranges of rows that keep all threads busy with so many columns.

    Each range fills a table of `table_size` entries, which its rows must repay.
    """
    threads = pl.thread_pool_size()
    # With several tasks for each thread, it matters little that some columns take longer.
    wanted = threads if column_count == 1 else -(-3 * threads // column_count)
    count = max(min(wanted, row_count // max(MIN_RANGE_ROWS, MIN_ROWS_PER_PLACE * table_size)), 1)
    return list(pairwise(row_count * index // count for index in range(count + 1)))


def _next_of(waiting: deque[Item]) -> Item | None:
    try:
        return waiting.popleft()
    except IndexError:
        return None


@functools.cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    """A forked process inherits no threads, so each process has a pool of its own."""
    return ThreadPoolExecutor(pl.thread_pool_size(), "polars_gini")
