"""Excel and OpenDocument workbooks. Each is read whole."""

from __future__ import annotations

import datetime
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import polars as pl
from python_calamine import CalamineError, CalamineWorkbook, MergedCellsNotSupported

from polars_gini._reading import footers, layout
from polars_gini._reading.options import ReadOptions, spellings
from polars_gini._reading.raw_table import RawTable, naming
from polars_gini._reading.subtotals import subtotal_column
from polars_gini._reading.text_rows import Row

SUBTOTAL_ROWS = 1_000  # Among which the first subtotal is looked for.

Cells = list[list[Any]]  # A blank cell, or an error, is "".
Corners = tuple[tuple[int, int], tuple[int, int]]  # The first and last row and column.


def open_workbook(path: str, options: ReadOptions) -> RawTable:
    with naming(path, CalamineError), open(path, "rb") as file:
        book = CalamineWorkbook.from_filelike(file)
        name = _sheet_to_read(book, options, path)
        rows, merged = _rows_and_merged_cells(book, name)

    header, start, notes = layout.find_layout(_head(rows, options), options, path)
    if not options.sheet and len(book.sheet_names) > 1:
        notes.append(f"the sheet {name!r} is read; --sheet takes {book.sheet_names}")
    names = layout.column_names(header, options, path, notes)
    tail = _as_text(rows[start:][-2 * footers.MAX_FOOTER_ROWS :])
    if footer := footers.notes_below(tail, len(names)):
        notes.append(f"rows below the table skipped: {sum(map(any, tail[-footer:])):,}")
    if not (body := rows[start : len(rows) - footer]):
        raise ValueError(f"{path!r} has a header and no rows")
    for (top, column), (bottom, _) in merged:
        if top >= start and column < len(rows[0]):
            for row in rows[top + 1 : bottom + 1]:
                row[column] = rows[top][column]
    columns = [_column(cells, options) for cells in zip(*body, strict=True)]
    table = RawTable.of(path, names, columns, notes)
    table.subtotal_column = subtotal_column(_as_text(body[:SUBTOTAL_ROWS]), notes)
    return table


def _sheet_to_read(book: CalamineWorkbook, options: ReadOptions, path: str) -> str:
    if options.sheet:
        if not (found := spellings(options.sheet, book.sheet_names)):
            raise ValueError(
                f"{path!r} has no sheet {options.sheet!r}; --sheet takes {book.sheet_names}"
            )
        return found[0]
    if len(book.sheet_names) == 1:
        return book.sheet_names[0]

    filled, with_target = [], []
    for name in book.sheet_names:
        head = _head(_rows_of(book, name, layout.HEAD_ROWS + (options.skip_rows or 0)), options)
        if any(map(any, head[options.skip_rows or 0 :])):
            filled.append(name)
            # A data dictionary names the target too, but in a row below its own header.
            header = head[layout.first_row(head, replace(options, target=None), path)]
            with_target += [name] if spellings(options.target, header) else []
    if len(candidates := with_target or filled or book.sheet_names[:1]) > 1:
        raise ValueError(
            f"{path!r} has several sheets that could hold the table: {candidates}; "
            "choose one with --sheet"
        )
    return candidates[0]


def _rows_and_merged_cells(book: CalamineWorkbook, name: str) -> tuple[Cells, list[Corners]]:
    """Of merged cells, only the first holds the value."""
    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:  # OpenDocument.
        return _rows_of(book, name), []
    return sheet.to_python(skip_empty_area=False), sheet.merged_cell_ranges


def _rows_of(book: CalamineWorkbook, name: str, limit: int | None = None) -> Cells:
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    return sheet.to_python(skip_empty_area=False, nrows=limit)


def _head(rows: Cells, options: ReadOptions) -> list[Row]:
    return _as_text(rows[: layout.HEAD_ROWS + (options.skip_rows or 0)])


def _as_text(rows: Cells) -> list[Row]:
    return [[_text(cell) for cell in row] for row in rows]


def _text(cell: object) -> str:
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell).strip()


def _column(cells: Sequence[Any], options: ReadOptions) -> pl.Series:
    """Cells of one type keep it. Mixed ones become text that loses no digit."""
    values = [None if cell == "" else cell for cell in cells]
    kinds = set(map(type, values)) - {type(None)}
    if kinds and kinds <= {int, float}:
        return pl.Series(values, dtype=pl.Float64, strict=False)
    if kinds == {datetime.date, datetime.datetime}:
        return pl.Series(values, dtype=pl.Datetime, strict=False)
    if len(kinds) == 1:
        return pl.Series(values)
    mark = "," if options.decimal == "comma" else "."
    texts = (
        _text(cell).replace(".", mark) if isinstance(cell, float) else _text(cell) for cell in cells
    )
    return pl.Series(list(texts), dtype=pl.String)
