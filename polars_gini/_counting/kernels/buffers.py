"""Read a Polars column's Arrow buffers in place, one block of rows at a time."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import polars as pl
from llvmlite import ir
from numba import carray, types
from numba.core import cgutils
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

from polars_gini._counting.kernels.jit import BLOCK, Array, kernel, step

BIT, I8, U8, I16, U16, I32, U32, I64, U64, F32, F64, TEXT = range(12)
KINDS: dict[type, int] = {
    pl.Boolean: BIT,
    pl.Int8: I8,
    pl.UInt8: U8,
    pl.Int16: I16,
    pl.UInt16: U16,
    pl.Int32: I32,
    pl.UInt32: U32,
    pl.Int64: I64,
    pl.UInt64: U64,
    pl.Float32: F32,
    pl.Float64: F64,
    pl.String: TEXT,
    pl.Binary: TEXT,
}
WIDTHS = (0, 1, 1, 2, 2, 4, 4, 8, 8, 4, 8, 16)  # in bytes, by kind
START, LENGTH, OFFSET, VALIDITY, VALUES, FIRST_HEAP = range(6)  # the columns of `Buffers.chunks`
LOWEST, HIGHEST = -(2**63), 2**63 - 1
ONES, DIAGONAL = np.uint64(0x0101010101010101), np.uint64(0x8040201008040201)
LENGTH_BITS = 0xFFFFFFFF
INLINE_BYTES = 12  # Arrow keeps a string this short inside its 16-byte view


# The next block's address and a value's width, for a slow loop to fetch it while it works.
Ahead = tuple[int, int]


_VIEWS = pl.CompatLevel.newest()  # strings as they are, without a copy


class Buffers(NamedTuple):
    kind: int
    chunks: Array
    heaps: Array  # addresses of the buffers that hold long strings


class Block(NamedTuple):
    """Scratch for one block of a column."""

    keys: Array  # integers that sort as the values do; for text, the first half of the view
    tails: Array  # for text, the second half of the view, or the address of a long string
    addresses: Array
    words: Array  # three of each long string
    missing: Array
    listed: Array  # rows of the block that need a second look
    bits: Array  # a bitmap spread to a byte a bit, or a flag for each row
    flags: Array  # the same memory, as bytes


class Readable:
    """A column's buffers, and the reference that keeps them alive."""

    def __init__(self, series: pl.Series) -> None:
        physical = series.to_physical()
        kind = KINDS.get(type(physical.dtype))
        if kind is None:
            physical = _narrowed(physical)
            kind = KINDS[type(physical.dtype)]
        self._arrow = [chunk.to_arrow(compat_level=_VIEWS) for chunk in physical.get_chunks()]
        heaps: list[int] = []
        chunks, start = [], 0
        for chunk in self._arrow:
            validity, values, *rest = (
                buffer.address if buffer else 0 for buffer in chunk.buffers()
            )
            validity *= chunk.null_count > 0
            chunks.append((start, len(chunk), chunk.offset, validity, values, len(heaps)))
            heaps += rest
            start += len(chunk)
        self.buffers = Buffers(
            kind,
            np.array(chunks, np.int64).reshape(-1, 6),
            np.array(heaps, np.int64),
        )


def _narrowed(numbers: pl.Series) -> pl.Series:
    """Float16 and 128-bit numbers in a width that kernels read."""
    narrow = numbers.cast(pl.Float32 if numbers.dtype.is_float() else pl.Int64, strict=False)
    if narrow.null_count() > numbers.null_count():
        raise OverflowError(f"{numbers.dtype} values need more than 64 bits")
    return narrow


def is_readable(dtype: pl.DataType) -> bool:
    return (
        type(dtype) in KINDS or isinstance(dtype, pl.Enum | pl.Categorical) or dtype.is_temporal()
    )


def values_of(keys: Array, dtype: pl.DataType) -> Array:
    """The values behind keys, in the dtype that cells use."""
    if dtype.is_float():
        return np.asarray(flip_negative(keys)).view(np.float64)
    return (keys ^ LOWEST).view(np.uint64) if dtype == pl.UInt64 else keys


def _pointer(context: Any, address: Any) -> Any:
    def build(target: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], target.get_value_type(types.voidptr))

    return types.voidptr(types.int64), build


def _word_at(context: Any, address: Any) -> Any:
    def build(target: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = target.get_value_type(types.CPointer(types.int64))
        return builder.load(builder.inttoptr(arguments[0], word), align=1)

    return types.int64(types.int64), build


def _prefetch(context: Any, address: Any) -> Any:
    def build(target: Any, builder: Any, signature: Any, arguments: Any) -> None:
        at, flag = builder.inttoptr(arguments[0], cgutils.voidptr_t), cgutils.int32_t
        kind = ir.FunctionType(ir.VoidType(), [at.type, flag, flag, flag])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(hint, [at, flag(0), flag(2), flag(1)])  # to read, kept in L2, as data

    return types.void(types.int64), build


prefetch = intrinsic(_prefetch)  # only a hint, so any address is safe
_as_pointer = intrinsic(_pointer)
word_at = intrinsic(_word_at)


@kernel
def flip_negative(bits: Any) -> Any:
    """Turn a float's bits into an integer that sorts as the float does, or back."""
    return bits ^ ((bits >> 63) & HIGHEST)


@kernel
def _array_at(address: int, length: int, dtype: Any) -> Array:
    return carray(_as_pointer(address), length, dtype)  # type: ignore[no-any-return]


@kernel
def new_block() -> Block:
    words, bits = np.zeros((6, BLOCK), np.int64), np.zeros(BLOCK // 8 + 2, np.uint64)
    return Block(
        words[0],
        words[1],
        words[2],
        words[3:],
        np.zeros(BLOCK, np.uint8),
        np.zeros(BLOCK, np.uint32),
        bits,
        bits.view(np.uint8),
    )


@step
def read_block(column: Buffers, start: int, count: int, block: Block) -> Ahead:
    """Fill `block` from `count` rows. A missing row's key is arbitrary."""
    chunks = column.chunks
    index, beyond = 0, len(chunks)
    while beyond - index > 1:
        middle = (index + beyond) // 2
        index, beyond = (middle, beyond) if chunks[middle, START] <= start else (index, middle)

    done = following = 0
    while done < count:
        chunk = chunks[index]
        skipped = start + done - chunk[START]
        size = min(count - done, chunk[LENGTH] - skipped)
        first, limit = chunk[OFFSET] + skipped, chunk[OFFSET] + chunk[LENGTH]
        keys, missing = block.keys[done : done + size], block.missing[done : done + size]
        flags = block.flags[first % 8 :]
        if chunk[VALIDITY]:
            _unpack(chunk[VALIDITY], first, size, limit, block.bits)
            for i in range(size):
                missing[i] = flags[i] ^ 1
        else:
            for i in range(size):
                missing[i] = 0
        if column.kind == TEXT:
            views = _array_at(chunk[VALUES], 2 * limit, np.int64)[2 * first :]
            _read_views(views, column.heaps[chunk[FIRST_HEAP] :], keys, block.tails[done:], missing)
        elif column.kind == BIT:
            _unpack(chunk[VALUES], first, size, limit, block.bits)
            _read_integers(flags, keys, 0)
        else:
            _read_numbers(column.kind, chunk[VALUES], first, limit, keys, missing)
        done += size
        index += 1
        following = chunk[VALUES] + (first + size) * WIDTHS[column.kind]
    return following, WIDTHS[column.kind]


@step
def list_flagged(block: Block, count: int) -> int:
    """List the flagged rows, which are few, eight flags at a time. Gives their number."""
    listed, flags, words, length = block.listed, block.flags, block.bits, 0
    for i in range(count, count + 8):
        flags[i] = 0
    for word in range((count + 7) // 8):
        rest = words[word]
        while rest:
            listed[length] = 8 * word + np.int64(trailing_zeros(rest)) // 8
            length, rest = length + 1, rest & (rest - np.uint64(1))
    return length


@step
def _unpack(address: int, first: int, size: int, limit: int, scratch: Array) -> None:
    """A bitmap's bits as bytes, spread eight at a time."""
    packed = _array_at(address, (limit + 7) // 8, np.uint8)[first // 8 :]
    for i in range((first % 8 + size + 7) // 8):
        one_bit_per_byte = (np.uint64(packed[i]) * ONES) & DIAGONAL
        scratch[i] = ((one_bit_per_byte + np.uint64(0x7F) * ONES) >> np.uint64(7)) & ONES


@step
def _read_numbers(
    kind: int, address: int, first: int, limit: int, keys: Array, missing: Array
) -> None:
    if kind == F64:
        _read_floats(_array_at(address, limit, np.float64)[first:], keys, missing)
    elif kind == F32:
        _read_floats(_array_at(address, limit, np.float32)[first:], keys, missing)
    elif kind in (I64, U64):
        _read_integers(
            _array_at(address, limit, np.int64)[first:], keys, LOWEST if kind == U64 else 0
        )
    elif kind == I32:
        _read_integers(_array_at(address, limit, np.int32)[first:], keys, 0)
    elif kind == U32:
        _read_integers(_array_at(address, limit, np.uint32)[first:], keys, 0)
    elif kind == I16:
        _read_integers(_array_at(address, limit, np.int16)[first:], keys, 0)
    elif kind == U16:
        _read_integers(_array_at(address, limit, np.uint16)[first:], keys, 0)
    elif kind == I8:
        _read_integers(_array_at(address, limit, np.int8)[first:], keys, 0)
    else:
        _read_integers(_array_at(address, limit, np.uint8)[first:], keys, 0)


@step
def _read_integers(values: Array, keys: Array, flip: int) -> None:
    for i in range(len(keys)):
        keys[i] = np.int64(values[i]) ^ flip


@step
def _read_floats(values: Array, keys: Array, missing: Array) -> None:
    for i in range(len(keys)):
        value = np.float64(values[i]) + 0.0  # turns -0.0 into 0.0
        keys[i] = flip_negative(np.float64(value).view(np.int64))
        missing[i] |= value != value


@step
def _read_views(views: Array, heaps: Array, keys: Array, tails: Array, missing: Array) -> None:
    longest = 0
    for i in range(len(keys)):
        # A null's view may hold anything, so it must never be followed.
        present = np.int64(missing[i]) - 1
        keys[i] = views[2 * i] & present
        tails[i] = views[2 * i + 1] & present
        longest = max(longest, keys[i] & LENGTH_BITS)
    if longest > INLINE_BYTES:
        for i in range(len(keys)):
            if keys[i] & LENGTH_BITS > INLINE_BYTES:
                tails[i] = heaps[tails[i] & 0xFFFFFFFF] + ((tails[i] >> 32) & 0xFFFFFFFF)
