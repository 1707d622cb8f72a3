"""CSV and its relatives. DuckDB finds the dialect and parses."""

from __future__ import annotations

import os
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import duckdb
import polars as pl

from polars_gini._reading import aligned, layout, text_files
from polars_gini._reading.layout import Row
from polars_gini._reading.options import ReadOptions
from polars_gini._reading.raw_table import RawTable, not_text
from polars_gini._reading.text_files import reading

SNIFFED_BYTES, MIN_SNIFFED_LINES = 1 << 18, 40
TAIL_BYTES = 1 << 14

Dialect = dict[str, str]  # DuckDB's `delim`, `quote` and `escape`.


def open_delimited(path: str, options: ReadOptions, folder: Path) -> RawTable:
    file = text_files.as_plain_file(path, options.encoding, folder)
    lines = _first_lines(file, options)
    if not "".join(lines).strip():
        raise ValueError(f"{path!r} is empty")
    with text_files.connect(folder) as connection:
        dialect = _sniff(connection, lines[options.skip_rows or 0 :], options, folder)
        if cut := aligned.cutter_for(lines[options.skip_rows or 0 :], dialect["delim"], options):
            file = text_files.rewritten(
                file, "utf-8", folder, lambda line: "\t".join(cut(line)) + "\n"
            )
            lines, dialect = _first_lines(file, options), dialect | {"delim": "\t"}
        head = _parse(connection, lines, dialect, folder)

    header, start, notes = layout.find_layout(head, options, path)
    body = [row for row in head[start:] if any(row)]
    if not body:
        raise ValueError(f"{path!r} has a header and no rows")
    has_row_names = _has_row_names(body, lines[start:], is_aligned=cut is not None)
    header = _fitted(header, body, has_row_names, options, f"{path!r}, line {start + 1},", notes)
    names = layout.column_names(header, options, path, notes)
    file = _without_notes(file, dialect["delim"], len(names), folder, notes)

    def read() -> Iterator[pl.DataFrame]:
        source, values = _source(file, dialect, len(names), skip=start, store_rejects=True)
        with text_files.connect(folder) as connection:
            yield from text_files.batches(connection, f"from {source}", values, len(names))
            note = _judge_rejects(connection, path, dialect, len(names), options)
        if note and note not in notes:
            notes.append(note)

    return RawTable(
        path, names, read, notes, has_decimal_points=dialect["delim"] == "," or bool(cut)
    )


def _first_lines(file: str, options: ReadOptions) -> list[str]:
    with text_files.open_text(file, "utf-8") as text:
        lines = list(islice(text, layout.HEAD_ROWS + (options.skip_rows or 0)))
        return lines + text.readlines(1 << 16)


def _source(
    file: str | Path, dialect: Dialect, width: int, **more: Any
) -> tuple[str, dict[str, Any]]:
    columns = {f"c{index}": "VARCHAR" for index in range(width)}
    fixed = {
        "auto_detect": False,
        "header": False,
        "hive_partitioning": False,
        "compression": "none",
    }
    return reading("read_csv", file, columns=columns, **fixed | dialect | more)


def _sniff(
    connection: duckdb.DuckDBPyConnection, lines: list[str], options: ReadOptions, folder: Path
) -> Dialect:
    line_count = max(SNIFFED_BYTES // max(map(len, lines), default=1), MIN_SNIFFED_LINES)
    sample = text_files.new_file(folder, "".join(lines[:line_count]))

    def sniff(**known: Any) -> tuple[str, str, str, int]:
        source, values = reading(
            "sniff_csv", sample, all_varchar=True, ignore_errors=True, comment="", **known
        )
        query = f"select Delimiter, Quote, Escape, len(Columns) from {source}"
        try:
            return connection.execute(query, values).fetchall()[0]
        except duckdb.Error:  # The usual dialect then names the line that it fails on.
            return known.get("delim", ","), '"', '"', 1

    given = {"tab": "\t", r"\t": "\t", "spaces": "\t"}.get(
        options.separator or "", options.separator
    )
    known = {"delim": given} if given else {}
    separator, quote, escape, width = sniff(**known)
    if width == 1:  # The first line may be a title.
        separator, quote, escape, _ = sniff(null_padding=True, **known)
    if not given and (separator, options.decimal) == (",", "comma") and "," not in lines[0]:
        separator = ";"  # One column of numbers.
    if options.no_quotes:
        return {"delim": separator, "quote": "", "escape": ""}
    # An apostrophe inside the rows is far likelier to be a letter than a quote mark.
    quote = "'" if quote == "'" and "".join(lines).lstrip().startswith("'") else '"'
    return {"delim": separator, "quote": quote, "escape": "\\" if escape == "\\" else quote}


def _parse(
    connection: duckdb.DuckDBPyConnection, lines: Sequence[str], dialect: Dialect, folder: Path
) -> list[Row]:
    """The first rows, however uneven. Blank ones are kept, since `skip` counts them."""
    separator = dialect["delim"]
    text = "".join(line if line.strip() else f"{separator}\n" for line in lines)
    width = max(line.count(separator) for line in lines) + 2
    if any(
        line.count('"') % 2 for line in lines
    ):  # A row of several lines has more cells than any.
        width *= 4
    # With this `nullstr`, only the cells that a row lacks are null.
    source, values = _source(
        text_files.new_file(folder, text),
        dialect,
        width,
        parallel=False,
        nullstr="\n",
        null_padding=True,
        strict_mode=False,
    )
    rows = connection.execute(f"from {source}", values).fetchall()
    return [[cell.strip() for cell in row if cell is not None] for row in rows]


def _has_row_names(body: Sequence[Row], lines: Sequence[str], *, is_aligned: bool) -> bool:
    """Whether the first cells are as R writes its rows' names."""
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
    if width != len(header) + 1 or not any(row[-1] for row in body if len(row) == width):
        return header
    if not options.extra_cell and not has_row_names:
        raise ValueError(
            f"{place} and most others have one cell more than the header has names; pass "
            "--extra-cell first if that is the row's name, or --extra-cell last"
        )
    if not options.extra_cell:
        notes.append("the first cell of each row is taken for its name, as 'column_0'")
    return [*header, ""] if options.extra_cell == "last" else ["", *header]


def _without_notes(file: str, separator: str, width: int, folder: Path, notes: list[str]) -> str:
    with Path(file).open("rb") as binary:
        binary.seek(max(binary.seek(0, os.SEEK_END) - TAIL_BYTES, 0))
        lines = binary.read().splitlines(keepends=True)[1:]
    rows = [
        [cell.strip(' "\r\n') for cell in line.decode(errors="replace").split(separator)]
        for line in lines
    ]
    footer = lines[len(lines) - layout.notes_below(rows, width) :]
    if (
        not footer or b"".join(footer).count(b'"') % 2
    ):  # It may be the end of a cell of several lines.
        return file
    notes.append(f"rows below the table skipped: {sum(map(any, rows[-len(footer) :])):,}")
    copy = shutil.copyfile(file, text_files.new_file(folder))
    os.truncate(copy, copy.stat().st_size - len(b"".join(footer)))
    return str(copy)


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
            raise ValueError(
                f"{place} has a quote mark that is not closed with its cell: {shown}; "
                "mend it, or pass --no-quotes"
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
