"""A table of untyped cells in a file, and how its header is found."""

from __future__ import annotations

import csv
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.csv

from polars_gini._execution.faults import READ_ERRORS, unreadable
from polars_gini._reading.options import ReadOptions, spellings

HEAD_ROWS = 200  # in which the header is looked for

Rows = Sequence[Sequence[str | None]]


@dataclass
class TextTable:
    path: str
    names: list[str]
    read: Callable[[], Iterator[pl.DataFrame]]  # batches with a column for each name
    separator: str = ","
    passed_over: dict[str, int] = field(default_factory=dict)  # kinds of row, and how many

    @property
    def unnamed(self) -> list[str]:
        return [name for index, name in enumerate(self.names) if name == f"column_{index}"]

    def with_constants(self, constants: dict[str, str | None]) -> TextTable:
        """With a column for each of these, in place of any that has its name."""
        columns = [pl.lit(text, pl.String).alias(name) for name, text in constants.items()]
        names = list(dict.fromkeys([*self.names, *constants]))

        def read() -> Iterator[pl.DataFrame]:
            for cells in self.read():
                # An empty row stays empty, so that it is still passed over.
                is_filled = pl.any_horizontal(pl.all().cast(pl.String).str.strip_chars() != "")
                yield cells.with_columns(pl.when(is_filled).then(column) for column in columns)

        return replace(self, names=names, read=read) if constants else self

    def notes(self) -> list[str]:
        counts = self.passed_over.items()
        return [
            f"{Path(self.path).name}: {kind} skipped: {count:,}" for kind, count in counts if count
        ]

    def batches(self) -> Iterator[pl.DataFrame]:
        with naming(self.path):
            yield from self.read()


@contextmanager
def naming(path: str) -> Iterator[None]:
    try:
        yield
    except (UnicodeError, pa.ArrowInvalid, csv.Error, *READ_ERRORS) as error:
        if not isinstance(error, UnicodeError) and "invalid UTF8" not in str(error):
            raise unreadable(path, error) from None
        raise ValueError(
            f"{path!r} is not {getattr(error, 'encoding', 'utf-8').upper()} text; name its "
            "encoding, as in --encoding cp1252 or --encoding utf-16, or its --input-format"
        ) from None


def _filled(row: Sequence[str | None]) -> int:
    return sum(bool(cell and cell.strip()) for cell in row)


def filled_rows(rows: Rows) -> int:
    return sum(map(bool, map(_filled, rows)))


def first_row(head: Rows, settings: ReadOptions, path: str) -> int:
    """Where the table starts. A title or a note above it fills far fewer cells than its rows."""
    counts, start = list(map(_filled, head)), settings.skip_rows or 0
    filled = [index for index in range(start, len(head)) if counts[index]]
    if not filled:
        raise ValueError(
            f"{path!r} has no rows" + " below those that --skip-rows skips" * bool(start)
        )
    if settings.skip_rows is not None or settings.header is False:
        return filled[0]
    # A note may be as wide as a narrow table, and may mention the target, but seldom both.
    naming_target = [i for i in filled[:20] if spellings(settings.target, filter(None, head[i]))]
    if naming_target:
        return max(naming_target, key=counts.__getitem__)
    return next(index for index in filled if counts[index] > max(counts) / 2)


def column_names(
    row: Sequence[str | None], is_header: bool, settings: ReadOptions, path: str
) -> list[str]:
    names = [
        (cell or "").strip() * is_header or f"column_{index}" for index, cell in enumerate(row)
    ]
    seen: Counter[str] = Counter()
    for index, name in enumerate(names):
        seen[name] += 1
        if seen[name] > 1 and not settings.duplicates:
            raise ValueError(
                f"{path!r} has the duplicate header {name!r}; rename one, number them with "
                "--duplicates number, or pass --no-header if that row is data"
            )
        while seen[name] > 1 and names[index] in names[:index] + names[index + 1 :]:
            names[index] = f"{name}_{seen[name]}"
            seen[name] += names.count(names[index]) > 1
    return names
