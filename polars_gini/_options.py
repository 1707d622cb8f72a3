"""The options that all functions share, checked once."""

from __future__ import annotations

import difflib
from collections.abc import Collection
from dataclasses import dataclass
from numbers import Integral
from typing import Literal, get_args

Split = Literal["auto", "multiway", "threshold", "subset", "bins"]
Nulls = Literal["branch", "drop"]
Backend = Literal["auto", "polars", "numba"]
CriterionName = Literal["gini", "entropy", "variance"]

MAX_BINS = 1_000


@dataclass(frozen=True)
class Options:
    criterion: CriterionName = "gini"
    nulls: Nulls = "branch"
    backend: Backend = "auto"
    bins: int = 10
    min_leaf: int = 1

    def __post_init__(self) -> None:
        check_choice("criterion", self.criterion, get_args(CriterionName))
        check_choice("nulls", self.nulls, get_args(Nulls))
        check_choice("backend", self.backend, get_args(Backend))
        check_whole("bins", self.bins, 2, MAX_BINS)
        check_whole("min_leaf", self.min_leaf, 1)

    @property
    def has_classes(self) -> bool:
        return self.criterion != "variance"


def check_choice(option: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"`{option}` must be one of {listed}, not {value!r}")


def check_split(split: object) -> None:
    check_choice("split", split, get_args(Split))


def check_whole(option: str, value: object, least: int, most: int = 2**62) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"`{option}` must be a whole number, not {value!r}")
    if int(value) < least:
        raise ValueError(f"`{option}` must be at least {least}, not {value}")
    if int(value) > most:
        raise ValueError(f"`{option}` must be at most {most:,}, not {value}")


def unknown_column(name: str, role: str, known: Collection[str]) -> str:
    """The message for a name that is not in the table, with the closest ones that are."""
    folded = {column.casefold(): column for column in known}
    close = [folded[match] for match in difflib.get_close_matches(name.casefold(), folded)]
    if close:
        hint = f"did you mean {' or '.join(map(repr, close))}?"
    else:
        hint = f"the columns are {', '.join(map(repr, list(known)[:20]))}"
        hint += ", ..." if len(known) > 20 else ""
    return f"no column {name!r} for `{role}`; {hint}"
