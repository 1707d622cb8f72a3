"""How a delimited file marks its cells, as DuckDB finds it, and its rows parsed that way."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import duckdb

from polars_gini._reading import text_files
from polars_gini._reading.options import ReadOptions
from polars_gini._reading.text_files import reading
from polars_gini._reading.text_rows import Row

SNIFFED_BYTES, MIN_SNIFFED_LINES = 1 << 18, 40

Dialect = dict[str, str]  # DuckDB's `delim`, `quote` and `escape`.


def source_of(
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


def find_dialect(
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
    has_backslashes = options.escape == "backslash" if options.escape else escape == "\\"
    return {"delim": separator, "quote": quote, "escape": "\\" if has_backslashes else quote}


def parse_lines(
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
    source, values = source_of(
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
