"""Read a column block by block. Only this module and `hashing` follow raw addresses."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from polars_gini._counting.kernels.buffers import (
    BIT,
    F32,
    F64,
    I8,
    I16,
    I32,
    LENGTH,
    OFFSET,
    START,
    U8,
    U16,
    U32,
    U64,
    VALIDITY,
    VALUES,
    Buffers,
)
from polars_gini._counting.kernels.jit import BLOCK, step
from polars_gini._scoring import keys as sort_keys
from polars_gini._scoring.arrays import Array
from polars_gini._scoring.keys import LOWEST_KEY

LOW_BITS, DIAGONAL = np.uint64(0x0101010101010101), np.uint64(0x8040201008040201)
VALUE_BYTES = np.array([0, 1, 1, 2, 2, 4, 4, 8, 8, 4, 8, 16])  # By kind.

float_key, is_nan = step(sort_keys.float_key), step(sort_keys.is_nan)


class Scratch(NamedTuple):
    """Room for one block."""

    keys: Array  # Twice as long, so that it can hold a pair of words for each row.
    words: Array  # Four for each row, for long strings.
    places: Array
    missing: Array  # 1 or 0. It is read and written eight at a time, so it has some to spare.


class Block(NamedTuple):
    """Some rows that lie in one chunk."""

    chunk: Array
    first: int  # Within the chunk's buffers.
    size: int


def new_scratch() -> Scratch:
    return Scratch(
        np.empty(2 * BLOCK, np.int64),
        np.empty(4 * BLOCK, np.int64),
        np.empty(BLOCK, np.uint32),
        np.empty(BLOCK + 8, np.uint8),
    )


def _view_array(context: Any, address: Any, size: Any, dtype: Any) -> Any:
    """As `numba.carray`, which cannot be compiled without reference counts."""
    kind = types.Array(dtype.dtype, 1, "C")

    def build(target: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = target.make_array(kind)(target, builder)
        data, width = builder.inttoptr(arguments[0], array.data.type), kind.dtype.bitwidth // 8
        layout = {"shape": [arguments[1]], "strides": [cgutils.intp_t(width)], "itemsize": width}
        target.populate_array(array, data=data, meminfo=None, **layout)
        return array._getvalue()

    return kind(types.int64, types.intp, dtype), build


def _load_word(context: Any, address: Any) -> Any:
    def build(target: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = target.get_value_type(types.CPointer(types.int64))
        return builder.load(builder.inttoptr(arguments[0], word), align=1)

    return types.int64(types.int64), build


def _prefetch(context: Any, address: Any) -> Any:
    def build(target: Any, builder: Any, signature: Any, arguments: Any) -> None:
        at, flag = builder.inttoptr(arguments[0], cgutils.voidptr_t), cgutils.int32_t
        kind = ir.FunctionType(ir.VoidType(), [at.type, flag, flag, flag])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(hint, [at, flag(0), flag(2), flag(1)])  # To read, kept in L2, as data.

    return types.void(types.int64), build


array_at = intrinsic(_view_array)
word_at = intrinsic(_load_word)
prefetch = intrinsic(_prefetch)  # Only a hint, so any address is safe.


@step
def block_at(column: Buffers, row: int, stop: int) -> Block:
    """The longest block from `row` on that ends by `stop`."""
    chunks = column.chunks
    index, beyond = 0, len(chunks)
    while beyond - index > 1:
        middle = (index + beyond) // 2
        index, beyond = (middle, beyond) if chunks[middle, START] <= row else (index, middle)
    chunk = chunks[index]
    skipped = row - chunk[START]
    return Block(chunk, chunk[OFFSET] + skipped, min(BLOCK, stop - row, chunk[LENGTH] - skipped))


@step
def following_values(column: Buffers, block: Block) -> tuple[int, int]:
    """The next block's address and a value's width, for a slow loop to fetch it while it works."""
    width = VALUE_BYTES[column.kind]
    return block.chunk[VALUES] + (block.first + block.size) * width, width


@step
def read_missing(block: Block, missing: Array) -> None:
    if block.chunk[VALIDITY]:
        _unpack_bits(block.chunk[VALIDITY], block, missing, LOW_BITS)
    else:
        for i in range(block.size):
            missing[i] = 0


@step
def read_keys(kind: int, block: Block, keys: Array, missing: Array) -> None:
    """The sort keys of a block of numbers, and which are missing. A missing one's is arbitrary."""
    size, start = block.size, block.chunk[VALUES] + block.first * VALUE_BYTES[kind]
    if kind == BIT:
        _unpack_bits(block.chunk[VALUES], block, missing, np.uint64(0))
        _widen(missing[:size], keys)
    read_missing(block, missing)
    if kind == F64:
        _read_floats(array_at(start, size, np.float64), keys, missing)
    elif kind == F32:
        _read_floats(array_at(start, size, np.float32), keys, missing)
    elif kind == I32:
        _widen(array_at(start, size, np.int32), keys)
    elif kind == U32:
        _widen(array_at(start, size, np.uint32), keys)
    elif kind == I16:
        _widen(array_at(start, size, np.int16), keys)
    elif kind == U16:
        _widen(array_at(start, size, np.uint16), keys)
    elif kind == I8:
        _widen(array_at(start, size, np.int8), keys)
    elif kind == U8:
        _widen(array_at(start, size, np.uint8), keys)
    elif kind != BIT:
        words, flip = array_at(start, size, np.int64), LOWEST_KEY if kind == U64 else 0
        for i in range(size):
            keys[i] = words[i] ^ flip


@step
def _widen(values: Array, keys: Array) -> None:
    for i in range(len(values)):
        keys[i] = values[i]


@step
def _read_floats(values: Array, keys: Array, missing: Array) -> None:
    for i in range(len(values)):
        bits = np.float64(values[i]).view(np.int64)
        keys[i] = float_key(bits)
        missing[i] |= is_nan(bits)


@step
def _unpack_bits(address: int, block: Block, out: Array, flip: np.uint64) -> None:
    """Spread a block's bits to a byte each, eight at a time."""
    shift, count = block.first % 8, (block.size + 7) // 8
    packed = array_at(address + block.first // 8, (shift + block.size + 7) // 8, np.uint8)
    words = array_at(np.int64(out.ctypes.data), len(out) // 8, np.uint64)
    for i in range(count):
        byte = np.uint64(packed[i])
        if shift:
            following = np.uint64(packed[min(i + 1, len(packed) - 1)])
            byte = (byte | following << np.uint64(8)) >> np.uint64(shift) & np.uint64(0xFF)
        one_bit_per_byte = (byte * LOW_BITS) & DIAGONAL
        words[i] = (
            (one_bit_per_byte + np.uint64(0x7F) * LOW_BITS) >> np.uint64(7)
        ) & LOW_BITS ^ flip
