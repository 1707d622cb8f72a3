"""Turn tables of text into typed columns, batch by batch, and keep those in temporary files.

A sample chooses each column's reading, and every later cell is checked against it. A cell that
does not fit joins the sample, and the conversion starts again.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

import polars as pl
import polars.selectors as cs

from polars_gini._reading import readings
from polars_gini._reading.options import Progress, ReadOptions, spellings
from polars_gini._reading.readings import LABELS, NOTHING, Reading
from polars_gini._reading.text_table import TextTable

SAMPLE_ROWS = 5_000
MAX_WATCHED_LABELS = 2_000  # a column with more is not checked for letter case


@dataclass
class _Column:
    """What is known of one column of text."""

    name: str
    sample: pl.Series
    fitting: list[Reading]  # the first is in use
    labels: set[str] = field(default_factory=set)
    is_outdated: bool = False  # earlier batches were read in another way

    def read(self, cells: pl.Series, settings: ReadOptions) -> pl.Series:
        reading = self.fitting[0]
        values = reading.read(cells)
        if reading.kind == "labels":
            if len(self.labels) < MAX_WATCHED_LABELS and not settings.case:
                self.labels.update(cells.unique().drop_nulls()[:MAX_WATCHED_LABELS])
            return values
        strays = reading.strays(cells, values)
        if strays.is_empty():
            self.fitting[1:] = [
                rival for rival in self.fitting[1:] if rival.strays(cells).is_empty()
            ]
            return values
        self.sample = pl.concat([self.sample, cells])
        self.fitting, self.is_outdated = readings.choose(self.name, self.sample, settings), True
        return values


def convert(
    tables: Sequence[TextTable], settings: ReadOptions, folder: Path, progress: Progress
) -> tuple[pl.LazyFrame, list[str]]:
    """The typed rows, and notes on labels that differ only in letter case."""
    columns: dict[str, _Column] = {}
    while True:
        parts = []
        progress.start("reading")
        with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
            for number, batch in enumerate(_ahead(_tidy_batches(tables, settings))):
                batch = batch.with_columns(pool.map(lambda s: _read(s, columns, settings), batch))
                if any(column.is_outdated for column in columns.values()):
                    break
                parts.append(_Part.write(batch, folder / f"{number}.parquet"))
                progress.advance(batch.height)
            else:
                _settle(columns, {table.separator for table in tables})
        if not any(column.is_outdated for column in columns.values()):
            break
        for column in columns.values():
            column.is_outdated = False
    if not parts:
        raise ValueError(f"{tables[0].path!r} has a header and no rows")

    clashes = [case_clash(name, c.labels) for name, c in columns.items() if name != settings.target]
    rows = _joined(parts).select(pl.nth(i).alias(name) for i, name in enumerate(settings.used))
    # A separator at the end of every line makes a column with no name and no values.
    blank = {name for name, column in columns.items() if column.fitting == [NOTHING]}
    spare = blank.intersection(tables[0].unnamed, settings.features)
    rows = rows.drop(cs.by_name(sorted(spare)))
    notes = [f"{note}; they are kept apart" for note in clashes if note]
    return rows, notes + [
        column.fitting[0].note for column in columns.values() if column.fitting[0].note
    ]


def case_clash(name: str, labels: set[str]) -> str | None:
    first: dict[str, str] = {}
    for label in sorted(labels):
        if first.setdefault(label.lower(), label) != label:
            return (
                f"in the column {name!r}, {first[label.lower()]!r} and {label!r} differ only in "
                "letter case (--case fold makes them one label, --case keep two)"
            )
    return None


def _read(cells: pl.Series, columns: dict[str, _Column], settings: ReadOptions) -> pl.Series:
    name = settings.used[int(cells.name)]
    if cells.dtype != pl.String:
        return cells
    if name not in columns:
        sample = cells.drop_nulls().gather_every(max(len(cells) // SAMPLE_ROWS, 1))
        # As numbers, the classes 01 and 1 would be one.
        is_coded = name == settings.target and sample.str.contains(r"^0\d").any()
        is_label = name in settings.categorical or (is_coded and settings.criterion != "variance")
        columns[name] = _Column(
            name, sample, [LABELS] if is_label else readings.choose(name, sample, settings)
        )
    return columns[name].read(cells, settings).alias(cells.name)


def _tidy_batches(tables: Sequence[TextTable], settings: ReadOptions) -> Iterator[pl.DataFrame]:
    """The columns in use, named by position, without outer spaces, blanks or empty rows."""
    text = pl.col(pl.String)
    is_missing = text.str.to_lowercase().is_in([word.strip().lower() for word in settings.missing])
    for table in tables:
        own = [
            [name] if name in table.names else spellings(name, table.names)
            for name in settings.used
        ]
        for name, matches in zip(settings.used, own, strict=True):
            if len(matches) != 1:
                raise ValueError(
                    f"{table.path!r} lacks the column {name!r}, which {tables[0].path!r} has"
                )
        for batch in table.batches():
            rows = pl.LazyFrame(
                {str(i): _composed(batch[name].alias("")) for i, (name,) in enumerate(own)}
            )
            rows = rows.with_columns(text.str.strip_chars())
            rows = rows.with_columns(
                pl.when((text != "") & ~is_missing if settings.missing else text != "").then(text)
            )
            # Files joined end to end repeat their header.
            texts = [(i, name) for i, (name,) in enumerate(own) if batch[name].dtype == pl.String]
            is_header = pl.all_horizontal(
                len(texts) > 1, *(pl.nth(i).eq_missing(name) for i, name in texts[:8])
            )
            is_filled = pl.any_horizontal(pl.all().is_not_null())
            yield rows.filter(is_filled & ~is_header).collect(engine="in-memory")


def _composed(cells: pl.Series) -> pl.Series:
    """Text that looks the same in one spelling: accents composed, and no no-break spaces."""
    if cells.dtype != pl.String or cells.str.len_bytes().sum() == cells.str.len_chars().sum():
        return cells
    return cells.str.normalize("NFC").str.replace_all("\u00a0", " ", literal=True)


def _ahead(batches: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Parse the next batch while this one is converted."""
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = reader.submit(next, batches, None)
            yield batch


def _settle(columns: dict[str, _Column], separators: set[str]) -> None:
    """Settle the columns that stayed ambiguous to the end by what the others show, or refuse."""
    shown = {
        column.fitting[0].convention
        for column in columns.values()
        if len(column.fitting) == 1 and column.sample.str.contains(r"\d[^\d]\d").any()
    }
    if separators == {","} and "comma" not in shown:
        shown.add("point")  # where commas part the cells, the point is the decimal mark
    for column in columns.values():
        if column.fitting == [NOTHING] and column.sample.count():
            column.fitting, column.is_outdated = [LABELS], True  # only NA and the like: labels
        if len(column.fitting) == 1:
            continue
        first, rival = column.fitting[:2]
        agreeing = [reading for reading in column.fitting if reading.convention in shown]
        if len(agreeing) != 1:
            differs = first.read(column.sample) != rival.read(column.sample)
            raise readings.ambiguity(column.name, first.kind, column.sample.filter(differs)[0])
        column.fitting, column.is_outdated = agreeing, agreeing != [first]


@dataclass
class _Part:
    """A converted batch on disk."""

    path: Path
    schema: pl.Schema
    plainer: dict[str, pl.DataType]  # the dtype that would hold each column without loss

    @classmethod
    def write(cls, batch: pl.DataFrame, path: Path) -> _Part:
        batch.write_parquet(path, compression="uncompressed", statistics=False)
        return cls(path, batch.schema, {s.name: _plainest(s) for s in batch})


def _plainest(values: pl.Series) -> pl.DataType:
    """Whole numbers are integers, and moments at midnight are dates."""
    plain = {pl.Float64: pl.Int64(), pl.Datetime: pl.Date()}.get(type(values.dtype))
    if plain is None:
        return values.dtype
    for part in values.head(16), values:  # the first few usually settle it
        if not part.cast(plain, strict=False).cast(values.dtype).equals(part):
            return values.dtype
    return plain


def _joined(parts: list[_Part]) -> pl.LazyFrame:
    runs = groupby(parts, lambda part: part.schema)
    scans = [pl.scan_parquet([part.path for part in run], glob=False) for _, run in runs]
    common = pl.concat(
        [pl.DataFrame(schema=part.plainer) for part in parts], how="vertical_relaxed"
    )
    return pl.concat(scans, how="vertical_relaxed").cast(common.schema)
