"""What was asked for on the command line, and which columns that means."""

from __future__ import annotations

import datetime
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from decimal import Decimal
from pathlib import Path
from typing import Any, get_args

import click

from polars_gini._reading.options import ReadOptions, spellings
from polars_gini._request.bins import checked_bins
from polars_gini._request.columns import unknown_column
from polars_gini._request.options import MAX_BINS, Backend, Nulls, Split
from polars_gini._scoring.criteria import CriterionName, criterion_named


@dataclass(frozen=True, kw_only=True)
class Settings(ReadOptions):
    """Every subcommand's flags. `flags.py` says what each means."""

    inputs: tuple[str, ...]
    tallies: bool = False
    features: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    by: tuple[str, ...] = ()
    weights: str | None = None
    counts: str | None = None
    split: tuple[str, ...] = ()
    bins: tuple[str, ...] = ()
    criterion: CriterionName = "gini"
    nulls: Nulls = "branch"
    min_leaf: int | float = 1
    backend: Backend = "auto"
    scheduler: str | None = None
    k: int | None = None
    keep: tuple[str, ...] = ()
    positive: str | None = None
    like: str | None = None
    reference: tuple[str, ...] = ()
    top: int | None = None
    fail_on: tuple[str, ...] = ()
    output_format: str = "table"
    output: Path | None = None
    plot: Path | None = None

    def __post_init__(self) -> None:
        for kind in by_column(self.split).values():
            if kind not in get_args(Split):
                raise click.UsageError(f"--split takes {', '.join(get_args(Split))}, not {kind!r}")
        for text in by_column(self.bins).values():
            parse_bins(text)

    @property
    def roles(self) -> list[str]:
        return [*filter(None, [self.target, self.weights, self.counts]), *self.by]

    def for_reading(self) -> Settings:
        """With what the reader needs to know of the columns' roles."""
        texts = [*self.roles, *self.features, *self.keep, *self.categorical]
        named = (*texts, *(name for text in texts for name in text.split(",")))
        return replace(self, named=named, has_classes=criterion_named(self.criterion).has_classes)

    def resolved(self, columns: Collection[str]) -> Settings:
        """The settings with every column spelled as in the table, and the features listed."""
        columns = dict.fromkeys(columns)

        def each(texts: tuple[str, ...], flag: str) -> tuple[str, ...]:
            pairs = by_column(texts).items()
            return tuple(v if k is None else f"{_find(k, flag, columns)}={v}" for k, v in pairs)

        spelled = replace(
            self,
            target=self.target and _find(self.target, "--target", columns),
            weights=self.weights and _find(self.weights, "--weights", columns),
            counts=self.counts and _find(self.counts, "--counts", columns),
            by=_find_all(self.by, "--by", columns),
            keep=_find_all(self.keep, "--keep", columns),
            categorical=_find_all(self.categorical, "--categorical", columns),
            split=each(self.split, "--split"),
            bins=each(self.bins, "--bins"),
        )
        left_out, roles = set(_find_all(self.exclude, "--exclude", columns)), spelled.roles
        chosen = _find_all(self.features, "--features", columns)
        candidates = (
            dict.fromkeys([*chosen, *spelled.keep])
            if chosen
            else [name for name in columns if name not in roles]
        )
        return replace(spelled, features=tuple(name for name in candidates if name not in left_out))


def by_column(texts: Iterable[str]) -> dict[str | None, str]:
    """The values of a flag that takes [COLUMN=]VALUE; under None, the one for all columns."""
    parts = (text.rpartition("=") for text in texts)
    return {name if has_name else None: value for name, has_name, value in parts}


def parse_bins(text: str) -> int | list[Any]:
    """A number of bins, or edges. One whole number as an edge needs a comma after it."""

    def parse_edge(word: str) -> object:
        return (
            datetime.date.fromisoformat(word) if re.match(r"\d{4}-\d\d-", word) else Decimal(word)
        )

    try:
        if text.strip().isdecimal():
            return checked_bins(int(text))
        return checked_bins([parse_edge(word.strip()) for word in text.split(",") if word.strip()])
    except (ValueError, TypeError, ArithmeticError):
        raise click.UsageError(
            f"--bins takes a number from 2 to {MAX_BINS:,}, or rising edges such as 18,30,65, "
            f"not {text!r}"
        ) from None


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
