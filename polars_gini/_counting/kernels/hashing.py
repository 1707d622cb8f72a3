"""Give each distinct value of a column a small code, and count rows by those codes."""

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
    new_block,
    prefetch,
    read_block,
    word_at,
)
from polars_gini._counting.kernels.jit import BLOCK, Array, kernel, step
from polars_gini._counting.kernels.sums import Outcomes, add_rows, new_table, place_in_groups

KEY, TAIL = range(2)  # the columns of `Codebook.entries`
ROW, ADDRESS = range(2)  # and of `Codebook.examples`
GOLDEN, HALF = np.uint64(0x9E3779B97F4A7C15), np.uint64(32)
# Adding to one sum row after row waits on the last addition, so few cells get several sums each.
FEW_CELLS, LANES = 128, 8
MISSING_KEY, MISSING_TAIL = 0, 1  # no number has a tail, and no empty string has one


class Codebook(NamedTuple):
    """A hash table with linear probing. Code 0 is the missing value."""

    slots: Array  # a code, or 0 where free
    entries: Array  # by code
    examples: Array  # by code: where the value was first seen


@kernel
def count_labels(
    column: Buffers, span: int, start: int, stop: int, outcomes: Outcomes, most: int
) -> tuple[Array, Array, bool]:
    """Sums by level, a row that shows each level, and whether `most` levels were enough.

    With a `span`, the values are already codes below it and need no hashing.
    """
    block, places = new_block(), np.empty(BLOCK, np.uint32)
    book, levels = _new_codebook(span), span + 1
    table, lanes = new_table(0, outcomes), 1
    for first in range(start, stop, BLOCK):
        codes = places[: min(BLOCK, stop - first)]
        if not span and _is_crowded(book, levels):
            book = _grown(book, levels)
        levels = _encode_block(column, span, first, block, book, levels, codes)
        if levels > most:
            return table, book.examples[:0, ROW].copy(), False
        if first == start and levels * outcomes.group_count * outcomes.class_count <= FEW_CELLS:
            lanes = LANES
        if len(table) <= levels * lanes * outcomes.group_count:
            room = levels if span else min(2 * levels, most)
            table = _copied_into(new_table(room * lanes * outcomes.group_count, outcomes), table)
        for i in range(len(codes) if lanes > 1 else 0):
            codes[i] = codes[i] * LANES + i % LANES
        place_in_groups(codes, first, outcomes)
        add_rows(table, codes, first, outcomes)
    return _folded(table[1:], levels, lanes, outcomes), book.examples[:levels, ROW].copy(), True


@kernel
def encode_labels(
    column: Buffers, span: int, start: int, out: Array, most: int
) -> tuple[Array, bool]:
    """Write codes to `out`. Gives a row that shows each code, and whether `most` were enough."""
    block, scratch = new_block(), np.empty(BLOCK, np.uint32)
    book, levels = _new_codebook(span), span + 1
    for done in range(0, len(out), BLOCK):
        codes, written = scratch[: min(BLOCK, len(out) - done)], out[done:]
        if not span and _is_crowded(book, levels):
            book = _grown(book, levels)
        levels = _encode_block(column, span, start + done, block, book, levels, codes)
        if levels > most:
            break
        for i in range(len(codes)):
            written[i] = codes[i]
    return book.examples[:levels, ROW].copy(), levels <= most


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
    return table[1:]


@kernel
def _folded(table: Array, levels: int, lanes: int, outcomes: Outcomes) -> Array:
    """The table with each level's lanes added up."""
    places = levels * outcomes.group_count
    if lanes == 1 or not len(table):
        return table[:places]
    folded = new_table(places, outcomes)[1:]
    target, source, width = folded.reshape(-1), table.reshape(-1), folded.size // levels
    for lane in range(levels * lanes):
        for i in range(width):
            target[lane // lanes * width + i] += source[lane * width + i]
    return folded


@step
def mix(state: Any, word: Any) -> np.uint64:
    """Stir a word into a hash, whose high bits are the good ones.

    Unsigned, since Numba takes signed overflow to be impossible.
    """
    both = np.uint64(state) ^ np.uint64(word)
    return (both ^ (both >> HALF)) * GOLDEN


@kernel
def _copied_into(larger: Array, smaller: Array) -> Array:
    target, source = larger.reshape(-1), smaller.reshape(-1)
    for i in range(len(source)):
        target[i] = source[i]
    return larger


@kernel
def _new_codebook(span: int) -> Codebook:
    entries = np.empty((1 if span else 2 * BLOCK, 2), np.int64)
    entries[0, KEY], entries[0, TAIL] = MISSING_KEY, MISSING_TAIL
    examples = np.empty_like(entries)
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
def _is_crowded(book: Codebook, levels: int) -> bool:
    """Whether a block of new values might not fit well."""
    return len(book.entries) < levels + BLOCK or len(book.slots) < _slots_for(levels)


@kernel
def _grown(book: Codebook, levels: int) -> Codebook:
    slots, entries, examples = book
    if len(entries) < levels + BLOCK:
        entries = _copied_into(np.empty((2 * len(entries), 2), np.int64), entries)
        examples = _copied_into(np.empty_like(entries), examples)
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
def _encode_block(
    column: Buffers, span: int, first: int, block: Block, book: Codebook, levels: int, codes: Array
) -> int:
    count = len(codes)
    ahead = read_block(column, first, count, block)
    keys, tails, missing, addresses = block.keys, block.tails, block.missing, block.addresses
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
        _hash_long(keys[:count], tails, addresses)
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
    examples, keys, addresses, flags = (
        book.examples.reshape(-1),
        block.keys,
        block.addresses,
        block.flags,
    )
    for i in range(len(codes)):
        length, example = keys[i] & LENGTH_BITS, examples[np.uint64(2 * codes[i] + ADDRESS)]
        flags[i] = length > INLINE_BYTES and _differ(addresses[i], example, length)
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
def _hash_long(keys: Array, tails: Array, addresses: Array) -> None:
    """Move each long string's address out of its tail, and put its hash there."""
    for i in range(len(keys)):
        length, address = keys[i] & LENGTH_BITS, tails[i]
        if length > INLINE_BYTES:
            prefetch(address + 2048)
            a, b, c = _three_words(address, 4, length)  # the key holds the first four bytes
            state, at = mix(mix(a, 0), b) ^ np.uint64(c), 28
            while at < length:
                a, b, c = _three_words(address, at, length)
                state, at = mix(mix(mix(state, 0), a), b) ^ np.uint64(c), at + 24
            addresses[i], tails[i] = address, np.int64(state)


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
