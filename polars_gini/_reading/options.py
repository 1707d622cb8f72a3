"""What the reader is told: the roles of the columns, and how the file is spelled."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

from polars_gini._scoring.criteria import CriterionName


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    target: str
    by: tuple[str, ...]
    weights: str | None
    features: tuple[str, ...]
    categorical: tuple[str, ...]
    criterion: CriterionName
    encoding: str
    separator: str | None
    skip_rows: int | None
    header: bool | None
    no_quotes: bool
    sheet: str | None
    missing: tuple[str, ...]
    decimal: str | None
    date_order: str | None
    case: str | None
    ragged: str | None
    duplicates: str | None

    @cached_property
    def used(self) -> list[str]:
        roles = [self.target, *self.by, *filter(None, [self.weights])]
        return list(dict.fromkeys([*self.features, *roles]))


class Progress(Protocol):
    def start(self, description: str) -> None: ...

    def advance(self, rows: int) -> None: ...


def spellings(name: str, columns: Iterable[str]) -> list[str]:
    """The columns that a name could mean, letter case and outer spaces aside."""
    return [column for column in columns if column.strip().casefold() == name.strip().casefold()]
