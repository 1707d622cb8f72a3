"""JSON Lines, and JSON arrays of objects."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path

import duckdb
import polars as pl

from polars_gini._reading import text_files
from polars_gini._reading.options import ReadOptions
from polars_gini._reading.raw_table import RawTable

ORDERING_ROWS = 1_000  # Keys that come later follow the others. Numbering all rows would be slow.
_SHAPES = "a table is an array of objects, or has one object on each line"


def open_json(path: str, options: ReadOptions, folder: Path) -> RawTable:
    file = text_files.as_plain_file(path, options.encoding, folder)
    with text_files.open_text(file, "utf-8") as text:
        start = text.read(text_files.SAMPLE_BYTES).lstrip()
    if start.startswith("{\n"):
        raise ValueError(f"{path!r} starts with an object of several lines; {_SHAPES}")
    is_array = start.startswith("[")
    shape = {"format": "array" if is_array else "newline_delimited", "hive_partitioning": False}
    source, values = text_files.reading("read_json_objects", file, **shape)
    first_rows = f"select json_keys(json) from {source} limit {ORDERING_ROWS}"
    all_rows = f"select json_keys(json) as keys from {source} group by keys order by keys"
    with text_files.connect(folder) as connection:
        try:
            first, every = (
                connection.execute(q, values).fetchall() for q in (first_rows, all_rows)
            )
        except duckdb.InvalidInputException:
            _name_the_line(path, file, is_array)
            raise
    if not (names := list(dict.fromkeys(name for (own,) in first + every for name in own or []))):
        raise ValueError(f"{path!r} holds no objects; {_SHAPES}")
    if not is_array and len(first) == 1 and path.lower().endswith(".json"):
        raise ValueError(f'{path!r} is one object; {_SHAPES}, as with pandas\' orient="records"')

    def read() -> Iterator[pl.DataFrame]:
        # As text, since another row or file may have NA in the same column.
        pointers = {
            "pointers": ["/" + name.replace("~", "~0").replace("/", "~1") for name in names]
        }
        cells = ", ".join(f"cells[{place + 1}] as c{place}" for place in range(len(names)))
        lists = f"select json_extract_string(json, $pointers) as cells from {source}"
        with text_files.connect(folder) as connection:
            yield from text_files.batches(
                connection, f"select {cells} from ({lists})", values | pointers, len(names)
            )

    return RawTable(path, names, read)


def _name_the_line(path: str, file: str, is_array: bool) -> None:
    """DuckDB gives the place of a fault in bytes, or not at all."""
    with text_files.open_text(file, "utf-8") as text:
        for lines_above, document in enumerate([text.read()] if is_array else text):
            try:
                json.loads(document.rstrip() or "null")
            except json.JSONDecodeError as error:
                raise ValueError(
                    f"{path!r}, line {lines_above + error.lineno}, is not valid JSON: {error.msg}; "
                    f"{_SHAPES}"
                ) from None
