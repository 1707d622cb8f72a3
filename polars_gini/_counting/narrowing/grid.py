"""Spread a column's values over bins that keep their order.

Bins are even near the median and widen geometrically away from it, which suits both bell shapes
and long tails. A poor fit costs time and never changes the answer.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from polars_gini._counting.kernels.buffers import (
    F32,
    F64,
    Buffers,
    flip_negative,
    new_block,
    read_block,
)
from polars_gini._counting.kernels.jit import Array, kernel, step

IS_FLOAT, MEDIAN, KNEE, SCALE, OFFSET = range(5)  # a grid's parameters
DOUBLING = 2.0**52  # what doubling a float adds to its bits
MOST_DOUBLINGS = 24  # on either side of the median; what lies further shares the end bin


def fit(columns: Sequence[Buffers], rows: int) -> Array:
    """A grid for each column, from a sample of its values."""
    size = min(max(rows // 256, 32), 1024)
    sample = np.sort([_sample(column, rows, size) for column in columns], axis=1)  # NaN goes last
    last = np.maximum(np.isfinite(sample).sum(axis=1, keepdims=True) - 1, 0)
    positions = (last * np.linspace(0, 1, 5)).astype(int)
    low, first, median, third, high = np.nan_to_num(np.take_along_axis(sample, positions, 1)).T
    knee = np.where(third > first, (third - first) / 2, np.where(high > low, (high - low) / 16, 1))
    knee = np.maximum(knee, 1e-300)
    below, above = (
        np.minimum(np.log2(distance + knee) - np.log2(knee) + 0.5, MOST_DOUBLINGS) * DOUBLING
        for distance in (median - low, high - median)
    )
    is_float = [column.kind in (F32, F64) for column in columns]
    return np.column_stack([is_float, median, knee, 1 / (below + above), below / (below + above)])


@step
def find_bins(grid: Array, bins: int, keys: Array, out: Array) -> None:
    """Each key's bin. With `bins` a power of two, coarser bins are unions of finer ones."""
    is_float, median, knee = grid[IS_FLOAT] > 0, grid[MEDIAN], grid[KNEE]
    scale, offset, origin = grid[SCALE], grid[OFFSET], np.float64(knee).view(np.int64)
    for i in range(len(out)):
        distance = number(keys[i], is_float) - median
        # A float's bits are nearly its logarithm.
        steps = np.float64(np.float64(abs(distance) + knee).view(np.int64) - origin)
        position = ((-steps if distance < 0 else steps) * scale + offset) * bins
        position = position if position > 0 else 0.0
        out[i] = np.int32(position if position < bins - 1 else bins - 1.0)


@step
def number(key: int, is_float: bool) -> float:
    return np.int64(flip_negative(key)).view(np.float64) if is_float else np.float64(key)


@kernel
def _sample(column: Buffers, rows: int, size: int) -> Array:
    block, sample = new_block(), np.full(size, np.nan)
    for i in range(size if rows else 0):
        # One row from each stretch, at steps of the golden ratio, which follow no pattern in them.
        read_block(column, int((i + i * 0.6180339887 % 1) / size * rows), 1, block)
        value = number(block.keys[0], column.kind in (F32, F64))
        if not block.missing[0] and abs(value) < 1e300:
            sample[i] = value
    return sample
