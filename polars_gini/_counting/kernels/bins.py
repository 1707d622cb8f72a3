"""The kernel that puts each value of a column into one of some given bins."""

from __future__ import annotations

import numpy as np
import polars as pl

from polars_gini._counting.kernels.blocks import Scratch, block_at, new_scratch, read_keys
from polars_gini._counting.kernels.buffers import Buffers, buffers_of, readable
from polars_gini._counting.kernels.jit import kernel
from polars_gini._counting.kernels.sums import Codes, as_codes, write_codes
from polars_gini._scoring.arrays import Array
from polars_gini._scoring.keys import HIGHEST_KEY

MAX_COMPARED_EDGES = 15


def bins_of(values: pl.Series, edges: Array, first: int) -> Array:
    """`first` plus the number of edges below each value's key, or 0 where it is missing."""
    narrow = readable(values)
    assert narrow is not None
    out = np.empty(len(values), np.uint8 if first + len(edges) < 256 else np.uint32)
    if len(edges) > MAX_COMPARED_EDGES:  # A binary search halves a power of two.
        padding = 2 ** len(edges).bit_length() - len(edges)
        edges = np.pad(edges, (0, padding), constant_values=HIGHEST_KEY)
    (column,) = buffers_of([narrow])
    write_bins(column, len(out), np.array(edges), first, new_scratch(), as_codes(out))
    return out


@kernel
def write_bins(
    column: Buffers, stop: int, edges: Array, first: int, scratch: Scratch, out: Codes
) -> None:
    keys, missing, row = scratch.keys, scratch.missing, 0
    while row < stop:
        block = block_at(column, row, stop)
        bins = scratch.places[: block.size]
        read_keys(column.kind, block, keys, missing)
        for i in range(len(bins)):
            bins[i] = 0
        if len(edges) <= MAX_COMPARED_EDGES:
            for index in range(len(edges)):
                edge = edges[index]
                for i in range(len(bins)):
                    bins[i] += keys[i] > edge
        else:
            step = len(edges) // 2
            while step:
                middles = edges[step - 1 :]
                for i in range(len(bins)):
                    bins[i] += step * (keys[i] > middles[bins[i]])
                step //= 2
        for i in range(len(bins)):
            bins[i] = (bins[i] + first) * (missing[i] ^ 1)
        write_codes(bins, out, row)
        row += block.size
