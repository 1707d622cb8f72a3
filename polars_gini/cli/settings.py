"""What was asked for on the command line, and which columns that means."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args

import click

from polars_gini._reading.options import ReadOptions, spellings
from polars_gini._request.columns import unknown_column
from polars_gini._request.options import Backend, Nulls, Split

INPUT_FORMATS = {
    "csv": (".csv", ".tsv", ".tab", ".txt", ".data"),
    "parquet": (".parquet", ".pq"),
    "ipc": (".arrow", ".ipc", ".feather"),
    "ipc-stream": (".arrows",),
    "ndjson": (".ndjson", ".jsonl"),
    "xlsx": (".xlsx", ".xlsm", ".xls", ".ods"),
}
TABLE_SUFFIXES = (
    ".csv",
    ".tsv",
    ".json",
    ".ndjson",
    ".jsonl",
    ".parquet",
    ".arrow",
    ".ipc",
    ".feather",
)
CHART_SUFFIXES = (".png", ".svg", ".html")


@dataclass(frozen=True, kw_only=True)
class Settings(ReadOptions):
    inputs: tuple[str, ...]
    exclude: tuple[str, ...] = ()
    split: tuple[str, ...]
    nulls: Nulls
    min_leaf: int | float
    bins: int
    backend: Backend
    scheduler: str | None
    top: int | None = None
    fail_on: tuple[str, ...] = ()
    output_format: str
    output: Path | None
    plot: Path | None = None
    input_format: str | None

    def __post_init__(self) -> None:
        for kind in self.splits.values():
            if kind not in get_args(Split):
                raise click.UsageError(f"--split takes {', '.join(get_args(Split))}, not {kind!r}")

    @property
    def splits(self) -> dict[str | None, str]:
        """The kind of split by column; under None, the kind for every column that it suits."""
        parts = (text.rpartition("=") for text in self.split)
        return {name if has_name else None: kind for name, has_name, kind in parts}

    def resolved(self, columns: Collection[str]) -> Settings:
        """The settings with every column spelled as in the table, and the features listed."""
        target = _find(self.target, "--target", columns)
        weights = self.weights and _find(self.weights, "--weights", columns)
        by = _find_all(self.by, "--by", columns)
        left_out = set(_find_all(self.exclude, "--exclude", columns))
        chosen = _find_all(self.features, "--features", columns)
        candidates = chosen or [name for name in columns if name not in (target, weights, *by)]
        return replace(
            self,
            target=target,
            weights=weights,
            by=by,
            features=tuple(name for name in candidates if name not in left_out),
            categorical=_find_all(self.categorical, "--categorical", columns),
            split=tuple(
                kind if name is None else f"{_find(name, '--split', columns)}={kind}"
                for name, kind in self.splits.items()
            ),
        )


def _find(name: str, flag: str, columns: Collection[str]) -> str:
    matches = [name] if name in columns else spellings(name, columns)
    if len(matches) > 1:
        raise click.UsageError(f"{flag} {name!r} could be {' or '.join(map(repr, matches))}")
    if not matches:
        raise click.UsageError(unknown_column(name, flag, columns))
    return matches[0]


def _find_all(texts: Iterable[str], flag: str, columns: Collection[str]) -> tuple[str, ...]:
    names = (
        name
        for text in texts
        for name in ([text] if text in columns or spellings(text, columns) else text.split(","))
    )
    return tuple(dict.fromkeys(_find(name, flag, columns) for name in names))
