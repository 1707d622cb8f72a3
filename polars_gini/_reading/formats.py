"""Open a file whose cells may need typing: delimited text, a workbook or JSON lines."""

from __future__ import annotations

import logging
from pathlib import Path

import polars as pl
import polars.selectors as cs

from polars_gini._reading.delimited import open_delimited
from polars_gini._reading.options import ReadOptions
from polars_gini._reading.text_table import (
    HEAD_ROWS,
    TextTable,
    column_names,
    filled_rows,
    first_row,
    naming,
)


def open_table(path: str, kind: str, settings: ReadOptions, folder: Path) -> TextTable:
    with naming(path):
        if kind == "csv":
            return open_delimited(path, settings, folder)
        return _workbook(path, settings) if kind == "xlsx" else _json_lines(path)


def _workbook(path: str, settings: ReadOptions) -> TextTable:
    import fastexcel

    logging.getLogger("fastexcel").setLevel(logging.ERROR)  # it warns of every blank column
    try:
        book = fastexcel.read_excel(path)
        name = settings.sheet or book.sheet_names[0]
        if name not in book.sheet_names:
            raise ValueError(f"{path!r} has no sheet {name!r}; --sheet takes {book.sheet_names}")
        top = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
        head = top.to_polars().head(HEAD_ROWS + (settings.skip_rows or 0)).rows()
        first, has_header = first_row(head, settings, path), settings.header is not False
        body = book.load_sheet(
            name, header_row=None, skip_rows=first + has_header, schema_sample_rows=None
        )
        cells = body.to_polars()
    except fastexcel.FastExcelError as error:
        raise OSError(error) from None
    cells.columns = names = column_names(head[first], has_header, settings, path)
    passed_over = {"rows above the header": filled_rows(head[:first])}
    if not settings.sheet:
        passed_over[f"sheets besides {name!r} (see --sheet)"] = len(book.sheet_names) - 1
    return TextTable(path, names, lambda: iter([cells]), passed_over=passed_over)


def _json_lines(path: str) -> TextTable:
    # Through text, since another file may have NA in the same column.
    rows = pl.scan_ndjson(path, infer_schema_length=None).cast({cs.numeric(): pl.String})
    return TextTable(path, rows.collect_schema().names(), lambda: iter(rows.collect_batches()))
