"""Where a table lies among rows of cells: its header, and the titles and notes around it."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

from polars_gini._reading.options import ReadOptions, spellings
from polars_gini._reading.readings import MISSING_WORDS, plain_text

HEAD_ROWS = 200  # In which the header is looked for.
MAX_TITLE_ROWS = 20
MAX_EXTRA_HEADERS = 4
_NUMBER = re.compile(r"[\W\d]*\d[\W\d]*([eE][+-]?\d+)?")  # Or a date in digits.
_TOTAL = re.compile(
    r"(?i)((grand )?totals?|totale|totaal|sum|summe|gesamt|average|mean|合計|合计):?"
)

Row = Sequence[str]  # Cells without their outer spaces.


class Layout(NamedTuple):
    header: list[str]  # Blank if there is none.
    body_start: int
    notes: list[str]


def find_layout(head: Sequence[Row], options: ReadOptions, path: str) -> Layout:
    start = first_row(head, options, path)
    below = [row for row in head[start + 1 :] if any(row)]
    if len(head[start]) > 1:  # Files joined end to end repeat their header.
        below = [row for row in below if row != head[start]]
    notes = []
    if skipped := sum(map(any, head[:start])):
        notes.append(f"rows above the header skipped: {skipped:,}")
    if not (_is_header(head[start], below, options) if options.header is None else options.header):
        if options.header is None:
            notes.append("the first row is taken for data; --header makes it the names")
        return Layout([""] * len(head[start]), start, notes)

    if _is_total(0, below) and options.header_rows is None and head[start + 1] == below[0]:
        return Layout(list(head[start]), start + 2, [*notes, "a row of totals is skipped"])
    if options.header_rows is None and (extra := _extra_header_rows(head[start + 1 :])):
        cells = ", ".join([repr(cell) for cell in head[start + 1] if cell][:3])
        raise ValueError(
            f"{path!r}, line {start + 2}, holds {cells}, which look like units, types or more "
            f"names; pass --header-rows {1 + extra} to skip them, "
            "or --header-rows 1 if they are data"
        )
    return Layout(list(head[start]), start + (options.header_rows or 1), notes)


def first_row(head: Sequence[Row], options: ReadOptions, path: str) -> int:
    """A title above the table fills far fewer cells than its rows do."""
    filled = {index: _filled(row) for index, row in enumerate(head) if any(row)}
    indices = [index for index in filled if index >= (options.skip_rows or 0)]
    if not indices:
        raise ValueError(
            f"{path!r} has no rows" + (" after --skip-rows" if options.skip_rows else "")
        )
    if options.skip_rows is not None or options.header is False:
        return indices[0]
    widest = max(filled.values())
    wide = [index for index in indices if filled[index] > widest / 2]
    # A note may be as wide as a narrow table, and may mention the target, but seldom both.
    if named := [i for i in indices[:MAX_TITLE_ROWS] if spellings(options.target, head[i])]:
        return max(named, key=filled.__getitem__)
    first, *later = wide
    is_note = later and filled[first] < filled[later[0]] and not any(map(_is_number, head[first]))
    if is_note and _names_numbers(head[later[0]], [head[index] for index in later[1:]]):
        return later[0]
    return first


def notes_below(tail: Sequence[Row], width: int) -> int:
    """How many of the last rows are notes, totals or a summary, or blank rows among those."""
    count = _summary_rows(tail, width)
    for back, row in enumerate(reversed(tail), start=1):
        if back <= count or not any(row):
            continue
        is_set_apart = not all(map(any, tail[-back - 5 : -back])) and back <= MAX_TITLE_ROWS
        is_lone = _filled(row) == 1 < width and (len(row) < width or is_set_apart or " " in row[0])
        is_remark = is_set_apart and re.match(r"[*#]|[^\W\d][\w ]*:( |$)", row[0])
        if not (
            is_remark
            or _is_total(len(tail) - back, tail)
            or (is_lone and re.search(r"[^\W\d]", row[0]))
        ):
            break
        count = back
    return count


def column_names(header: Row, options: ReadOptions, path: str, notes: list[str]) -> list[str]:
    names = [plain_text(cell) or f"column_{index}" for index, cell in enumerate(header)]
    taken, uses = set(names), Counter[str]()
    for index, name in enumerate(names):
        uses[name] += 1
        if uses[name] == 1:
            continue
        if not options.duplicates and spellings(
            name, filter(None, [options.target, *options.named])
        ):
            raise ValueError(
                f"{path!r} has the duplicate header {name!r}; rename one, or number them with "
                "--duplicates number"
            )
        while f"{name}_{uses[name]}" in taken:
            uses[name] += 1
        names[index] = f"{name}_{uses[name]}"
        taken.add(names[index])
        notes.append(
            f"column {index + 1} repeats the header {name!r}, and is named {names[index]!r}"
        )
    return names


def _summary_rows(tail: Sequence[Row], width: int) -> int:
    """How many of the last rows are a narrower table, set apart and with a header of its own."""
    for start in range(max(len(tail) - MAX_TITLE_ROWS, 1), len(tail) - 1):
        above, header = tail[:start], tail[start]
        is_set_apart = not all(map(any, above[-2:]))
        is_narrow = all(_filled(row) < width for row in tail[start:])
        is_header = _names_numbers(header, above) and not any(map(_is_number, header))
        if is_set_apart and is_narrow and is_header:
            return len(tail) - start
    return 0


def _is_total(index: int, rows: Sequence[Row]) -> bool:
    """Whether a row is a word such as Total and then numbers, and no other row has that word."""
    words = [cell for cell in rows[index] if _is_word(cell)] if rows else []
    if len(words) != 1 or not _TOTAL.fullmatch(words[0]) or not any(map(_is_number, rows[index])):
        return False
    return sum(words[0] in row for row in rows) == 1


def _is_header(row: Row, below: Sequence[Row], options: ReadOptions) -> bool:
    if options.header_rows or spellings(options.target, row) or _names_numbers(row, below):
        return True
    if numbered := re.fullmatch(r"column_(\d+)", options.target or ""):
        return not any(row[int(numbered[1]) :][:1])
    columns = zip(row, zip_longest(*below, fillvalue=""), strict=False)
    return not any(_is_number(cell) or (cell and cell in column) for cell, column in columns)


def _names_numbers(row: Row, below: Sequence[Row]) -> bool:
    columns = zip(row, zip_longest(*below, fillvalue=""), strict=False)
    return any(_is_word(cell) and _holds_numbers(column) for cell, column in columns)


def _extra_header_rows(rows: Sequence[Row]) -> int:
    """How many of the first rows are unlike the data in every column."""
    for count, row in enumerate(rows[: MAX_EXTRA_HEADERS + 1]):
        among_numbers = among_labels = 0
        for cell, column in zip(row, zip_longest(*rows[count + 1 :], fillvalue=""), strict=False):
            if _is_number(cell) or (_is_word(cell) and cell in column[MAX_EXTRA_HEADERS - count :]):
                return count
            if _is_word(cell):
                among_numbers += _holds_numbers(column[MAX_EXTRA_HEADERS - count :] or column)
                among_labels += len(column) >= 10 and len(set(column)) <= len(column) / 2
        # One rare label is no sign by itself, but it is below a row of units.
        if not among_numbers and among_labels < (1 if count else 2):
            return count
    return 0


def _holds_numbers(cells: Sequence[str]) -> bool:
    return sum(map(_is_number, cells)) > 2 * sum(map(_is_word, cells))


def _is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def _is_word(cell: str) -> bool:
    return bool(cell) and not _is_number(cell) and cell.lower() not in MISSING_WORDS


def _filled(row: Row) -> int:
    return sum(map(bool, row))
