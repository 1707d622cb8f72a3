"""Find the table in a text file or a workbook, and give its cells in batches, as they stand."""

from __future__ import annotations

import csv
import io
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, cast

import polars as pl
import pyarrow as pa
import pyarrow.csv

from polars_gini._counting.faults import READ_ERRORS, unreadable
from polars_gini.cli.settings import Settings, spellings

SAMPLE_CHARACTERS = 1 << 20
BLOCK_BYTES, BLOCKS_PER_BATCH = 1 << 22, 4  # the reader holds dozens of blocks ahead
HEAD_ROWS = 200  # in which the header is looked for

Rows = Sequence[Sequence[str | None]]


@dataclass
class Table:
    path: str
    names: list[str]
    read: Callable[[], Iterator[pl.DataFrame]]  # batches with a column for each name
    separator: str = ","
    passed_over: dict[str, int] = field(default_factory=dict)  # kinds of row, and how many

    @property
    def unnamed(self) -> list[str]:
        return [name for index, name in enumerate(self.names) if name == f"column_{index}"]

    def notes(self) -> list[str]:
        counts = self.passed_over.items()
        return [
            f"{Path(self.path).name}: skipped {count:,} {kind}" for kind, count in counts if count
        ]

    def batches(self) -> Iterator[pl.DataFrame]:
        with _naming(self.path):
            yield from self.read()


def open_table(path: str, kind: str, settings: Settings, folder: Path) -> Table:
    with _naming(path):
        if kind == "csv":
            return _delimited(path, settings, folder)
        return _workbook(path, settings) if kind == "xlsx" else _json_lines(path)


@contextmanager
def _naming(path: str) -> Iterator[None]:
    try:
        yield
    except (UnicodeError, pa.ArrowInvalid, csv.Error, *READ_ERRORS) as error:
        if not isinstance(error, UnicodeError) and "invalid UTF8" not in str(error):
            raise unreadable(path, error) from None
        raise ValueError(
            f"{path!r} is not {getattr(error, 'encoding', 'utf-8').upper()} text; name its "
            "encoding, as in --encoding cp1252 or --encoding utf-16"
        ) from None


def _delimited(path: str, settings: Settings, folder: Path) -> Table:
    with io.TextIOWrapper(pa.input_stream(path), settings.encoding) as text:
        sample = (text.read(SAMPLE_CHARACTERS) + text.readline()).removeprefix("\ufeff")
    if not sample.strip():
        raise ValueError(f"{path!r} is empty")
    dialect = _sniff(sample.split("\n", settings.skip_rows or 0)[-1], settings.separator, folder)
    separator, quote = dialect["Delimiter"][0], "'" if dialect["Quote"] == "'" else '"'
    escape = "\\" if dialect["Escape"] == "\\" else None

    csv.field_size_limit(2 * len(sample))
    reader = csv.reader(
        io.StringIO(sample), delimiter=separator, quotechar=quote, escapechar=escape
    )
    head, ends = [], [0]  # the rows, and the line on which each ends
    for row, _ in zip(reader, range(HEAD_ROWS + (settings.skip_rows or 0)), strict=False):
        head.append(row)
        ends.append(reader.line_num)
    first = _first_row(head, settings, path)
    has_header = settings.header
    if has_header is None:
        below = sample.split("\n", ends[first])[-1]
        has_header = (
            bool(spellings(settings.target, head[first]))
            or _sniff(below, separator, folder)["HasHeader"]
        )
    names = _names(head[first], has_header, settings, path)
    passed_over = {"rows above the header": _filled_rows(head[:first])}

    def read() -> Iterator[pl.DataFrame]:
        ragged: list[Any] = []
        passed_over["ragged rows"] = 0

        def judge(row: Any) -> str:
            if row.text.strip(f"{separator} \t\r\x1a"):
                passed_over["ragged rows"] += 1
                ragged[:] = ragged or [row]
            return "error" if ragged and not settings.ragged else "skip"

        numbers = [str(number) for number in range(len(names))]
        options = pyarrow.csv.ReadOptions(
            use_threads=False,  # so that a bad row has a number
            block_size=BLOCK_BYTES,
            skip_rows=ends[first + has_header],
            column_names=numbers,
            encoding=settings.encoding,
        )
        syntax = pyarrow.csv.ParseOptions(
            delimiter=separator,
            quote_char=quote,
            escape_char=escape or False,
            newlines_in_values=True,
            invalid_row_handler=judge,
        )
        as_text = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(numbers, pa.string()))
        try:
            blocks = pyarrow.csv.open_csv(pa.input_stream(path), options, syntax, as_text)
            while batch := list(islice(blocks, BLOCKS_PER_BATCH)):
                yield pl.DataFrame(pa.Table.from_batches(batch).rename_columns(names))
            pa.default_memory_pool().release_unused()
        except pa.ArrowInvalid as error:
            if not ragged or settings.ragged:
                if "Empty CSV" in str(error) or "skip" in str(error):
                    return
                raise
            raise ValueError(
                f"{path!r}, line {ragged[0].number}, is ragged: it has {ragged[0].actual_columns} "
                f"cells where {len(names)} are expected: {ragged[0].text[:80]!r}; mend it, leave "
                "such rows out with --ragged skip, or set --separator or --skip-rows"
            ) from None

    return Table(path, names, read, separator, passed_over)


def _sniff(sample: str, separator: str | None, folder: Path) -> dict[str, Any]:
    """What DuckDB makes of a sample. It is lenient here, so that a bad row cannot mislead it."""
    import duckdb

    copy = folder / "sample.csv"
    copy.write_text(sample, "utf-8")
    query = "from sniff_csv($path, null_padding=true, strict_mode=false, comment=''"
    values = {"path": str(copy)} | ({"separator": separator} if separator else {})
    try:
        with duckdb.connect() as connection:
            found = connection.execute(query + ", delim=$separator" * bool(separator) + ")", values)
            return dict(
                zip([column[0] for column in found.description], found.fetchall()[0], strict=True)
            )
    except duckdb.Error:
        raise csv.Error(
            "it does not look like CSV; set --separator, --encoding or --input-format"
        ) from None


def _workbook(path: str, settings: Settings) -> Table:
    import fastexcel

    try:
        book = fastexcel.read_excel(path)
        name = settings.sheet or book.sheet_names[0]
        if name not in book.sheet_names:
            raise ValueError(f"{path!r} has no sheet {name!r}; --sheet takes {book.sheet_names}")
        top = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
        head = top.to_polars().head(HEAD_ROWS + (settings.skip_rows or 0)).rows()
        first, has_header = _first_row(head, settings, path), settings.header is not False
        body = book.load_sheet(
            name, header_row=None, skip_rows=first + has_header, schema_sample_rows=None
        )
        cells = body.to_polars()
    except fastexcel.FastExcelError as error:
        raise OSError(error) from None
    cells.columns = names = _names(head[first], has_header, settings, path)
    passed_over = {"rows above the header": _filled_rows(head[:first])}
    if not settings.sheet:
        passed_over[f"sheets besides {name!r}; choose with --sheet"] = len(book.sheet_names) - 1
    return Table(path, names, lambda: iter([cells]), passed_over=passed_over)


def _json_lines(path: str) -> Table:
    rows = pl.scan_ndjson(path, infer_schema_length=None)
    return Table(path, rows.collect_schema().names(), lambda: iter(rows.collect_batches()))


def _filled(row: Sequence[str | None]) -> int:
    return sum(bool(cell and cell.strip()) for cell in row)


def _filled_rows(rows: Rows) -> int:
    return sum(map(bool, map(_filled, rows)))


def _first_row(head: Rows, settings: Settings, path: str) -> int:
    """Where the table starts. A title or a note above it fills far fewer cells than its rows."""
    counts = list(map(_filled, head))
    start = settings.skip_rows or 0
    least = 0 if settings.skip_rows is not None else max(counts, default=0) / 2
    candidates = [index for index in range(start, len(head)) if counts[index] > least]
    if not candidates:
        raise ValueError(
            f"{path!r} has no rows" + " below those that --skip-rows skips" * bool(start)
        )
    # A note may fill as many cells as a narrow table does, but it does not name the target.
    if settings.header is not False and settings.skip_rows is None:
        for index in candidates[:10]:
            if spellings(settings.target, cast("Iterator[str]", filter(None, head[index]))):
                return index
    return candidates[0]


def _names(row: Sequence[str | None], is_header: bool, settings: Settings, path: str) -> list[str]:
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
