"""The options that all functions share, checked once."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Literal, get_args

from polars_gini._request.criterion import Criterion

Split = Literal["auto", "multiway", "threshold", "subset", "bins"]
Nulls = Literal["branch", "drop"]
Backend = Literal["auto", "polars", "numba"]

ORDERED_SPLITS = ("threshold", "bins")
FLAGS = ("id", "constant", "possible leak", "tiny branch", "numbers as text")
MAX_BINS = 1_000


@dataclass(frozen=True)
class Options:
    criterion: Criterion
    nulls: Nulls = "branch"
    backend: Backend = "auto"
    bins: int = 10
    min_leaf: int | float = 1

    def __post_init__(self) -> None:
        check_choice("nulls", self.nulls, get_args(Nulls))
        check_choice("backend", self.backend, get_args(Backend))
        check_whole("bins", self.bins, 2, MAX_BINS)
        check_min_leaf(self.min_leaf)


def check_choice(option: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"`{option}` must be one of {listed}, not {value!r}")


def check_split(split: object) -> None:
    check_choice("split", split, get_args(Split))


def check_whole(option: str, value: object, lowest: int, highest: int = 2**62) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"`{option}` must be a whole number, not {value!r}")
    if int(value) < lowest:
        raise ValueError(f"`{option}` must be at least {lowest}, not {value}")
    if int(value) > highest:
        raise ValueError(f"`{option}` must be at most {highest:,}, not {value}")


def check_min_leaf(value: object) -> None:
    if isinstance(value, Integral) or not isinstance(value, Real):
        check_whole("min_leaf", value, 1)
    elif not 0 < float(value) < 0.5:
        raise ValueError(
            "`min_leaf` must be a whole number of rows, or a share of them above 0 and below 0.5, "
            f"not {value!r}"
        )
