"""The kernels that read a column of labels, to count its rows or to write its codes.

Each stops early where it needs more room, and says how far it came and how many codes there are.
With `NO_BOOK`, the values are taken to be small integers, and each one's code is 1 more.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from polars_gini._counting.kernels.blocks import Block, Scratch, block_at, read_keys
from polars_gini._counting.kernels.buffers import Buffers
from polars_gini._counting.kernels.hashing import Codebook, has_room, hash_block
from polars_gini._counting.kernels.jit import kernel, step
from polars_gini._counting.kernels.sums import Codes, RowOutcomes, add_addends, combine, write_codes
from polars_gini._scoring.arrays import Array

MAX_DIRECT_CODE = 1 << 31


class LabelTable(NamedTuple):
    """Sums by place, which is `code * outcomes.code_count + outcome`."""

    # By place and lane. Adding to one count row after row waits on the last addition, so a small
    # table has several lanes, which the rows take in turn. Their number is a power of two.
    counts: Array
    sums: Array  # By place and addend.


@kernel
def count_labels(
    column: Buffers,
    row: int,
    stop: int,
    book: Codebook,
    code_count: int,
    scratch: Scratch,
    outcomes: RowOutcomes,
    table: LabelTable,
) -> tuple[int, int]:
    lanes, counts = np.uint32(table.counts.shape[1]), table.counts.reshape(-1)
    while row < stop and (not len(book.slots) or has_room(book, code_count)):
        block = block_at(column, row, stop)
        code_count = _encode_block(column, block, row, book, code_count, scratch)
        if code_count * outcomes.code_count > len(table.counts):
            break
        places = scratch.places[: block.size]
        combine(places, outcomes.code_count, outcomes.codes, 1, row)
        add_addends(table.sums, places, outcomes.addends, row)
        for i in range(len(places)):
            places[i] = places[i] * lanes + (i & (lanes - 1))
        for i in range(len(places)):
            counts[places[i]] += 1
        row += block.size
    return row, code_count


@kernel
def encode_labels(
    column: Buffers,
    row: int,
    stop: int,
    book: Codebook,
    code_count: int,
    scratch: Scratch,
    out: Codes,
) -> tuple[int, int]:
    max_codes = 256 if len(out.narrow) else MAX_DIRECT_CODE
    while row < stop and (not len(book.slots) or has_room(book, code_count)):
        block = block_at(column, row, stop)
        code_count = _encode_block(column, block, row, book, code_count, scratch)
        if code_count > max_codes:
            break
        write_codes(scratch.places[: block.size], out, row)
        row += block.size
    return row, code_count


@step
def _encode_block(
    column: Buffers, block: Block, row: int, book: Codebook, code_count: int, scratch: Scratch
) -> int:
    if len(book.slots):
        return hash_block(column, block, row, book, code_count, scratch)
    keys, _, codes, missing = scratch
    read_keys(column.kind, block, keys, missing)
    highest = np.uint32(0)
    for i in range(block.size):
        # As unsigned, a negative key is too large as well.
        key = np.uint32(min(np.uint64(keys[i]), np.uint64(MAX_DIRECT_CODE)))
        code = np.uint32((key + 1) * (missing[i] ^ 1))
        codes[i], highest = code, max(highest, code)
    return max(code_count, int(highest) + 1)
