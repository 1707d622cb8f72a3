"""Give each distinct value of a column a small code. Code 0 is the missing value.

Every value is hashed as two words, a *head* and a *tail*: a number as its key and 0, and a short
string as its Arrow view. A long string is four words: its view's head, which holds its length and
first four bytes, and its next 24 bytes. If it has more, the last word is a hash of those.

A block is looked up in phases, since each is a far tighter loop than all of them together: find
every row's first slot, then take the rows whose slot holds their value, and stop for the others.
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
WORDS, WORD_BYTES = 4, 28  # What a codebook keeps of a value, and the bytes that this can hold.
ROW, ADDRESS, DETAILS = range(3)  # The columns of `Codebook.details`.
# Odd numbers with well-mixed bits. Unsigned, since Numba takes signed overflow to be impossible.
GOLDEN, SCRAMBLE = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xD6E8FEB86659FD93)
# Unsigned positions spare the check for a negative one.
ONE, TWO, HALF = np.uint64(1), np.uint64(2), np.uint64(32)
PREFETCH_BYTES = 2048  # Long strings mostly lie in the order of their rows.

Words = tuple[int, int, int, int]
Row = int | np.int64


class Codebook(NamedTuple):
    """A hash table with linear probing."""

    slots: Array  # A code, or 0 where free.
    words: Array  # `WORDS` for each code.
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
        np.empty(WORDS * capacity, np.int64),
        np.empty((capacity, DETAILS), np.int64),
    )
    if old is None:
        book.words[:WORDS] = MISSING_HEAD, MISSING_TAIL, 0, 0
    else:
        book.words[: WORDS * code_count] = old.words[: WORDS * code_count]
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
    slots, words, _ = book
    for code in range(1, code_count):
        slot = _first_slot(_words_at(words, np.uint64(code)), slots)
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
            heaps, words = column.heaps[chunk[FIRST_HEAP] :], scratch.words
            _read_strings(pairs, heaps, words, following_values(column, block))
            return _look_up_strings(pairs, heaps, words, row, book, code_count, codes)
    return _look_up_pairs(pairs, following_values(column, block), row, book, code_count, codes)


@step
def _look_up_pairs(
    pairs: Array, ahead: tuple[int, int], row: int, book: Codebook, code_count: int, codes: Array
) -> int:
    slots, known, _ = book
    for i in range(len(codes)):
        codes[i] = _first_slot((pairs[2 * i], pairs[2 * i + 1], 0, 0), slots)

    at, size = np.uint64(0), np.uint64(len(codes))
    while at < size:
        while at < size:
            prefetch(ahead[0] + np.int64(at) * ahead[1])
            code = slots[codes[at]]
            head, tail, _, _ = _words_at(known, np.uint64(code))
            if (head ^ pairs[TWO * at]) | (tail ^ pairs[TWO * at + ONE]):
                break
            codes[at] = code
            at += ONE
        if at < size:
            value = pairs[TWO * at], pairs[TWO * at + ONE], 0, 0
            codes[at] = _find_or_add(book, value, 0, row + np.int64(at), code_count)
            code_count += codes[at] == code_count
            at += ONE
    return code_count


@step
def _read_strings(views: Array, heaps: Array, out: Array, ahead: tuple[int, int]) -> None:
    """Write the four words of each string."""
    for i in range(len(views) // 2):
        prefetch(ahead[0] + i * ahead[1])
        head, first, second, third = views[2 * i], views[2 * i + 1], 0, 0
        length = head & LOW_HALF
        if length > INLINE_BYTES:
            address = _address_of(first, heaps)
            prefetch(address + PREFETCH_BYTES)
            # Near its end the words overlap, so that none is read past it.
            last = address + length - 8
            first, second = word_at(address + 4), word_at(min(address + 12, last))
            third = word_at(last)
            if length > WORD_BYTES:
                third = _hash_of_bytes(address + WORD_BYTES - 8, last)
        out[WORDS * i], out[WORDS * i + 1] = head, first
        out[WORDS * i + 2], out[WORDS * i + 3] = second, third


@step
def _look_up_strings(
    views: Array,
    heaps: Array,
    words: Array,
    row: int,
    book: Codebook,
    code_count: int,
    codes: Array,
) -> int:
    """As `_look_up_pairs`, for strings of which some may be long."""
    slots, known, _ = book
    for i in range(len(codes)):
        codes[i] = _first_slot(_words_at(words, np.uint64(i)), slots)

    at, size = np.uint64(0), np.uint64(len(codes))
    while at < size:
        while at < size:
            code, value = slots[codes[at]], _words_at(words, at)
            if _differ(_words_at(known, np.uint64(code)), value):
                break
            if value[0] & LOW_HALF > WORD_BYTES and _rest_differs(
                book, code, value, _address_of(views[TWO * at + ONE], heaps)
            ):
                break
            codes[at] = code
            at += ONE
        if at < size:
            value, address = _words_at(words, at), 0
            if value[0] & LOW_HALF > WORD_BYTES:
                address = _address_of(views[TWO * at + ONE], heaps)
            codes[at] = _find_or_add(book, value, address, row + np.int64(at), code_count)
            code_count += codes[at] == code_count
            at += ONE
    return code_count


@step
def _find_or_add(book: Codebook, value: Words, address: int, row: Row, new_code: int) -> np.uint32:
    """The value's code. `address` is that of a string too long for its words, or else 0."""
    slots, words, details = book
    if not _differ(value, _words_at(words, np.uint64(0))):
        return np.uint32(0)
    slot = _first_slot(value, slots)
    while slots[slot]:
        code: np.uint32 = slots[slot]
        is_alike = not _differ(_words_at(words, np.uint64(code)), value)
        if is_alike and not (address and _rest_differs(book, code, value, address)):
            return code
        slot = _next_slot(slot, slots)
    slots[slot] = new_code
    for index in range(WORDS):
        words[WORDS * new_code + index] = value[index]
    details[new_code, ROW], details[new_code, ADDRESS] = row, address
    return np.uint32(new_code)


@step
def _words_at(words: Array, position: np.uint64) -> Words:
    at = position * np.uint64(WORDS)
    return words[at], words[at + ONE], words[at + TWO], words[at + TWO + ONE]


@step
def _differ(one: Words, other: Words) -> bool:
    return (one[0] ^ other[0]) | (one[1] ^ other[1]) | (one[2] ^ other[2]) | (
        one[3] ^ other[3]
    ) != 0


@step
def _address_of(tail: int, heaps: Array) -> int:
    """Where a long string lies: the tail of its view names a heap and an offset."""
    return heaps[np.uint32(tail)] + (tail >> 32 & LOW_HALF)  # type: ignore[no-any-return]


@step
def _rest_differs(book: Codebook, code: np.uint32, value: Words, address: int) -> bool:
    """Whether a string differs from that of a code, in the bytes of which its words hold a hash."""
    other, last = book.details[code, ADDRESS], (value[0] & LOW_HALF) - 8
    difference = word_at(address + last) ^ word_at(other + last)
    for offset in range(WORD_BYTES - 8, last, 8):
        difference |= word_at(address + offset) ^ word_at(other + offset)
    return bool(difference != 0)


@step
def _hash_of_bytes(first: int, last: int) -> int:
    """A hash of the words from one address to another."""
    hashed = word_at(last)
    for address in range(first, last, 8):
        hashed = np.int64(_hash(hashed, word_at(address)))
    return hashed  # type: ignore[no-any-return]


@step
def _hash(head: int | np.int64, tail: int) -> np.uint64:
    """Its high bits are the good ones. Two zeros give 0."""
    mixed = np.uint64(head) * GOLDEN
    return ((mixed << HALF | mixed >> HALF) ^ np.uint64(tail)) * SCRAMBLE


@step
def _first_slot(value: Words, slots: Array) -> np.uint64:
    hashed = _hash(value[0] ^ np.int64(_hash(value[2], value[3])), value[1])
    return (hashed >> HALF) * np.uint64(np.uint32(len(slots))) >> HALF


@step
def _next_slot(slot: np.uint64, slots: Array) -> np.uint64:
    return (slot + ONE) & np.uint64(len(slots) - 1)
