"""Batches of text without outer spaces, blanks, empty rows or repeated headers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import polars as pl

from polars_gini._reading.options import ReadOptions, spellings
from polars_gini._reading.raw_table import RawTable, naming
from polars_gini._reading.readings import PLAIN_LETTERS

_TEXT = pl.col(pl.String)


def tidy_batches(
    table: RawTable, columns: Sequence[str], options: ReadOptions
) -> Iterator[pl.DataFrame]:
    """These columns, named by their positions among them."""
    known = set(table.columns)
    own = [[name] if name in known else spellings(name, known) for name in columns]
    for name, matches in zip(columns, own, strict=True):
        if len(matches) != 1:
            raise ValueError(f"{table.path!r} lacks the column {name!r}, which the first file has")
    position_of = {name: index for index, name in enumerate(table.names)}
    stored = {str(i): name for i, (name,) in enumerate(own) if name not in table.folder_keys}
    keys = {
        str(i): pl.lit(table.folder_keys[n], pl.String)
        for i, (n,) in enumerate(own)
        if str(i) not in stored
    }
    is_blank = _TEXT == ""
    if options.missing:
        is_blank |= _TEXT.str.to_lowercase().is_in(
            [word.strip().lower() for word in options.missing]
        )

    with naming(table.path):
        for batch in table.read([position_of[name] for name in stored.values()]):
            batch.columns = list(stored)
            rows = _composed(batch).with_columns(_TEXT.str.strip_chars())
            # Files joined end to end repeat their header.
            texts = [(key, name) for key, name in stored.items() if batch[key].dtype == pl.String][
                :8
            ]
            is_header = pl.all_horizontal(
                len(texts) > 1, *(pl.col(key).eq_missing(name) for key, name in texts)
            )
            rows = rows.filter(~is_header).with_columns(pl.when(~is_blank).then(_TEXT))
            rows = rows.filter(pl.any_horizontal(pl.all().is_not_null()))
            yield rows.with_columns(**keys)[[str(index) for index in range(len(columns))]]


def _composed(rows: pl.DataFrame) -> pl.DataFrame:
    """Text that looks the same in one spelling."""
    is_ascii = rows.select((_TEXT.str.len_bytes() == _TEXT.str.len_chars()).all())
    others = pl.col([column.name for column in is_ascii if not column[0]])
    return rows.with_columns(others.str.normalize("NFC").str.replace_many(PLAIN_LETTERS))
