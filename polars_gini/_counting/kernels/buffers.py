"""Hand Polars columns to the kernels in place, as the addresses of their Arrow buffers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from polars_gini._scoring.arrays import Array
from polars_gini._scoring.keys import narrowed

BIT, I8, U8, I16, U16, I32, U32, I64, U64, F32, F64, TEXT = range(12)
START, LENGTH, OFFSET, VALIDITY, VALUES, FIRST_HEAP, HEAP_COUNT = range(7)  # Of `Buffers.chunks`.

_KIND_OF_ARROW_TYPE = {
    pa.bool_().id: BIT,
    pa.int8().id: I8,
    pa.uint8().id: U8,
    pa.int16().id: I16,
    pa.uint16().id: U16,
    pa.int32().id: I32,
    pa.uint32().id: U32,
    pa.int64().id: I64,
    pa.uint64().id: U64,
    pa.float32().id: F32,
    pa.float64().id: F64,
    pa.string_view().id: TEXT,
    pa.binary_view().id: TEXT,
}
_PLAIN_DTYPES = {
    *(pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64),
    *(pl.Float32, pl.Float64, pl.Boolean, pl.String, pl.Binary),
}
_CODED_DTYPES = {pl.Enum, pl.Categorical, pl.Date, pl.Datetime, pl.Duration, pl.Time}


class Buffers(NamedTuple):
    """A column. Its arrays own the memory that they point to, so no kernel can outlive that."""

    kind: int
    chunks: Array
    heaps: Array  # The addresses of the buffers that hold long strings.


class _Owner:
    """The base of an array of addresses, which keeps what lies at them alive."""

    def __init__(self, addresses: Array, contents: object) -> None:
        self.__array_interface__ = addresses.__array_interface__
        self._kept = addresses, contents


def _owning(addresses: Sequence[object], contents: object) -> Array:
    return np.asarray(_Owner(np.array(addresses, np.int64), contents))


def readable(values: pl.Series) -> pl.Series | None:
    """The values in a dtype that the kernels read, or None if there is none."""
    kind = type(values.dtype)
    if kind in _PLAIN_DTYPES:
        return values
    if kind in _CODED_DTYPES:
        return values.to_physical()
    narrow = narrowed(values)
    return None if narrow is values else narrow


def buffers_of(columns: Sequence[pl.Series]) -> list[Buffers]:
    """The buffers of columns that `readable` gave."""
    contents: list[pa.Array] = []
    chunks: list[tuple[int, ...]] = []
    heaps: list[int] = []
    extents = []
    for column in columns:
        first_chunk, start = len(chunks), 0
        for array in pa.chunked_array(column).chunks:  # Strings come as views, without a copy.
            if (kind := _KIND_OF_ARROW_TYPE.get(array.type.id)) is None:
                raise TypeError(f"the kernels cannot read the Arrow type {array.type}")
            validity, values, *own_heaps = [b.address if b else 0 for b in array.buffers()]
            if not array.null_count:
                validity = 0
            chunks.append(
                (start, len(array), array.offset, validity, values, len(heaps), len(own_heaps))
            )
            contents.append(array)
            heaps += own_heaps
            start += len(array)
        extents.append((kind or BIT, first_chunk, len(chunks)))
    all_chunks, all_heaps = _owning(chunks, contents), _owning(heaps, contents)
    return [Buffers(kind, all_chunks[first:stop], all_heaps) for kind, first, stop in extents]


def addresses_of(columns: Sequence[Array]) -> Array:
    """The addresses of some arrays of Float64, which own those arrays as `Buffers` do."""
    contents = [np.ascontiguousarray(column, np.float64) for column in columns]
    return _owning([column.ctypes.data for column in contents], contents)
