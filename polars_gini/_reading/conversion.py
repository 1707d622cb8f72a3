"""Turn tables of text into typed columns, batch by batch, and keep those in temporary files.

A sample chooses each column's reading, and every later cell is checked against it. A cell that
does not fit joins the sample, and the conversion starts again.
"""

from __future__ import annotations

import re
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import polars as pl

from polars_gini._counting import threads
from polars_gini._execution.progress import Progress
from polars_gini._reading import readings
from polars_gini._reading.options import ReadOptions, case_clash, spellings
from polars_gini._reading.parts import Part, joined
from polars_gini._reading.raw_table import RawTable
from polars_gini._reading.readings import LABELS, NOTHING, Reading
from polars_gini._reading.tidying import tidy_batches
from polars_gini._reading.totals import without_totals

Item = TypeVar("Item")

SAMPLE_ROWS = 5_000
MIN_THREADED_ROWS = 5_000  # Parsing repays a thread sooner than counting does.
MAX_WATCHED_LABELS = 2_000  # a column with more is not checked for letter case


@dataclass
class _Column:
    """What is known of one column of text."""

    name: str
    sample: pl.Series
    fitting: list[Reading]  # the first is in use
    words: set[str] = field(default_factory=set)  # Its labels or, among numbers, what was missing.
    percents: dict[str, str] = field(default_factory=dict)  # See `readings.percent_spellings`.
    is_outdated: bool = False  # Earlier batches were read in another way.

    def read(self, cells: pl.Series, options: ReadOptions) -> pl.Series:
        reading = self.fitting[0]
        values = cells if reading.kind == "labels" else reading.read(cells)
        words = cells if reading.kind == "labels" else readings.unread_in(cells, values)
        if len(self.words) < MAX_WATCHED_LABELS and len(words):
            self.words.update(filter(None, words.unique()[:MAX_WATCHED_LABELS]))
        if reading.kind == "labels":
            return values
        if reading.strays(cells, values).is_empty():
            self.percents |= readings.percent_spellings(reading, cells, values)
            if len(self.percents) > 1:
                raise ValueError(
                    f"the column {self.name!r} holds both {self.percents['percent']!r} and "
                    f"{self.percents['share']!r}, which may be a share or a percentage; write a "
                    "percent sign in all of its cells or in none"
                )
            self.fitting[1:] = [
                rival for rival in self.fitting[1:] if rival.strays(cells).is_empty()
            ]
            return values
        self.sample, self.words = pl.concat([self.sample, cells]), set()
        self.fitting, self.is_outdated = readings.choose(self.name, self.sample, options), True
        return values


def convert(
    tables: Sequence[RawTable],
    names: Sequence[str],
    options: ReadOptions,
    folder: Path,
    progress: Progress,
) -> tuple[pl.LazyFrame, list[str]]:
    """The typed rows, and notes on them."""
    columns: dict[str, _Column] = {}

    def read(cells: pl.Series) -> pl.Series:
        name = names[int(cells.name)]
        if cells.dtype != pl.String:
            return cells
        if name not in columns:
            sample = (
                cells
                if len(cells) < 2 * SAMPLE_ROWS
                else cells.drop_nulls().gather_every(cells.count() // SAMPLE_ROWS or 1)
            )
            fitting = (
                [LABELS]
                if name in options.categorical + options.known_labels
                else readings.choose(name, sample, options)
            )
            columns[name] = _Column(name, sample, fitting)
        return columns[name].read(cells, options).alias(cells.name)

    def write_parts() -> list[list[Part]] | None:
        """By table; None if a column has to be read again."""
        by_table: list[list[Part]] = [[] for _ in tables]
        progress.start("reading")
        batches = (
            (parts, batch)
            for parts, table in zip(by_table, tables, strict=True)
            for batch in tidy_batches(table, names, options)
        )
        with closing(_ahead(batches)) as coming:
            for number, (parts, batch) in enumerate(coming):
                cells = batch.get_columns()
                typed = threads.by_column(read, cells, batch.height, MIN_THREADED_ROWS)
                if any(column.is_outdated for column in columns.values()):
                    return None
                parts.append(Part.write(pl.DataFrame(typed), folder / f"{number}.parquet"))
                progress.advance(batch.height)
        _settle(columns, options, all(table.has_decimal_points for table in tables))
        return None if any(column.is_outdated for column in columns.values()) else by_table

    while (by_table := write_parts()) is None:
        for column in columns.values():
            column.is_outdated = False
    parts = []
    for table, written in zip(tables, by_table, strict=True):
        parts += without_totals(written, table.notes)
    if not parts:
        raise ValueError(f"{tables[0].path!r} has a header and no rows")

    notes = _notes(tables, columns, options)
    kept = {
        str(index): name
        for index, name in enumerate(names)
        if not _is_spare(name, columns, options)
    }
    rows = joined(parts).select(list(kept))
    if missing_classes := _missing_classes(columns, options):
        target = pl.col(str(names.index(options.target)))
        rows = rows.with_columns(pl.when(~target.is_in(missing_classes)).then(target))
        notes.append(
            f"{missing_classes[0]!r} is missing in {options.target!r}, as it is among numbers"
        )
    return rows.rename(kept), notes


def _is_spare(name: str, columns: dict[str, _Column], options: ReadOptions) -> bool:
    """A separator at the end of every line makes a column with no name and no values."""
    is_unnamed = re.fullmatch(r"column_\d+", name) and name not in (options.target, *options.named)
    return bool(is_unnamed and name in columns and columns[name].fitting == [NOTHING])


def _notes(
    tables: Sequence[RawTable], columns: dict[str, _Column], options: ReadOptions
) -> list[str]:
    first = set(tables[0].columns)
    extra = {
        name
        for table in tables
        for name in table.columns
        if name not in first and not spellings(name, first)
    }
    notes = [f"the column {name!r} is left out: the first file lacks it" for name in sorted(extra)]
    for name, column in columns.items():
        reading = column.fitting[0]
        if (
            reading.kind == "labels"
            and not options.case
            and (clash := case_clash(name, column.words))
        ):
            if name == options.target:
                raise ValueError(f"{clash}, which changes the target's classes")
            notes.append(f"{clash}; they are kept apart")
        twins = [word for word in column.words if f"{word}." in column.words]
        if reading.kind == "labels" and twins:
            notes.append(
                f"in the column {name!r}, {min(twins)!r} and {min(twins) + '.'!r} differ only in "
                "a full stop; they are kept apart"
            )
        notes += [reading.note] if reading.note else []
    return notes


def _missing_classes(columns: dict[str, _Column], options: ReadOptions) -> list[str]:
    """The target's labels that mean missing. NA may be Namibia, so a number has to show it."""
    target = columns.get(options.target or "")
    if target is None or target.fitting[0].kind != "labels" or target.name in options.categorical:
        return []
    doubtful = sorted(word for word in target.words if word.lower() in readings.NAMES_FOR_MISSING)
    shown = {
        word for own in columns.values() if own.fitting[0].kind != "labels" for word in own.words
    }
    for word in doubtful:
        if word not in shown:
            raise ValueError(
                f"the target {target.name!r} holds {word!r}; pass --missing {word!r} if that means "
                f"missing, or --categorical {target.name!r} if it is a class"
            )
    return doubtful


def _ahead(batches: Iterator[Item]) -> Generator[Item, None, None]:
    """Parse the next batch while this one is converted."""
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = reader.submit(next, batches, None)
            yield batch


def _settle(columns: dict[str, _Column], options: ReadOptions, has_decimal_points: bool) -> None:
    """Settle the columns that stayed ambiguous to the end by what the others show, or refuse."""
    for column in columns.values():
        # Only NA and the like, which may be labels.
        if (
            column.fitting == [NOTHING]
            and column.words
            and column.name not in options.known_numbers + options.known_booleans
        ):
            column.fitting, column.is_outdated = [LABELS], True
    if not (ambiguous := [column for column in columns.values() if len(column.fitting) > 1]):
        return
    shown = {
        column.fitting[0].convention
        for column in columns.values()
        if len(column.fitting) == 1 and column.sample.str.contains(r"\d[^\d]\d").any()
    }
    if has_decimal_points and "comma" not in shown:
        shown.add("point")
    for column in ambiguous:
        first, rival = column.fitting[:2]
        agreeing = [reading for reading in column.fitting if reading.convention in shown]
        if len(agreeing) != 1:
            differs = first.read(column.sample) != rival.read(column.sample)
            raise readings.ambiguity(column.name, first.kind, column.sample.filter(differs)[0])
        column.fitting, column.is_outdated = agreeing, agreeing != [first]
