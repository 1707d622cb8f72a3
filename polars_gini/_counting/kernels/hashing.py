"""Give each distinct value of a column a small code, and count rows by those codes."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from polars_gini._counting.kernels.buffers import (
    INLINE_BYTES,
    TEXT,
    Block,
    Buffers,
    new_block,
    read_block,
    word_at,
)
from polars_gini._counting.kernels.jit import BLOCK, Array, kernel
from polars_gini._counting.kernels.sums import Outcomes, add_rows, new_table, place_in_groups

KEY, TAIL, ADDRESS, ROW = range(4)  # the columns of `Codebook.entries`
GOLDEN = np.uint64(0x9E3779B97F4A7C15)
MISSING_KEY, MISSING_TAIL = 0, 1  # no number has a tail, and no empty string has one


class Codebook(NamedTuple):
    """A hash table with linear probing. Code 0 is the missing value."""

    slots: Array  # 1 + a code, or 0 where free
    entries: Array  # by code


@kernel
def count_labels(
    column: Buffers, span: int, start: int, stop: int, outcomes: Outcomes, most: int
) -> tuple[Array, Array, bool]:
    """Sums by level, a row that shows each level, and whether `most` levels were enough.

    With a `span`, the values are already codes below it and need no hashing.
    """
    block, places = new_block(), np.empty(BLOCK, np.uint32)
    book, levels = _new_codebook(span), span + 1
    table = new_table(0, outcomes)
    for first in range(start, stop, BLOCK):
        codes = places[: min(BLOCK, stop - first)]
        book, levels = _encode_block(column, span, first, block, book, levels, codes)
        if levels > most:
            return table, book.entries[:0, ROW].copy(), False
        if len(table) <= levels * outcomes.group_count:
            room = levels if span else min(2 * levels, most)
            table = _copied_into(new_table(room * outcomes.group_count, outcomes), table)
        place_in_groups(codes, first, outcomes)
        add_rows(table, codes, first, outcomes)
    return table[: 1 + levels * outcomes.group_count], book.entries[:levels, ROW].copy(), True


@kernel
def encode_labels(
    column: Buffers, span: int, start: int, out: Array, most: int
) -> tuple[Array, bool]:
    """Write codes to `out`. Gives a row that shows each code, and whether `most` were enough."""
    block, scratch = new_block(), np.empty(BLOCK, np.uint32)
    book, levels = _new_codebook(span), span + 1
    for done in range(0, len(out), BLOCK):
        codes, written = scratch[: min(BLOCK, len(out) - done)], out[done:]
        book, levels = _encode_block(column, span, start + done, block, book, levels, codes)
        if levels > most:
            break
        for i in range(len(codes)):
            written[i] = codes[i]
    return book.entries[:levels, ROW].copy(), levels <= most


@kernel
def recode(codes: Array, mapping: Array) -> None:
    for i in range(len(codes)):
        codes[i] = mapping[codes[i]]


@kernel
def count_pairs(left: Array, right: Array, shape: tuple[int, int], outcomes: Outcomes) -> Array:
    """Sums by the pair of codes in two columns."""
    table = new_table(shape[0] * shape[1] * outcomes.group_count, outcomes)
    scratch = np.empty(BLOCK, np.uint32)
    for first in range(0, len(left), BLOCK):
        places, these, those = scratch[: min(BLOCK, len(left) - first)], left[first:], right[first:]
        for i in range(len(places)):
            places[i] = these[i] * shape[1] + those[i]
        place_in_groups(places, first, outcomes)
        add_rows(table, places, first, outcomes)
    return table


@kernel
def mix(state: Any, word: Any) -> np.uint64:
    """Stir a word into a hash. Unsigned, since Numba takes signed overflow to be impossible."""
    product = (np.uint64(state) ^ np.uint64(word)) * GOLDEN
    return product ^ (product >> np.uint64(29))


@kernel
def _copied_into(larger: Array, smaller: Array) -> Array:
    target, source = larger.reshape(-1), smaller.reshape(-1)
    for i in range(len(source)):
        target[i] = source[i]
    return larger


@kernel
def _new_codebook(span: int) -> Codebook:
    entries = np.empty((span + 1 if span else 2 * BLOCK, 4), np.int64)
    entries[: span + 1] = -1
    entries[0, KEY], entries[0, TAIL] = MISSING_KEY, MISSING_TAIL
    return _rehashed(entries, 0 if span else 1)


@kernel
def _slots_for(levels: int) -> int:
    """Sparse while the table fits the cache, since a collision costs a mispredicted branch."""
    return max(8 * BLOCK, min(16 * levels, 1 << 18), 3 * levels)


@kernel
def _rehashed(entries: Array, levels: int) -> Codebook:
    size = 1
    while levels and size < _slots_for(levels):
        size *= 2
    slots = np.zeros(size, np.uint32)
    for code in range(levels):
        slot = _slot(entries[code, KEY], entries[code, TAIL], size)
        while slots[slot]:
            slot = np.uint64((slot + np.uint64(1)) & np.uint64(size - 1))
        slots[slot] = code + 1
    return Codebook(slots, entries)


@kernel
def _slot(key: int, tail: int, size: int) -> np.uint64:
    return (mix(mix(0, key), tail) >> np.uint64(32)) & np.uint64(size - 1)


@kernel
def _encode_block(
    column: Buffers, span: int, first: int, block: Block, book: Codebook, levels: int, codes: Array
) -> tuple[Codebook, int]:
    count = len(codes)
    read_block(column, first, count, block)
    keys, tails, missing = block.keys, block.tails, block.missing
    if span:
        for i in range(count):
            codes[i] = 0 if missing[i] else min(keys[i] + 1, span)
        return book, levels

    if len(book.entries) < levels + count:
        larger = _copied_into(np.empty((2 * len(book.entries), 4), np.int64), book.entries)
        book = Codebook(book.slots, larger)
    if len(book.slots) < _slots_for(levels):
        book = _rehashed(book.entries, levels)

    is_text, longest = column.kind == TEXT, 0
    for i in range(count):
        keys[i] = MISSING_KEY if missing[i] else keys[i]
        tails[i] = MISSING_TAIL if missing[i] else tails[i] * is_text
        longest = max(longest, keys[i] & 0xFFFFFFFF)
    if is_text and longest > INLINE_BYTES:
        return book, _look_up(keys, tails, first, book, levels, codes, _hash_long(block, count))
    return book, _look_up(keys, tails, first, book, levels, codes, None)


@kernel
def _hash_long(block: Block, count: int) -> Array:
    """Put each long string's hash in place of its address. Gives the addresses, else 0."""
    addresses = np.zeros(count, np.int64)
    for i in range(count):
        length, address = block.keys[i] & 0xFFFFFFFF, block.tails[i]
        if length > INLINE_BYTES:
            mixed = np.uint64(0)
            # Four words a turn, the last ones overlapping: most strings need one turn.
            for at in range(0, length, 32):
                for step in range(0, 32, 8):
                    mixed = mix(mixed, word_at(address + min(at + step, length - 8)))
            addresses[i], block.tails[i] = address, np.int64(mixed)
    return addresses


@kernel
def _same_bytes(address: int, other: int, length: int) -> bool:
    difference = 0
    for at in range(0, length, 32):
        for step in range(0, 32, 8):
            offset = min(at + step, length - 8)
            difference |= word_at(address + offset) ^ word_at(other + offset)
    return difference == 0


@kernel
def _look_up(
    keys: Array,
    tails: Array,
    first: int,
    book: Codebook,
    levels: int,
    codes: Array,
    addresses: Array | None,
) -> int:
    slots, entries = book.slots, book.entries.reshape(-1)
    size = len(slots)
    for i in range(len(codes)):
        codes[i] = _slot(keys[i], tails[i], size)
    for i in range(len(codes)):
        key, tail, slot = keys[i], tails[i], codes[i]
        while True:
            found = np.int64(slots[slot]) - 1
            if found < 0:
                found, at = levels, 4 * levels
                entries[at + KEY], entries[at + TAIL], entries[at + ROW] = key, tail, first + i
                entries[at + ADDRESS] = 0 if addresses is None else addresses[i]
                levels += 1
                slots[slot] = levels
                break
            at = 4 * found
            if entries[at + KEY] == key and entries[at + TAIL] == tail:
                if addresses is None or not addresses[i]:
                    break
                if _same_bytes(addresses[i], entries[at + ADDRESS], key & 0xFFFFFFFF):
                    break
            slot = np.uint32((slot + 1) & (size - 1))
        codes[i] = found
    return levels
