"""Read files into a typed frame, as the command does."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal

import polars as pl

from polars_gini._execution.faults import naming_files
from polars_gini._reading.files import as_codes, cleaned
from polars_gini._reading.options import ReadOptions
from polars_gini._request.columns import ColumnResolver
from polars_gini.tables.inputs import Paths, scanned

Words = str | Iterable[str]


def read_table(
    paths: Paths,
    *,
    target: str | None = None,
    columns: Words | None = None,
    categorical: Words = (),
    missing: Words = (),
    input_format: str | None = None,
    encoding: str = "utf-8",
    separator: str | None = None,
    no_quotes: bool = False,
    escape: Literal["backslash", "quote"] | None = None,
    sheet: str | None = None,
    skip_rows: int | None = None,
    header: bool | None = None,
    header_rows: int | None = None,
    extra_cell: Literal["first", "last"] | None = None,
    ragged: Literal["skip"] | None = None,
    duplicates: Literal["number"] | None = None,
    decimal: Literal["point", "comma"] | None = None,
    date_order: Literal["day", "month", "year"] | None = None,
    case: Literal["keep", "fold"] | None = None,
    progress: bool = False,
) -> pl.DataFrame:
    """Read files as people really save them, with each column as numbers, dates or labels.

    It finds the separator and the header, skips titles and notes, and checks every cell against
    its column's type. Where a file is ambiguous it stops, and names the option that settles it.
    What it guessed or skipped goes to the logger "polars_gini".

    Parameters
    ----------
    paths
        A file, a folder or a glob, or a list of them: CSV and other delimited or aligned text,
        Parquet, Arrow IPC, JSON, JSON Lines, workbooks, and with the extra `stats`, ARFF, Stata,
        SPSS and SAS.
    target
        The column to be predicted. It helps to find the header and the sheet, and its classes are
        checked for words such as NA.
    columns
        The columns to read. The default is all.
    categorical
        Columns that hold labels, however they look.
    missing
        Words that mean missing, in any column.
    input_format
        The format, if the extension does not show it.
    encoding
        That of text files.
    separator
        One character, "tab", or "spaces" for any run of them.
    no_quotes
        Whether quote marks are letters like any other.
    escape
        What stands before a quote mark inside a quoted cell, if the first rows do not show it.
    sheet
        The sheet of a workbook.
    skip_rows
        How many rows lie above the header.
    header
        Whether there is one. Without it, the columns are `column_0`, `column_1`...
    header_rows
        How many rows the header has. The first holds the names, and the second completes those
        that are blank or repeated. Units or types are skipped.
    extra_cell
        Which cell has no name, where each row has one more than the header.
    ragged
        "skip" leaves out rows with too few or too many cells.
    duplicates
        "number" tells repeated headers apart as a, a_2... even where an option names one.
    decimal
        The decimal mark, where 1,234 could have either.
    date_order
        Which comes first in 01/02/2024.
    case
        "fold" makes labels lower case, and "keep" lets classes differ only in that.
    progress
        Whether to draw a progress bar on stderr.

    Returns
    -------
    DataFrame
        All the files' rows.

    Raises
    ------
    ValueError
        If a file is ambiguous or in a format that is not read, or an option is invalid.
    polars.exceptions.ColumnNotFoundError
        If a column that an option names is not in the table.
    OSError
        If a file cannot be read.

    Examples
    --------
    >>> read_table("examples/customers.csv", columns=["signed_up", "age"]).dtypes
    [Date, Int64]
    """
    wanted, codes = None if columns is None else _as_tuple(columns), _as_tuple(categorical)
    options = ReadOptions(
        target=target,
        named=(*(wanted or ()), *codes),
        categorical=codes,
        missing=_as_tuple(missing),
        input_format=input_format,
        encoding=encoding,
        separator=separator,
        no_quotes=no_quotes,
        escape=escape,
        sheet=sheet,
        skip_rows=skip_rows,
        header=header,
        header_rows=header_rows,
        extra_cell=extra_cell,
        ragged=ragged,
        duplicates=duplicates,
        decimal=decimal,
        date_order=date_order,
        case=case,
    )
    with scanned(paths, options, wanted, progress) as rows, naming_files(rows):
        schema = rows.collect_schema()
        resolver = ColumnResolver(schema)
        resolver.many(codes, "categorical")
        if target is not None and wanted is None:
            resolver.one(target, "target")

        def column(name: str, dtype: pl.DataType) -> pl.Expr:
            values = cleaned(name, dtype, options)
            return as_codes(values, dtype) if name in codes else values

        selected = resolver.many(wanted or schema.names(), "columns")
        return rows.select(column(name, dtype) for name, dtype, _ in selected).collect()


def _as_tuple(words: Words) -> tuple[str, ...]:
    return (words,) if isinstance(words, str) else tuple(dict.fromkeys(map(str, words)))
