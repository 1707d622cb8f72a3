"""CSV and its relatives. DuckDB finds the dialect and parses."""

from __future__ import annotations

import os
import re
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress, islice
from pathlib import Path

import duckdb
import polars as pl

from polars_gini._reading import aligned, footers, layout, text_files
from polars_gini._reading.dialects import Dialect, find_dialect, parse_lines, source_of
from polars_gini._reading.options import ReadOptions
from polars_gini._reading.raw_table import RawTable, not_text
from polars_gini._reading.subtotals import subtotal_column
from polars_gini._reading.text_rows import Row

TAIL_BYTES = 1 << 14
# As a database's shell or Markdown draws one around a header.
_RULE = re.compile(r"(?=.*(---|───))[-+|:, \u2500-\u257f]+\s*")


def open_delimited(path: str, options: ReadOptions, folder: Path) -> RawTable:
    file = text_files.as_plain_file(path, options.encoding, folder)
    lines, skipped = _first_lines(file, options), options.skip_rows or 0
    if any(map(_RULE.fullmatch, lines[skipped : skipped + 2])):
        file = text_files.rewritten(file, "utf-8", folder, _without_rules)
        lines = _first_lines(file, options)
    if not "".join(lines).strip():
        raise ValueError(f"{path!r} is empty")
    with text_files.connect(folder) as connection:
        dialect = find_dialect(connection, lines[skipped:], options, folder)
        if cut := aligned.cutter_for(lines[skipped:], dialect["delim"], options):
            file = text_files.rewritten(
                file, "utf-8", folder, lambda line: "\t".join(cut(line)) + "\n"
            )
            lines, tabbed = _first_lines(file, options), replace(options, separator="tab")
            dialect = find_dialect(connection, lines[skipped:], tabbed, folder)
        head = parse_lines(connection, lines, dialect, folder)

    header, start, notes = layout.find_layout(head, options, path)
    body = [row for row in head[start:] if any(row)]
    if not body:
        raise ValueError(f"{path!r} has a header and no rows")
    has_row_names = _has_row_names(body, lines[max(start - 1, 0) :], is_aligned=cut is not None)
    header = _fitted(header, body, has_row_names, options, f"{path!r}, line {start + 1},", notes)
    names = layout.column_names(header, options, path, notes)
    file = _without_notes(file, dialect["delim"], len(names), folder, notes)

    def read() -> Iterator[pl.DataFrame]:
        source, values = source_of(file, dialect, len(names), skip=start, store_rejects=True)
        with text_files.connect(folder) as connection:
            for batch in text_files.batches(connection, f"from {source}", values, len(names)):
                if dialect["delim"] == "\t" and len(names) > 1 and not options.escape:
                    _refuse_swallowed_rows(batch, path)
                yield batch
            note = _judge_rejects(connection, path, dialect, len(names), options)
        if note and note not in notes:
            notes.append(note)

    return RawTable(
        path,
        names,
        read,
        notes,
        has_decimal_points=dialect["delim"] == "," or bool(cut),
        subtotal_column=subtotal_column(body, notes),
    )


def _first_lines(file: str, options: ReadOptions) -> list[str]:
    with text_files.open_text(file, "utf-8") as text:
        lines = list(islice(text, layout.HEAD_ROWS + (options.skip_rows or 0)))
        return lines + text.readlines(1 << 16)


def _without_rules(line: str) -> str:
    return "\n" if _RULE.fullmatch(line) else line.replace("│", "|")


def _has_row_names(body: Sequence[Row], lines: Sequence[str], *, is_aligned: bool) -> bool:
    """Whether the first cells are as R writes its rows' names. The lines start at the header."""
    firsts = [row[0] for row in body]
    is_quoted = all(line.startswith('"') for line in lines[: len(body)] if line.strip())
    is_counting = all(cell.isdecimal() for cell in firsts)
    return len(set(firsts)) == len(firsts) and (
        (is_quoted and is_counting) or (is_aligned and (is_quoted or is_counting))
    )


def _fitted(
    header: list[str],
    body: Sequence[Row],
    has_row_names: bool,
    options: ReadOptions,
    place: str,
    notes: list[str],
) -> list[str]:
    """The header, as wide as the rows. DuckDB passes over blank cells at the end of a row."""
    width = Counter(map(len, body)).most_common(1)[0][0]
    while len(header) > width and not header[-1]:
        header = header[:-1]
    if header[0] == "#" and width == len(header) - 1:  # As NumPy's `savetxt` writes it.
        return header[1:]
    if width != len(header) + 1:
        return header
    if options.extra_cell:
        return [*header, ""] if options.extra_cell == "last" else ["", *header]
    ends_in_blank = not any(row[-1] for row in body if len(row) == width)
    if ends_in_blank and not has_row_names:
        return header
    if has_row_names and not ends_in_blank:
        notes.append("the first cell of each row is taken for its name, as 'column_0'")
        return ["", *header]
    raise ValueError(
        f"{place} and most others have one cell more than the header has names; pass "
        "--extra-cell first if that is the row's name, or --extra-cell last"
    )


def _without_notes(file: str, separator: str, width: int, folder: Path, notes: list[str]) -> str:
    with Path(file).open("rb") as binary:
        binary.seek(max(binary.seek(0, os.SEEK_END) - TAIL_BYTES, 0))
        lines = binary.read().splitlines(keepends=True)[1:]
    rows = [
        [cell.strip(' "\r\n') for cell in line.decode(errors="replace").split(separator)]
        for line in lines
    ]
    footer = lines[len(lines) - footers.notes_below(rows, width) :]
    if (
        not footer or b"".join(footer).count(b'"') % 2
    ):  # It may be the end of a cell of several lines.
        return file
    notes.append(f"rows below the table skipped: {sum(map(any, rows[-len(footer) :])):,}")
    copy = shutil.copyfile(file, text_files.new_file(folder))
    os.truncate(copy, copy.stat().st_size - len(b"".join(footer)))
    return str(copy)


def _refuse_swallowed_rows(batch: pl.DataFrame, path: str) -> None:
    """Text between tabs is seldom quoted, so two stray quote marks may enclose whole rows."""
    whole_row = rf"\n([^\t\n]*\t){{{batch.width - 1}}}[^\t\n]*\n"
    has_lines = batch.select(pl.all().str.contains("\n", literal=True).any())
    for name in compress(batch.columns, has_lines.row(0)):
        cells = batch[name].filter(batch[name].str.contains(whole_row))
        tabs, line_ends = (cells.str.count_matches(mark) for mark in "\t\n")
        if len(cells := cells.filter(tabs == line_ends * (batch.width - 1))):
            raise ValueError(
                f"{path!r} has a quote mark that is closed only some rows later, before "
                f"{cells[0].splitlines()[0][:80]!r}; pass --no-quotes if it is a letter, or "
                "--escape quote if those lines are one cell"
            )


def _judge_rejects(
    connection: duckdb.DuckDBPyConnection,
    path: str,
    dialect: Dialect,
    width: int,
    options: ReadOptions,
) -> str | None:
    """Stop for rows that DuckDB could not parse, or give a note if they may be skipped."""
    query = """
        select line, arg_max(kind, kind not like '%COLUMNS'), any_value(csv_line)
        from (select line, error_type::text as kind, csv_line from reject_errors)
        where trim(csv_line, $blank) != '' or kind like 'INVALID%'
        group by line order by line
    """
    rejects = connection.execute(query, {"blank": f"{dialect['delim']} \t\r\n\x1a"}).fetchall()
    for line, kind, text in rejects:
        place, shown = f"{path!r}, line {line},", repr(text.strip()[:80])
        if "ENCODING" in kind or "UNICODE" in kind:
            raise not_text(path, "utf-8")
        if "QUOTE" in kind:
            flag = "--no-quotes"
            if '\\"' in text and not options.escape:
                flag = "--escape " + ("quote" if dialect["escape"] == "\\" else "backslash")
            raise ValueError(
                f"{place} has a quote mark that is not closed with its cell: {shown}; "
                f"mend it, or pass {flag}"
            )
        if "COLUMNS" not in kind:
            raise ValueError(f"{place} cannot be parsed ({kind.lower()}): {shown}; mend it")
        if not options.ragged:
            raise ValueError(
                f"{place} is ragged: it has too {'many' if 'MANY' in kind else 'few'} cells for "
                f"{width} columns: {shown}; mend it, leave such rows out with --ragged skip, "
                "or set --separator or --skip-rows"
            )
    return f"ragged rows skipped: {len(rejects):,}" if rejects else None
