"""Give each distinct value of a column a small code."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from polars_gini._counting.kernels.buffers import (
    INLINE_BYTES,
    LENGTH_BITS,
    TEXT,
    Ahead,
    Block,
    Buffers,
    list_flagged,
    prefetch,
    read_block,
    word_at,
)
from polars_gini._counting.kernels.jit import BLOCK, Array, kernel, step

KEY, TAIL = range(2)  # the columns of `Codebook.entries`
ROW, ADDRESS, WORDS = range(3)  # and of `Codebook.examples`, which ends in three words
KEPT_BYTES = 28  # of a long string, in its key and those words, so most need no second look
GOLDEN, HALF = np.uint64(0x9E3779B97F4A7C15), np.uint64(32)
MISSING_KEY, MISSING_TAIL = 0, 1  # no number has a tail, and no empty string has one


class Codebook(NamedTuple):
    """A hash table with linear probing. Code 0 is the missing value."""

    slots: Array  # a code, or 0 where free
    entries: Array  # by code
    examples: Array  # by code: where the value was first seen


@step
def mix(state: Any, word: Any) -> np.uint64:
    """Stir a word into a hash, whose high bits are the good ones.

    Unsigned, since Numba takes signed overflow to be impossible.
    """
    both = np.uint64(state) ^ np.uint64(word)
    return (both ^ (both >> HALF)) * GOLDEN


@kernel
def copied_into(larger: Array, smaller: Array) -> Array:
    target, source = larger.reshape(-1), smaller.reshape(-1)
    for i in range(len(source)):
        target[i] = source[i]
    return larger


@kernel
def new_codebook(span: int) -> Codebook:
    entries = np.empty((1 if span else 2 * BLOCK, 2), np.int64)
    entries[0, KEY], entries[0, TAIL] = MISSING_KEY, MISSING_TAIL
    examples = np.empty((len(entries), WORDS + 3), np.int64)
    examples[0] = 0
    return Codebook(np.zeros(0 if span else _slots_for(1), np.uint32), entries, examples)


@step
def _slots_for(levels: int) -> int:
    """Sparse while the table fits the cache, since a collision takes the slow path."""
    size = 8 * BLOCK
    while size < max(min(32 * levels, 1 << 17), min(8 * levels, 1 << 21), 3 * levels):
        size *= 2
    return size


@step
def is_crowded(book: Codebook, levels: int) -> bool:
    """Whether a block of new values might not fit well."""
    return len(book.entries) < levels + BLOCK or len(book.slots) < _slots_for(levels)


@kernel
def grown(book: Codebook, levels: int) -> Codebook:
    slots, entries, examples = book
    if len(entries) < levels + BLOCK:
        entries = copied_into(np.empty((2 * len(entries), 2), np.int64), entries)
        examples = copied_into(np.empty((len(entries), WORDS + 3), np.int64), examples)
    if len(slots) < _slots_for(levels):
        slots = np.zeros(_slots_for(levels), np.uint32)
        for code in range(1, levels):
            slot = _slot(entries[code, KEY], entries[code, TAIL], len(slots))
            while slots[slot]:
                slot = (slot + 1) & (len(slots) - 1)
            slots[slot] = code
    return Codebook(slots, entries, examples)


@step
def _slot(key: int, tail: int, size: int) -> int:
    return int(np.int64((mix(mix(0, key), tail) >> HALF) * np.uint64(size) >> HALF))


@step
def encode_block(
    column: Buffers, span: int, first: int, block: Block, book: Codebook, levels: int, codes: Array
) -> int:
    count = len(codes)
    ahead = read_block(column, first, count, block)
    keys, tails, missing = block.keys, block.tails, block.missing
    if span:
        for i in range(count):
            codes[i] = 0 if missing[i] else min(keys[i] + 1, span)
        return levels

    is_text, longest, size = column.kind == TEXT, 0, len(book.slots)
    for i in range(count):
        key, tail = keys[i], tails[i]
        keys[i] = key = MISSING_KEY if missing[i] else key
        tails[i] = tail = MISSING_TAIL if missing[i] else tail if is_text else 0
        codes[i], longest = _slot(key, tail, size), max(longest, key & LENGTH_BITS)
    has_long = is_text and longest > INLINE_BYTES
    if has_long:
        _hash_long(block, count)
        for i in range(count):
            codes[i] = _slot(keys[i], tails[i], size)

    levels = _find_all(
        book, levels, block, _try_first_slots(book, block, codes, ahead), first, codes, False
    )
    if has_long:
        levels = _find_all(book, levels, block, _unequal(book, block, codes), first, codes, True)
    return levels


@step
def _try_first_slots(book: Codebook, block: Block, codes: Array, ahead: Ahead) -> int:
    """Turn slots into the codes in them, and list the rows for which that is another value.

    Most values lie in their first slot, and without a branch the loads of many rows overlap.
    """
    slots, words, keys, tails = book.slots, book.entries.reshape(-1), block.keys, block.tails
    flags = block.flags
    for i in range(len(codes)):
        prefetch(ahead[0] + i * ahead[1])
        codes[i] = code = slots[codes[i]]
        at = np.uint64(code) * np.uint64(2)
        flags[i] = (words[at] ^ keys[i]) | (words[at + np.uint64(1)] ^ tails[i]) != 0
    return list_flagged(block, len(codes))


@step
def _unequal(book: Codebook, block: Block, codes: Array) -> int:
    """List the rows whose long string only hashes like their code's."""
    examples, keys, flags = book.examples, block.keys, block.flags
    first, second, third = block.words[0], block.words[1], block.words[2]
    longest = 0
    for i in range(len(codes)):
        kept = examples[codes[i]]
        flags[i] = (kept[WORDS] ^ first[i]) | (kept[WORDS + 1] ^ second[i]) | (
            kept[WORDS + 2] ^ third[i]
        ) != 0
        longest = max(longest, keys[i] & LENGTH_BITS)
    for i in range(len(codes) if longest > KEPT_BYTES else 0):
        length = keys[i] & LENGTH_BITS
        flags[i] |= length > KEPT_BYTES and _differ(
            block.addresses[i], examples[codes[i], ADDRESS], length
        )
    return list_flagged(block, len(codes))


@step
def _find_all(
    book: Codebook, levels: int, block: Block, missed: int, first: int, codes: Array, by_bytes: bool
) -> int:
    """Probe for the codes of the misses, adding the new values. Gives the number of codes."""
    slots, entries, examples = book
    keys, tails, addresses = block.keys, block.tails, block.addresses
    for miss in range(missed):
        i = block.listed[miss]
        key, tail, code = keys[i], tails[i], 0
        slot = _slot(key, tail, len(slots))
        while key != MISSING_KEY or tail != MISSING_TAIL:
            code = int(np.int64(slots[slot]))
            if not code:
                slots[slot] = code = levels
                entries[code, KEY], entries[code, TAIL] = key, tail
                examples[code, ROW], examples[code, ADDRESS] = first + i, addresses[i]
                for word in range(3):
                    examples[code, WORDS + word] = (
                        block.words[word, i] if key & LENGTH_BITS > INLINE_BYTES else 0
                    )
                levels += 1
            is_alike = entries[code, KEY] == key and entries[code, TAIL] == tail
            if is_alike and not (
                by_bytes and _differ(addresses[i], examples[code, ADDRESS], key & LENGTH_BITS)
            ):
                break
            slot = (slot + 1) & (len(slots) - 1)
        codes[i] = code
    return levels


@step
def _hash_long(block: Block, count: int) -> None:
    """Move each long string's address out of its tail, and put its hash there."""
    keys, tails, addresses = block.keys, block.tails, block.addresses
    first, second, third = block.words[0], block.words[1], block.words[2]
    for i in range(count):
        length, address, a, b, c = keys[i] & LENGTH_BITS, tails[i], 0, 0, 0
        if length > INLINE_BYTES:
            prefetch(address + 2048)
            state, at = np.uint64(0), KEPT_BYTES
            while at < length:
                a, b, c = _three_words(address, at, length)
                state, at = _stirred(state, a, b, c), at + 24
            a, b, c = _three_words(address, 4, length)  # the key holds the first four bytes
            addresses[i], tails[i] = address, np.int64(state)
        first[i], second[i], third[i] = a, b, c
    for i in range(count):
        hashed = np.int64(_stirred(np.uint64(tails[i]), first[i], second[i], third[i]))
        tails[i] = hashed if keys[i] & LENGTH_BITS > INLINE_BYTES else tails[i]


@step
def _stirred(state: np.uint64, a: int, b: int, c: int) -> np.uint64:
    return mix(mix(mix(state, 0), a), b) ^ np.uint64(c)


@step
def _differ(address: int, other: int, length: int) -> bool:
    at = 4
    while True:
        these, those = _three_words(address, at, length), _three_words(other, at, length)
        if (these[0] ^ those[0]) | (these[1] ^ those[1]) | (these[2] ^ those[2]):
            return True
        at += 24
        if at >= length:
            return False


@step
def _three_words(address: int, at: int, length: int) -> tuple[int, int, int]:
    """24 bytes of a string. Near its end the words overlap, so that none reads past it."""
    last = length - 8
    return (
        word_at(address + min(at, last)),
        word_at(address + min(at + 8, last)),
        word_at(address + min(at + 16, last)),
    )
