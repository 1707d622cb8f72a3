"""What the reader is told: how the files are spelled, and which columns are wanted."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from polars_gini._request.options import check_choice, check_whole

INPUT_FORMATS = {
    "csv": (".csv", ".tsv", ".tab", ".txt", ".data", ".dat"),
    "parquet": (".parquet", ".pq"),
    "ipc": (".arrow", ".ipc", ".feather"),
    "ipc-stream": (".arrows",),
    "ndjson": (".ndjson", ".jsonl"),
    "json": (".json",),
    "xlsx": (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
    "arff": (".arff",),
    "stata": (".dta",),
    "spss": (".sav", ".zsav", ".por"),
    "sas": (".sas7bdat", ".xpt"),
}
CHOICES = {
    "input_format": tuple(INPUT_FORMATS),
    "escape": ("backslash", "quote"),
    "decimal": ("point", "comma"),
    "date_order": ("day", "month", "year"),
    "case": ("keep", "fold"),
    "ragged": ("skip",),
    "duplicates": ("number",),
    "extra_cell": ("first", "last"),
}


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """`read_table` describes these. The reader's messages spell them as the command's flags."""

    target: str | None = None
    has_classes: bool = True
    named: tuple[str, ...] = ()  # Columns that the user asked for by name.
    categorical: tuple[str, ...] = ()
    # What an earlier tally knows of some columns, which the table need not have.
    known_labels: tuple[str, ...] = ()
    known_numbers: tuple[str, ...] = ()  # Or dates.
    known_booleans: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    input_format: str | None = None
    encoding: str = "utf-8"
    separator: str | None = None
    no_quotes: bool = False
    escape: str | None = None
    sheet: str | None = None
    skip_rows: int | None = None
    header: bool | None = None
    header_rows: int | None = None
    extra_cell: str | None = None
    ragged: str | None = None
    duplicates: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    case: str | None = None

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if getattr(self, name) is not None:
                check_choice(name, getattr(self, name), choices)
        check_whole("skip_rows", self.skip_rows or 0, 0)
        check_whole("header_rows", 1 if self.header_rows is None else self.header_rows, 1, 100)
        check_encoding(self.encoding)
        check_separator(self.separator)


def check_encoding(name: str) -> None:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError(f"{name!r} is not an encoding; try cp1252 or utf-16") from None


def check_separator(text: str | None) -> None:
    if text not in (None, "tab", r"\t", "spaces") and not (
        len(text or "") == 1 and str(text).isascii()
    ):
        raise ValueError("the separator must be one character, 'tab' or 'spaces'")


def format_of(path: str) -> str | None:
    suffix = Path(path.lower().removesuffix(".gz")).suffix
    return next((kind for kind, suffixes in INPUT_FORMATS.items() if suffix in suffixes), None)


def spellings(name: str | None, columns: Iterable[str]) -> list[str]:
    """The columns that a name could mean, letter case and outer spaces aside."""
    wanted = None if name is None else _folded(name)
    return [column for column in columns if _folded(column) == wanted]


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()


def case_clash(name: str, labels: Iterable[str]) -> str | None:
    """The words for two labels that differ only in letter case, if there are such."""
    first: dict[str, str] = {}
    for label in sorted(labels):
        if first.setdefault(label.lower(), label) != label:
            return (
                f"in the column {name!r}, {first[label.lower()]!r} and {label!r} differ only in "
                "letter case (--case fold makes them one label, --case keep two)"
            )
    return None


def is_missing_word(text: pl.Expr, options: ReadOptions) -> pl.Expr:
    return text.str.to_lowercase().is_in([word.strip().lower() for word in options.missing])
