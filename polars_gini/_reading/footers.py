"""The notes, totals and summaries below a table, as far as their words show them."""

from __future__ import annotations

import re
from collections.abc import Sequence

from polars_gini._reading.text_rows import (
    MIN_TELLING_ROWS,
    Row,
    filled_count,
    has_number,
    has_word_among_numbers,
    is_word,
)

MAX_FOOTER_ROWS = 20
NEARBY_ROWS = 5  # A blank row among so many above sets a row apart.
_TOTAL = re.compile(
    r"(?i)((grand )?totals?|totale|totaal|sum|summe|gesamt|average|mean|合計|合计):?"
)
_STATISTIC = re.compile(
    r"(?i)(median|avg|count|minimum|maximum|std\.?( ?dev\.?)?|stdev|standard deviation):?"
)
_NAME_OR_STATISTIC = re.compile(r"(?i)(min|max|sd|n):?")


def notes_below(tail: Sequence[Row], width: int) -> int:
    """How many of the last rows are notes, totals or a summary, or blank rows among those."""
    count, is_undecided = _summary_rows(tail, width), False
    for index in reversed(range(len(tail) - count)):
        label = _label_of(index, tail) if index >= MIN_TELLING_ROWS else ""
        if not any(tail[index]):
            count = len(tail) - index if is_undecided else count
        elif _NAME_OR_STATISTIC.fullmatch(label):
            is_undecided = True  # It is a statistic only below a blank row or another statistic.
        elif _STATISTIC.fullmatch(label) or is_total(index, tail) or _is_note(index, tail, width):
            count = len(tail) - index
        else:
            break
    return count


def is_total(index: int, rows: Sequence[Row]) -> bool:
    return bool(rows and _TOTAL.fullmatch(_label_of(index, rows)))


def _label_of(index: int, rows: Sequence[Row]) -> str:
    """The only word in a row of numbers, if no other row has it."""
    words = list(filter(is_word, rows[index]))
    is_label = len(words) == 1 and has_number(rows[index])
    return words[0] if is_label and sum(words[0] in row for row in rows) == 1 else ""


def _is_note(index: int, tail: Sequence[Row], width: int) -> bool:
    row, above = tail[index], tail[:index]
    filled = filled_count(row)
    is_set_apart = not all(map(any, above[-NEARBY_ROWS:])) and len(tail) - index <= MAX_FOOTER_ROWS
    is_lone = filled == 1 < width and (len(row) < width or is_set_apart or " " in row[0])
    is_remark = is_set_apart and re.match(r"[*#]|[^\W\d][\w ]*:( |$)", row[0])
    is_footnote = is_set_apart and 1 < filled < width and row[0] and " " in row[1]
    return bool(
        is_remark
        or (is_lone and re.search(r"[^\W\d]", row[0]))
        or (is_footnote and has_word_among_numbers(row, above))
    )


def _summary_rows(tail: Sequence[Row], width: int) -> int:
    """How many of the last rows are a narrower table, set apart and with a header of its own."""
    for start in range(max(len(tail) - MAX_FOOTER_ROWS, 1), len(tail) - 1):
        above, header = tail[:start], tail[start]
        is_set_apart = not all(map(any, above[-2:]))
        is_narrow = all(filled_count(row) < width for row in tail[start:])
        is_header = has_word_among_numbers(header, above) and not has_number(header)
        if is_set_apart and is_narrow and is_header:
            return len(tail) - start
    return 0
