"""Turn a column into codes with the kernels: the target, the groups, or a member of a pair."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import polars as pl

from polars_gini._counting import threads
from polars_gini._counting.kernels import hashing
from polars_gini._counting.kernels.blocks import new_scratch
from polars_gini._counting.kernels.buffers import Buffers, buffers_of, readable
from polars_gini._counting.kernels.hashing import NO_BOOK, Codebook
from polars_gini._counting.kernels.jit import BLOCK
from polars_gini._counting.kernels.labels import encode_labels
from polars_gini._counting.kernels.sums import as_codes
from polars_gini._request.levels import level_dtype, levels_of
from polars_gini._scoring import arrays
from polars_gini._scoring.arrays import Array

FLAG_LEVELS = pl.Series([0, 1])
SEED_ROWS = 4 * BLOCK


class _Progress(NamedTuple):
    is_done: bool  # False if the codes outgrew their dtype.
    book: Codebook
    code_count: int

    @property
    def first_rows(self) -> Array:
        return self.book.details[1 : self.code_count, hashing.ROW]


def encode(values: pl.Series) -> tuple[Array, pl.Series] | None:
    """The fields of `Encoded`, or None if the kernels cannot read the values."""
    narrow = readable(values)
    if narrow is None:
        return None
    (column,) = buffers_of([narrow])
    codes = np.empty(len(values), np.uint8)
    if has_integer_levels(values.dtype) and encode_flags(column, codes):
        return codes, FLAG_LEVELS
    if (levels := _encode_labels(values, column, codes)) is None:
        codes = np.empty(len(values), np.uint32)
        levels = _encode_labels(values, column, codes)
    assert levels is not None
    return codes, levels


def encode_on_one_thread(column: Buffers, out: Array) -> Array | None:
    """Fill `out`, and give the first row of each code from 1 on; None if it is too narrow."""
    progress = _encode_range(
        column, (0, len(out)), _Progress(True, hashing.new_codebook(2 * BLOCK), 1), out
    )
    return progress.first_rows if progress.is_done else None


def has_integer_levels(dtype: pl.DataType) -> bool:
    """Whether a column's levels are the very integers that the kernels read."""
    return isinstance(level_dtype(dtype), pl.Int64)


def encode_flags(column: Buffers, out: Array) -> bool:
    """Encode values that are all 0 or 1, as most targets are, with no hashing."""

    def encode_range(rows: tuple[int, int]) -> bool:
        row, code_count = encode_labels(column, *rows, NO_BOOK, 1, new_scratch(), as_codes(out))
        return row == rows[1] and code_count <= 1 + len(FLAG_LEVELS)

    ranges = threads.row_ranges(len(out))
    if len(out) > SEED_ROWS and not encode_range((0, BLOCK)):
        return False
    return all(threads.in_parallel(encode_range, ranges))


def _encode_labels(values: pl.Series, column: Buffers, out: Array) -> pl.Series | None:
    """Fill `out` and give the levels, or None if there are too many for its dtype."""
    ranges = threads.row_ranges(len(out))
    empty = _Progress(True, hashing.new_codebook(2 * BLOCK), 1)
    # All threads start from the labels of the first rows, so that their codes mostly agree.
    seed = _encode_range(
        column, (0, min(SEED_ROWS, len(out))) if len(ranges) > 1 else ranges[0], empty, out
    )
    if not seed.is_done:
        return None
    if len(ranges) == 1:
        return levels_of(arrays.gather(values, seed.first_rows))

    def encode_range(rows: tuple[int, int]) -> _Progress:
        book = hashing.new_codebook(seed.book.capacity, seed.book, seed.code_count)
        return _encode_range(column, rows, seed._replace(book=book), out)

    parts = threads.in_parallel(encode_range, ranges)
    if not all(part.is_done for part in parts):
        return None
    if all(part.code_count == seed.code_count for part in parts):
        return levels_of(arrays.gather(values, seed.first_rows))

    found = [levels_of(arrays.gather(values, part.first_rows)) for part in parts]
    levels = pl.concat(found).unique(maintain_order=True)
    if len(levels) > np.iinfo(out.dtype).max:
        return None

    def recode(index: int) -> None:
        codes = out[slice(*ranges[index])]
        new_codes = np.append(0, 1 + arrays.positions_in(levels, found[index])).astype(out.dtype)
        for start in range(0, len(codes), arrays.STACK_SIZE):  # `take` widens its positions.
            stack = codes[start : start + arrays.STACK_SIZE]
            stack[:] = new_codes.take(stack)

    threads.in_parallel(recode, range(1, len(parts)))
    return levels


def _encode_range(
    column: Buffers, rows: tuple[int, int], start: _Progress, out: Array
) -> _Progress:
    (row, stop), (_, book, code_count), scratch = rows, start, new_scratch()
    while row < stop and code_count - 1 <= np.iinfo(out.dtype).max:
        book = hashing.with_room(book, code_count)
        row, code_count = encode_labels(column, row, stop, book, code_count, scratch, as_codes(out))
    return _Progress(row >= stop, book, code_count)
