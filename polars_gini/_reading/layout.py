"""Where a table starts among rows of cells, and what its header calls the columns."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

from polars_gini._reading.footers import is_total
from polars_gini._reading.options import ReadOptions, spellings
from polars_gini._reading.readings import plain_text
from polars_gini._reading.text_rows import (
    MIN_TELLING_ROWS,
    Row,
    filled_count,
    has_number,
    has_word_among_numbers,
    holds_numbers,
    is_number,
    is_word,
    with_columns,
)

HEAD_ROWS = 200  # In which the header is looked for.
MAX_TITLE_ROWS = 20
MAX_EXTRA_HEADERS = 4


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

    if is_total(0, below) and options.header_rows is None and head[start + 1] == below[0]:
        return Layout(list(head[start]), start + 2, [*notes, "a row of totals is skipped"])
    if options.header_rows is None and (extra := _extra_header_rows(head[start + 1 :])):
        cells = ", ".join([repr(cell) for cell in head[start + 1] if cell][:3])
        raise ValueError(
            f"{path!r}, line {start + 2}, holds {cells}, which look like units, types or more "
            f"names; pass --header-rows {1 + extra} to skip them, "
            "or --header-rows 1 if they are data"
        )
    body_start = start + (options.header_rows or 1)
    header, *lower_rows = map(list, head[start:body_start])
    if lower_rows:
        header = _joined_names(header, lower_rows[0], options.target)
    return Layout(header, body_start, notes)


def first_row(head: Sequence[Row], options: ReadOptions, path: str) -> int:
    """A title above the table fills far fewer cells than its rows do."""
    filled = {index: filled_count(row) for index, row in enumerate(head) if any(row)}
    indices = [index for index in filled if index >= (options.skip_rows or 0)]
    if not indices:
        raise ValueError(
            f"{path!r} has no rows" + (" after --skip-rows" if options.skip_rows else "")
        )
    if options.skip_rows is not None or options.header is False:
        return indices[0]
    widest = max(filled.values())
    wide = [index for index in indices if filled[index] > widest / 2]
    if named := [i for i in indices[:MAX_TITLE_ROWS] if spellings(options.target, head[i])]:
        return _header_among(named, head)
    first, *later = wide
    is_note = later and filled[first] < filled[later[0]] and not has_number(head[first])
    if is_note and has_word_among_numbers(head[later[0]], [head[index] for index in later[1:]]):
        return later[0]
    return first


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


def _joined_names(top: Row, lower: Row, target: str | None) -> list[str]:
    """A name may stand in the lower row, or span columns that the lower row tells apart."""
    pairs = list(zip_longest(top, lower[: len(top)], fillvalue=""))
    for index, (name, below) in enumerate(pairs[1:], start=1):
        spanning, below_spanning = pairs[index - 1]
        if not name and below and below_spanning and not spellings(target, [spanning]):
            pairs[index] = spanning, below
    uses = Counter(name for name, _ in pairs)
    return [
        name if name and uses[name] == 1 else f"{name} {below}".strip() for name, below in pairs
    ]


def _header_among(named: Sequence[int], head: Sequence[Row]) -> int:
    """A note may name the target too, but is shorter. So may a class, but its rows come later."""
    ends = {index: _last_filled(head[index]) for index in named}
    longest = max(named, key=ends.__getitem__)
    if not has_number(head[longest]):
        return longest
    return next(index for index in named if ends[index] >= ends[longest] - 1)  # R's is one short.


def _last_filled(row: Row) -> int:
    return max(index for index, cell in enumerate(row) if cell)


def _is_header(row: Row, below: Sequence[Row], options: ReadOptions) -> bool:
    if options.header_rows or spellings(options.target, row) or has_word_among_numbers(row, below):
        return True
    if numbered := re.fullmatch(r"column_(\d+)", options.target or ""):
        return not any(row[int(numbered[1]) :][:1])
    columns = with_columns(row, below)
    return not any(is_number(cell) or (cell and cell in column) for cell, column in columns)


def _extra_header_rows(rows: Sequence[Row]) -> int:
    """How many of the first rows are unlike the data."""
    for count, row in enumerate(rows[: MAX_EXTRA_HEADERS + 1]):
        if has_number(row):
            return count
        below = list(filter(any, rows[count + 1 :]))
        among_numbers = rare_labels = common_labels = 0
        for cell, column in with_columns(row, below):
            data, is_long = column[MAX_EXTRA_HEADERS - count :], len(column) >= MIN_TELLING_ROWS
            if is_word(cell) and cell in data:
                common_labels += 1
            elif is_word(cell):
                among_numbers += holds_numbers(data or column)
                rare_labels += is_long and len(set(column)) <= len(column) / 2
        # A survey's row of choices holds the words of its answers, but no respondent's id.
        lacks_id = any(row) and not row[0] and _starts_with_ids(below[MAX_EXTRA_HEADERS:])
        # One rare label is no sign by itself, but it is below a row of units.
        needed = 1 if lacks_id or count else 2
        if (common_labels and not lacks_id) or (not among_numbers and rare_labels < needed):
            return count
    return 0


def _starts_with_ids(rows: Sequence[Row]) -> bool:
    ids = {row[0] for row in rows}
    return len(ids) == len(rows) >= MIN_TELLING_ROWS and all(map(is_number, ids))
