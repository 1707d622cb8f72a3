"""Text whose cells are parted by spaces, or lined up in columns."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise

from polars_gini._reading.layout import HEAD_ROWS
from polars_gini._reading.options import ReadOptions

_QUOTED = r'"(?:[^"\\]|\\.)*"'
_WORD, _PHRASE = re.compile(rf"{_QUOTED}|\S+"), re.compile(r"\S+(?: \S+)*")
_CELL = re.compile(rf"(?:^| )({_QUOTED}|[^ \n]*)")  # It may be blank.
_R_HEADER = re.compile(rf"{_QUOTED}( {_QUOTED})+\s*")
_TWO_WIDE_GAPS = re.compile(r"\S  +\S.*\S  +\S")

Cutter = Callable[[str], list[str]]


def cutter_for(lines: Sequence[str], separator: str, options: ReadOptions) -> Cutter | None:
    """What cuts a line into cells, or None if the `separator` that was found does."""
    rows = [line.rstrip("\n") for line in lines[:HEAD_ROWS] if line.strip()]
    # Between R's spaces, a comma is a decimal mark.
    is_from_r = not options.separator and any(map(_R_HEADER.fullmatch, rows[:1]))
    if options.separator != "spaces" and not is_from_r:
        bare = [re.sub(_QUOTED, "x", row.rstrip()) for row in rows]
        if separator == "\t":  # A tab may end a line's alignment.
            bare = [row for row in bare if not _TWO_WIDE_GAPS.search(row)]
        if options.separator or sum(separator in row for row in bare) > len(rows) / 2:
            return None

    body = rows[1:] or rows  # The header may lack a name for the rows' names.

    def even_rows(cut: Cutter) -> int:
        widths = Counter(len(cut(row)) for row in body)
        return max((count for width, count in widths.items() if width > 1), default=0)

    cutters: list[Cutter] = [_WORD.findall, _CELL.findall] if is_from_r else [_WORD.findall]
    if rows and not any('"' in row for row in rows):  # Labels may then hold bare spaces.
        if len(starts := _column_starts(rows)) > 1:
            cutters.append(partial(_cut_at, starts))
        cutters.append(_PHRASE.findall)
    best = max(cutters, key=even_rows)  # Of equally good ones, the first.
    return best if options.separator or even_rows(best) > len(body) / 2 else None


def _column_starts(rows: Sequence[str]) -> list[int]:
    """Where the columns start, going by the places that are blank in every row."""
    if any("\t" in row for row in rows):
        return []
    width = max(map(len, rows))
    places = zip(*(row.ljust(width) for row in rows), strict=True)
    ink = "".join(" " if set(place) == {" "} else "x" for place in places)
    runs = [match.span() for match in re.finditer("x+", ink)]
    names = [rows[0][start:end].strip() for start, end in runs]
    starts, has_name = [0], bool(names[0])
    has_row_names = not names[0] and len({row[: runs[0][1]] for row in rows}) == len(rows)
    for index, ((_, previous_end), (start, _)) in enumerate(pairwise(runs), start=1):
        follows_row_names = index == 1 and has_row_names
        # A run without a name is a word of the label beside it.
        if start - previous_end > 1 or follows_row_names or (names[index] and has_name):
            starts.append(start)
            has_name = False
        has_name |= bool(names[index])
    return starts


def _cut_at(starts: Sequence[int], line: str) -> list[str]:
    if any(line[start - 1 : start].strip() for start in starts[1:]):
        return [line.strip()]  # It is out of line, and so counts as ragged.
    return [line[start:end].strip() for start, end in pairwise([*starts, len(line)])]
