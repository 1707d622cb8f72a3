"""Add rows to dense tables, at places set by their level or bin and their outcome."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from polars_gini._counting.kernels.blocks import array_at
from polars_gini._counting.kernels.buffers import addresses_of
from polars_gini._counting.kernels.jit import step
from polars_gini._scoring.arrays import Array, Sums


class Codes(NamedTuple):
    """A code for each row, in one byte if that will do. The other array is empty."""

    narrow: Array
    wide: Array


class RowOutcomes(NamedTuple):
    """What each row adds to a table, and where."""

    codes: Codes  # As `Batch.outcome_codes`.
    code_count: int
    addends: Array  # The address of each of the job's addends.


def as_codes(codes: Array) -> Codes:
    if codes.dtype == np.uint8:
        return Codes(codes, np.empty(0, np.uint32))
    return Codes(np.empty(0, np.uint8), codes)


def row_outcomes(codes: Array, code_count: int, addends: Sums) -> RowOutcomes:
    return RowOutcomes(as_codes(codes), code_count, addresses_of(list(addends.values())))


@step
def combine(places: Array, place_step: int, codes: Codes, code_step: int, row: int) -> None:
    """Set each place to `place * place_step + code * code_step`, for the codes from `row` on."""
    if len(codes.narrow):
        _combine(places, np.uint32(place_step), codes.narrow[row:], np.uint32(code_step))
    else:
        _combine(places, np.uint32(place_step), codes.wide[row:], np.uint32(code_step))


@step
def _combine(places: Array, place_step: np.uint32, codes: Array, code_step: np.uint32) -> None:
    for i in range(len(places)):
        places[i] = places[i] * place_step + codes[i] * code_step


@step
def add_addends(sums: Array, places: Array, addends: Array, row: int) -> None:
    """Add the rows from `row` on to `sums`, which is by place and addend."""
    # Adding to one sum row after row waits on the last addition, so several sums take turns.
    at, size = 0, len(places)
    while at < len(addends):
        count = min(len(addends) - at, 3)
        first = array_at(addends[at] + 8 * row, size, np.float64)
        second = array_at(addends[at + min(1, count - 1)] + 8 * row, size, np.float64)
        third = array_at(addends[at + count - 1] + 8 * row, size, np.float64)
        flat, width = sums.reshape(-1)[at:], np.uint64(len(addends))
        for i in range(size):
            place = np.uint64(places[i]) * width
            flat[place] += first[i]
            if count > 1:
                flat[place + np.uint64(1)] += second[i]
            if count > 2:
                flat[place + np.uint64(2)] += third[i]
        at += count


@step
def write_codes(codes: Array, out: Codes, row: int) -> None:
    if len(out.narrow):
        _copy(codes, out.narrow[row:])
    else:
        _copy(codes, out.wide[row:])


@step
def _copy(source: Array, target: Array) -> None:
    for i in range(len(source)):
        target[i] = source[i]
