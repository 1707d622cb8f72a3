"""Rows of subtotals between a table's groups of rows."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from contextlib import suppress

from polars_gini._reading.footers import is_total
from polars_gini._reading.text_rows import Row, with_columns

SUBTOTAL = r"(?i)^(sub[- ]?totals?:?|.+ total)$"  # Excel follows Oslo's rows with "Oslo Total".
_SUBTOTAL = re.compile(SUBTOTAL)
MIN_GROUP_ROWS = 2


def subtotal_column(body: Sequence[Row], notes: list[str]) -> int | None:
    """The column that names them. Those words are labels too, so the first row must add up."""
    for index, row in enumerate(body):
        for place, cell in enumerate(row):
            if not _SUBTOTAL.match(cell):
                continue
            if is_total(index, body) or not _adds_up(row, body[:index]):
                return None
            notes.append(f"rows of subtotals, such as {cell!r}, are skipped")
            return place
    return None


def _adds_up(row: Row, above: Sequence[Row]) -> bool:
    agreements = []
    for cell, column in with_columns(row, above):
        with suppress(ValueError):  # It is not a column of plain numbers.
            addends = [value for value in map(float, filter(None, column)) if value]
            if len(addends) >= MIN_GROUP_ROWS:
                agreements.append(math.isclose(float(cell), sum(addends)))
    return sum(agreements) > len(agreements) / 2
