"""Batches of text without outer spaces, blanks, empty rows, subtotals or repeated headers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import polars as pl

from polars_gini._reading.options import ReadOptions, is_missing_word, spellings
from polars_gini._reading.raw_table import RawTable, naming
from polars_gini._reading.readings import PLAIN_LETTERS
from polars_gini._reading.subtotals import SUBTOTAL

MAX_COMPARED_NAMES = 8

_TEXT = pl.col(pl.String)
_IS_FILLED = pl.any_horizontal(
    _TEXT.str.strip_chars() != "", pl.exclude(pl.String).is_not_null()
).fill_null(False)


def tidy_batches(
    table: RawTable, columns: Sequence[str], options: ReadOptions
) -> Iterator[pl.DataFrame]:
    """These columns, named by their positions among them."""
    position_of = {name: str(index) for index, name in enumerate(table.names)}
    stored, folder_keys = {}, {}
    for key, name in enumerate(_as_spelled_in(table, columns)):
        if name in table.folder_keys:
            folder_keys[str(key)] = pl.lit(table.folder_keys[name], pl.String)
        else:
            stored[position_of[name]] = str(key)
    is_blank = _TEXT == ""
    if options.missing:
        is_blank |= is_missing_word(_TEXT, options)

    with naming(table.path):
        for batch in table.read():
            cells = batch.clone()
            cells.columns = list(position_of.values())
            if table.subtotal_column is not None:
                names = pl.nth(table.subtotal_column).cast(pl.String).str.strip_chars()
                cells = cells.remove(names.str.contains(SUBTOTAL))
            rows = _without_padding(cells, table.names)[list(stored)].rename(stored)
            rows = _composed(rows).with_columns(_TEXT.str.strip_chars())
            rows = rows.with_columns(pl.when(~is_blank).then(_TEXT), **folder_keys)
            yield rows[[str(index) for index in range(len(columns))]]


def _as_spelled_in(table: RawTable, columns: Sequence[str]) -> Iterator[str]:
    known = set(table.columns)
    for name in columns:
        matches = [name] if name in known else spellings(name, known)
        if len(matches) != 1:
            raise ValueError(f"{table.path!r} lacks the column {name!r}, which the first file has")
        yield matches[0]


def _without_padding(cells: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    """Without empty rows, or the headers of files that were joined end to end."""
    first = cells[:, :MAX_COMPARED_NAMES]
    texts = [(c.name, name) for c, name in zip(first, names, strict=False) if c.dtype == pl.String]
    if len(texts) > 1:
        cells = cells.filter(pl.any_horizontal(pl.col(key).ne_missing(name) for key, name in texts))
    # The first cell settles nearly every row.
    is_filled = cells[:, :1].select(_IS_FILLED).to_series()
    if not is_filled.all():
        doubtful = (~is_filled).arg_true()
        is_filled = is_filled.scatter(doubtful, cells[doubtful].select(_IS_FILLED).to_series())
    return cells.filter(is_filled)


def _composed(rows: pl.DataFrame) -> pl.DataFrame:
    """Text that looks the same in one spelling."""
    is_ascii = rows.select((_TEXT.str.len_bytes() == _TEXT.str.len_chars()).all())
    others = pl.col([column.name for column in is_ascii if not column[0]])
    return rows.with_columns(others.str.normalize("NFC").str.replace_many(PLAIN_LETTERS))
