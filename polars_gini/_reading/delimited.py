"""CSV and its relatives. DuckDB finds the dialect; Arrow, which notices short rows, parses."""

from __future__ import annotations

import csv
import io
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.csv

from polars_gini._reading.options import ReadOptions, spellings
from polars_gini._reading.text_table import (
    HEAD_ROWS,
    TextTable,
    column_names,
    filled_rows,
    first_row,
)

SAMPLE_CHARACTERS = 1 << 20
BLOCK_BYTES, BLOCKS_PER_BATCH = 1 << 22, 4  # the parser holds dozens of blocks ahead


def open_delimited(path: str, settings: ReadOptions, folder: Path) -> TextTable:
    with _text(path, settings) as text:
        sample = (text.read(SAMPLE_CHARACTERS) + text.readline()).removeprefix("\ufeff")
    if not sample.strip():
        raise ValueError(f"{path!r} is empty")
    found = _sniff(sample.split("\n", settings.skip_rows or 0)[-1], settings.separator, folder)
    # An apostrophe inside the rows is far likelier to be a letter than a quote mark.
    quote = "'" if found["Quote"] == "'" and sample.lstrip().startswith("'") else '"'
    file = _File(
        path,
        settings,
        separator=found["Delimiter"][0],
        quote=None if settings.no_quotes else quote,
        escape="\\" if found["Escape"] == "\\" else None,
    )

    csv.field_size_limit(BLOCK_BYTES)
    reader, head, ends = file.rows(io.StringIO(sample)), [], [0]
    for row in islice(reader, HEAD_ROWS + (settings.skip_rows or 0)):
        head.append(row)
        ends.append(reader.line_num)
    first, has_header = first_row(head, settings, path), settings.header
    if has_header is None:
        below = sample.split("\n", ends[first])[-1]
        names_target = bool(spellings(settings.target, head[first]))
        has_header = names_target or _sniff(below, file.separator, folder)["HasHeader"]
    body = [row for row in head[first + has_header :] if row]
    if not body:
        raise ValueError(f"{path!r} has a header and no rows")

    file.has_padded_quotes = f'{file.separator} "' in sample and quote == file.quote
    header = [cell.strip().strip('"') if file.has_padded_quotes else cell for cell in head[first]]
    if len(body) > 1 and all(len(row) == len(header) + 1 for row in body):
        # A separator ends each row, or, as R writes them, a row's name starts it.
        header = ["", *header] if any(row[-1].strip() for row in body) else [*header, ""]
    names = column_names(header, has_header, settings, path)
    file.passed_over["rows above the header"] = filled_rows(head[:first])
    lines = ends[first + has_header]
    return TextTable(
        path, names, lambda: file.batches(names, lines), file.separator, file.passed_over
    )


@dataclass
class _File:
    path: str
    settings: ReadOptions
    separator: str
    quote: str | None
    escape: str | None
    has_padded_quotes: bool = False  # after a space, the parser takes a quote mark for a letter
    has_sound_quotes: bool = False
    passed_over: dict[str, int] = field(default_factory=dict)

    def rows(self, text: io.TextIOBase, *, strict: bool = False) -> Any:
        quoting = csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE
        marks: dict[str, Any] = {
            "quotechar": self.quote,
            "escapechar": self.escape,
            "quoting": quoting,
        }
        return csv.reader(text, delimiter=self.separator, strict=strict, **marks)

    def batches(self, names: list[str], skipped_lines: int) -> Iterator[pl.DataFrame]:
        ragged: list[Any] = []
        self.passed_over["ragged rows"] = 0

        def judge(row: Any) -> str:
            if row.text.strip(f"{self.separator} \t\r\x1a"):
                self.passed_over["ragged rows"] += 1
                # The first says where to look; one of several lines may hide a stray quote.
                ragged.extend([row] * (not ragged or "\n" in row.text))
            return "error" if ragged and not self.settings.ragged else "skip"

        try:
            blocks = self._blocks(len(names), skipped_lines, judge)
            while batch := list(islice(blocks, BLOCKS_PER_BATCH)):
                cells = pl.DataFrame(pa.Table.from_batches(batch))
                texts = (column.buffers()[2] for block in batch for column in block.columns)
                if any(
                    (np.frombuffer(text, np.uint8) == ord("\n")).any() for text in texts if text
                ):
                    self._check_quotes()
                if self.has_padded_quotes:
                    cells = cells.select(pl.all().str.replace(r'^\s+"(.*)"\s*$', "$1"))
                cells.columns = names
                yield cells
        except pa.ArrowInvalid:
            if self.settings.ragged or not ragged:
                raise
        if any("\n" in row.text for row in ragged):
            self._check_quotes()
        if ragged and not self.settings.ragged:
            raise ValueError(
                f"{self.path!r}, line {ragged[0].number}, is ragged: it has "
                f"{ragged[0].actual_columns} cells where {len(names)} are expected: "
                f"{ragged[0].text[:80]!r}; mend it, leave such rows out with --ragged skip, "
                "or set --separator or --skip-rows"
            )
        pa.default_memory_pool().release_unused()

    def _blocks(self, width: int, skipped_lines: int, judge: Any) -> Any:
        numbers = [str(number) for number in range(width)]
        options = pyarrow.csv.ReadOptions(
            use_threads=False,  # so that a bad row has a number
            block_size=BLOCK_BYTES,
            skip_rows=skipped_lines,
            column_names=numbers,
            encoding=self.settings.encoding,
        )
        syntax = pyarrow.csv.ParseOptions(
            delimiter=self.separator,
            quote_char=self.quote or False,
            escape_char=self.escape or False,
            newlines_in_values=True,
            invalid_row_handler=judge,
        )
        as_text = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(numbers, pa.string()))
        return pyarrow.csv.open_csv(_bytes(self.path), options, syntax, as_text)

    def _check_quotes(self) -> None:
        """A cell of several lines is either meant, or a stray quote mark that swallowed rows."""
        if self.has_sound_quotes:
            return
        with _text(self.path, self.settings) as text:
            reader, sound_lines = self.rows(text, strict=True), deque([0], maxlen=1)
            try:
                sound_lines.extend(reader.line_num for _ in reader)
            except csv.Error:
                raise ValueError(
                    f"{self.path!r}, line {sound_lines[0] + 1}, has a quote mark that is not "
                    "closed where its cell ends; mend it, or pass --no-quotes"
                ) from None
        self.has_sound_quotes = True


def _bytes(path: str) -> Any:
    return pa.input_stream(path, "gzip" if path.lower().endswith(".gz") else None)


def _text(path: str, settings: ReadOptions) -> io.TextIOWrapper:
    return io.TextIOWrapper(_bytes(path), settings.encoding)


def _sniff(sample: str, separator: str | None, folder: Path) -> dict[str, Any]:
    """What DuckDB makes of a sample. It is lenient here, so that a bad row cannot mislead it."""
    copy = folder / "sample.csv"
    copy.write_text(sample, "utf-8")
    query = "from sniff_csv($path, null_padding=true, strict_mode=false, comment=''"
    values = {"path": str(copy)} | ({"separator": separator} if separator else {})
    try:
        with duckdb.connect() as connection:
            found = connection.execute(query + ", delim=$separator" * bool(separator) + ")", values)
            names = [column[0] for column in found.description]
            return dict(zip(names, found.fetchall()[0], strict=True))
    except duckdb.Error:
        raise csv.Error(
            "it does not look like CSV; set --separator, --encoding or --input-format"
        ) from None
