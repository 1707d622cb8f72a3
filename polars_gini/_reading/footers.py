"""The notes, totals and summaries below a table, as far as their words show them."""

from __future__ import annotations

import re
from collections.abc import Sequence

from polars_gini._reading.text_rows import (
    Row,
    filled_count,
    has_number,
    has_word_among_numbers,
    is_word,
)

MAX_FOOTER_ROWS = 20
_STATISTIC = re.compile(
    r"(?i)((grand )?totals?|totale|totaal|sum|summe|gesamt|合計|合计|average|mean|median"
    r"|std\.?( ?dev\.?)?|stdev|standard deviation):?"
)
_EVERYDAY_WORD = re.compile(r"(?i)(count|n|min(imum)?|max(imum)?|avg|sd):?")  # Alone, it is data.


def notes_below(tail: Sequence[Row], width: int) -> int:
    """How many of the last rows are notes, totals or a summary, or blank rows among those."""
    count = _summary_rows(tail, width)
    for back, row in enumerate(reversed(tail), start=1):
        if back <= count or not any(row):
            continue
        filled = filled_count(row)
        is_set_apart = not all(map(any, tail[-back - 5 : -back])) and back <= MAX_FOOTER_ROWS
        is_lone = filled == 1 < width and (len(row) < width or is_set_apart or " " in row[0])
        is_remark = is_set_apart and re.match(r"[*#]|[^\W\d][\w ]*:( |$)", row[0])
        is_footnote = is_set_apart and filled == 2 < width and row[0] and " " in row[1]
        if not (
            is_remark
            or is_statistic(len(tail) - back, tail)
            or (is_lone and re.search(r"[^\W\d]", row[0]))
            or (is_footnote and has_word_among_numbers(row, tail[:-back]))
        ):
            break
        count = back
    return count


def is_statistic(index: int, rows: Sequence[Row]) -> bool:
    """Whether a row is a word such as Total and then numbers, and no other row has that word."""
    label = _label_of(rows[index]) if rows else ""
    if _EVERYDAY_WORD.fullmatch(label):
        beside = map(_label_of, [*rows[index - 1 : index], *rows[index + 1 : index + 2]])
        is_named = any(_STATISTIC.fullmatch(w) or _EVERYDAY_WORD.fullmatch(w) for w in beside)
    else:
        is_named = bool(_STATISTIC.fullmatch(label))
    return is_named and sum(label in row for row in rows) == 1


def _label_of(row: Row) -> str:
    """The only word in a row of numbers."""
    words = list(filter(is_word, row))
    return words[0] if len(words) == 1 and has_number(row) else ""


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
