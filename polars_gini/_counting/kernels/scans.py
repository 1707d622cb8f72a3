"""The kernels that read a whole column of labels, to count its rows or to write its codes."""

from __future__ import annotations

import numpy as np

from polars_gini._counting.kernels.buffers import Buffers, new_block
from polars_gini._counting.kernels.hashing import (
    ROW,
    copied_into,
    encode_block,
    grown,
    is_crowded,
    new_codebook,
)
from polars_gini._counting.kernels.jit import BLOCK, Array, kernel
from polars_gini._counting.kernels.sums import Outcomes, add_rows, new_table, place_in_groups

# Adding to one sum row after row waits on the last addition, so few cells get several sums each.
FEW_CELLS, LANES = 128, 8


@kernel
def count_labels(
    column: Buffers, span: int, start: int, stop: int, outcomes: Outcomes, most: int
) -> tuple[Array, Array, bool]:
    """Sums by level, a row that shows each level, and whether `most` levels were enough.

    With a `span`, the values are already codes below it and need no hashing.
    """
    block, places = new_block(), np.empty(BLOCK, np.uint32)
    book, levels = new_codebook(span), span + 1
    table, lanes = new_table(0, outcomes), 1
    for first in range(start, stop, BLOCK):
        codes = places[: min(BLOCK, stop - first)]
        if not span and is_crowded(book, levels):
            book = grown(book, levels)
        levels = encode_block(column, span, first, block, book, levels, codes)
        if levels > most:
            return table, book.examples[:0, ROW].copy(), False
        if first == start and levels * outcomes.group_count * outcomes.class_count <= FEW_CELLS:
            lanes = LANES
        if len(table) <= levels * lanes * outcomes.group_count:
            room = levels if span else min(2 * levels, most)
            table = copied_into(new_table(room * lanes * outcomes.group_count, outcomes), table)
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
    book, levels = new_codebook(span), span + 1
    for done in range(0, len(out), BLOCK):
        codes, written = scratch[: min(BLOCK, len(out) - done)], out[done:]
        if not span and is_crowded(book, levels):
            book = grown(book, levels)
        levels = encode_block(column, span, start + done, block, book, levels, codes)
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
