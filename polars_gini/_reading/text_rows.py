"""Rows of text, and what their cells look like before any column has a type."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from polars_gini._reading.readings import MISSING_WORDS

MIN_TELLING_ROWS = 10  # Fewer do not show what is usual in a column.
_NUMBER = re.compile(r"[\W\d]*\d[\W\d]*([eE][+-]?\d+)?|[+-]?[Ii]nf")  # Or a date in digits.

Row = Sequence[str]  # Cells without their outer spaces.


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def is_word(cell: str) -> bool:
    return bool(cell) and not is_number(cell) and cell.lower() not in MISSING_WORDS


def has_number(row: Row) -> bool:
    return any(map(is_number, row))


def filled_count(row: Row) -> int:
    return sum(map(bool, row))


def with_columns(row: Row, others: Sequence[Row]) -> Iterator[tuple[str, Sequence[str]]]:
    """Each cell of a row, and the cells that the other rows have in its place."""
    return zip(row, zip_longest(*others, fillvalue=""), strict=False)


def holds_numbers(column: Sequence[str]) -> bool:
    return sum(map(is_number, column)) > 2 * sum(map(is_word, column))


def has_word_among_numbers(row: Row, others: Sequence[Row]) -> bool:
    """As a header or a note has, and data has not."""
    return any(is_word(cell) and holds_numbers(own) for cell, own in with_columns(row, others))
