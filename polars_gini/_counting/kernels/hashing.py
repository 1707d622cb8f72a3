"""Give each distinct value of a column a small code. Code 0 is the missing value.

Every value is hashed as two words: a number as its key and 0, and a string as its Arrow view,
whose *head* holds its length and first four bytes. The *tail* holds the rest of a short string,
and else says where the whole lies.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from polars_gini._counting.kernels.blocks import (
    Block,
    Scratch,
    array_at,
    following_values,
    prefetch,
    read_keys,
    read_missing,
    word_at,
)
from polars_gini._counting.kernels.buffers import (
    FIRST_HEAP,
    HEAP_COUNT,
    TEXT,
    VALIDITY,
    VALUES,
    Buffers,
)
from polars_gini._counting.kernels.jit import BLOCK, kernel, step
from polars_gini._scoring.arrays import Array

MISSING_HEAD, MISSING_TAIL = 0, 1  # No number has a tail, and no empty string has one.
LOW_HALF = 0xFFFFFFFF
INLINE_BYTES = 12  # Arrow keeps a string this short inside its view.
KEPT_BYTES = 28  # Of a long string, so many are kept in the book: its head and three words.
ROW, HASH, ADDRESS, SECOND, THIRD, DETAILS = range(6)  # The columns of `Codebook.details`.
# Odd numbers with well-mixed bits. Unsigned, since Numba takes signed overflow to be impossible.
GOLDEN, SCRAMBLE = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xD6E8FEB86659FD93)
HALF = np.uint64(32)


class Codebook(NamedTuple):
    """A hash table with linear probing."""

    slots: Array  # A code, or 0 where free.
    words: Array  # Two for each code: its head, and its tail or a long string's next eight bytes.
    details: Array  # By code. `ROW` is where the value was first seen.

    @property
    def capacity(self) -> int:
        return len(self.details)


NO_BOOK = Codebook(np.empty(0, np.uint32), np.empty(0, np.int64), np.empty((0, DETAILS), np.int64))


def new_codebook(capacity: int, old: Codebook | None = None, code_count: int = 1) -> Codebook:
    """A book with room for `capacity` codes, which holds the first `code_count` of an old one."""
    # Sparse while it fits the cache, since a collision costs a mispredicted branch.
    slot_count = max(min(8 * capacity, 1 << 19), 2 * capacity)
    book = Codebook(
        np.zeros(1 << (slot_count - 1).bit_length(), np.uint32),
        np.empty(2 * capacity, np.int64),
        np.empty((capacity, DETAILS), np.int64),
    )
    if old is None:
        book.words[0], book.words[1] = MISSING_HEAD, MISSING_TAIL
    else:
        book.words[: 2 * code_count] = old.words[: 2 * code_count]
        book.details[:code_count] = old.details[:code_count]
        fill_slots(book, code_count)
    return book


def with_room(book: Codebook, code_count: int) -> Codebook:
    """The book, or a larger one if another block might not fit in it."""
    if book is NO_BOOK or code_count + BLOCK <= book.capacity:
        return book
    return new_codebook(4 * book.capacity, book, code_count)


@kernel
def fill_slots(book: Codebook, code_count: int) -> None:
    slots = book.slots
    for code in range(1, code_count):
        slot = _first_slot(np.uint64(book.details[code, HASH]), slots)
        while slots[slot]:
            slot = _next_slot(slot, slots)
        slots[slot] = code


@step
def has_room(book: Codebook, code_count: int) -> bool:
    return code_count + BLOCK <= len(book.details)


@step
def hash_block(
    column: Buffers, block: Block, row: int, book: Codebook, code_count: int, scratch: Scratch
) -> int:
    """Write the codes of a block that starts at `row` to `places`. Gives the number of codes."""
    chunk, size, missing = block.chunk, block.size, scratch.missing
    pairs, codes = scratch.keys[: 2 * size], scratch.places[:size]
    if column.kind != TEXT:
        keys = scratch.keys[BLOCK:]
        read_keys(column.kind, block, keys, missing)
        for i in range(size):
            pairs[2 * i] = MISSING_HEAD if missing[i] else keys[i]
            pairs[2 * i + 1] = MISSING_TAIL if missing[i] else 0
    else:
        views = array_at(chunk[VALUES] + 16 * block.first, 2 * size, np.int64)
        if chunk[VALIDITY]:
            # A null's view may hold anything, so it must never be followed.
            read_missing(block, missing)
            for i in range(size):
                is_missing = np.int64(missing[i])
                pairs[2 * i] = views[2 * i] & (is_missing - 1)
                pairs[2 * i + 1] = views[2 * i + 1] & (is_missing - 1) | is_missing
        else:
            pairs = views
        if chunk[HEAP_COUNT]:
            heaps = column.heaps[chunk[FIRST_HEAP] :]
            return _look_up_strings(pairs, heaps, row, book, code_count, codes)
    return _look_up_pairs(pairs, following_values(column, block), row, book, code_count, codes)


@step
def _look_up_pairs(
    pairs: Array, ahead: tuple[int, int], row: int, book: Codebook, code_count: int, codes: Array
) -> int:
    slots, words, details = book
    for i in range(len(codes)):
        prefetch(ahead[0] + i * ahead[1])
        head, tail = pairs[2 * i], pairs[2 * i + 1]
        hashed = _hash(head, tail)
        slot = _first_slot(hashed, slots)
        code = slots[slot]
        while _differs(words, code, head, tail):
            if code:
                slot = _next_slot(slot, slots)
            else:
                _add(book, slot, code_count, (head, tail, 0, 0), row + i, hashed)
                details[code_count, ADDRESS] = 0
                code_count += 1
            code = slots[slot]
        codes[i] = code
    return code_count


@step
def _look_up_strings(
    views: Array, heaps: Array, row: int, book: Codebook, code_count: int, codes: Array
) -> int:
    """As `_look_up_pairs`, for views of which some may be long."""
    slots, words, details = book
    for i in range(len(codes)):
        head, first = views[2 * i], views[2 * i + 1]
        length, address, second, third, rest = head & LOW_HALF, 0, 0, 0, np.uint64(0)
        if length > INLINE_BYTES:
            address = heaps[np.uint32(first)] + (first >> 32 & LOW_HALF)
            # Near its end the words overlap, so that none is read past it.
            last = address + length - 8
            first, second, third = (
                word_at(address + 4),
                word_at(min(address + 12, last)),
                word_at(min(address + 20, last)),
            )
            rest = _hash(second, third)
            for at in range(address + KEPT_BYTES, address + length, 8):
                rest = _hash(np.int64(rest), word_at(min(at, last)))
        hashed = _hash(head ^ np.int64(rest), first)
        slot = _first_slot(hashed, slots)
        code = slots[slot]
        while _differs(words, code, head, first) or (
            length > INLINE_BYTES
            and (
                (details[code, SECOND] ^ second) | (details[code, THIRD] ^ third)
                or (length > KEPT_BYTES and _rest_differs(address, details[code, ADDRESS], length))
            )
        ):
            if code:
                slot = _next_slot(slot, slots)
            else:
                _add(book, slot, code_count, (head, first, second, third), row + i, hashed)
                details[code_count, ADDRESS] = address
                code_count += 1
            code = slots[slot]
        codes[i] = code
    return code_count


@step
def _hash(head: int | np.int64, tail: int) -> np.uint64:
    """Its high bits are the good ones."""
    mixed = np.uint64(head) * GOLDEN
    return ((mixed << HALF | mixed >> HALF) ^ np.uint64(tail)) * SCRAMBLE


@step
def _first_slot(hashed: np.uint64, slots: Array) -> np.uint64:
    return (hashed >> HALF) * np.uint64(len(slots)) >> HALF


@step
def _next_slot(slot: np.uint64, slots: Array) -> np.uint64:
    return (slot + np.uint64(1)) & np.uint64(len(slots) - 1)


@step
def _differs(words: Array, code: np.uint32, head: int, tail: int) -> bool:
    at = np.uint64(code) * np.uint64(2)
    return (words[at] ^ head) | (words[at + np.uint64(1)] ^ tail) != 0  # type: ignore[no-any-return]


@step
def _rest_differs(address: int, other: int, length: int) -> bool:
    difference = 0
    for offset in range(KEPT_BYTES, length, 8):
        at = min(offset, length - 8)
        difference |= word_at(address + at) ^ word_at(other + at)
    return difference != 0


@step
def _add(
    book: Codebook,
    slot: np.uint64,
    code: int,
    words: tuple[int, int, int, int],
    row: int,
    hashed: np.uint64,
) -> None:
    book.slots[slot] = code
    book.words[2 * code], book.words[2 * code + 1] = words[0], words[1]
    details = book.details[code]
    details[ROW], details[HASH], details[SECOND], details[THIRD] = row, hashed, words[2], words[3]
