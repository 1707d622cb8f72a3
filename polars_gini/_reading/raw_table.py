"""One file's table, before its text is given types."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import duckdb
import polars as pl

from polars_gini._execution.faults import READ_ERRORS, unreadable


@dataclass
class RawTable:
    path: str
    names: list[str]
    # Batches with a column for each name. String ones are yet to be typed, and others are final.
    read: Callable[[], Iterator[pl.DataFrame]]
    notes: list[str] = field(default_factory=list)  # Reading may add to them.
    has_decimal_points: bool = True  # False where only the numbers themselves can show it.
    subtotal_column: int | None = None
    folder_keys: dict[str, str | None] = field(default_factory=dict)

    @classmethod
    def of(
        cls, path: str, names: list[str], columns: Sequence[pl.Series], notes: list[str]
    ) -> RawTable:
        cells = pl.DataFrame([column.alias(str(index)) for index, column in enumerate(columns)])
        return cls(path, names, lambda: iter([cells]), notes)

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys([*self.names, *self.folder_keys]))


@contextmanager
def naming(path: str, *errors: type[Exception]) -> Iterator[None]:
    faults: tuple[type[BaseException], ...] = (duckdb.Error, *READ_ERRORS, *errors)
    try:
        yield
    except UnicodeError as error:
        raise not_text(path, getattr(error, "encoding", "utf-8")) from None
    except faults as error:
        raise unreadable(path, error) from None


def not_text(path: str, encoding: str) -> ValueError:
    return ValueError(
        f"{path!r} is not {encoding.upper()} text; name its encoding, as in --encoding cp1252 "
        "or --encoding utf-16"
    )
