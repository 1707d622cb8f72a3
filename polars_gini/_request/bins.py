"""The option `bins`: a number of bins, a list of edges, or either for each column."""

from __future__ import annotations

import datetime
import math
from collections.abc import Iterable, Mapping, Sequence
from decimal import Context, Decimal
from fractions import Fraction
from itertools import pairwise
from numbers import Integral, Real
from typing import Any, NamedTuple

import polars as pl

from polars_gini._request.levels import as_text, level_dtype, levels_of
from polars_gini._request.options import MAX_BINS, check_whole

ColumnBins = int | Iterable[Any]
Bins = ColumnBins | Mapping[str, ColumnBins]
_EXACT = Context(prec=80)


class Cuts(NamedTuple):
    """Where to cut one column. A value equal to an edge goes into the bin below it."""

    levels: pl.Series  # For each edge, the highest level that is not above it.
    skipped_bins: int = 0  # Those that lie below all that the dtype can hold.


class FixedBins(NamedTuple):
    edges: list[str]  # In words.
    cuts: Cuts
    dtype: pl.DataType  # Of the column that is cut.

    def as_labels(self, name: str) -> pl.Enum:
        return pl.Enum(ranges_in_words(name, self.edges))


def ranges_in_words(name: str, edges: Sequence[str]) -> list[str]:
    if not edges:
        return [f"{name} is not missing"]
    middle = (f"{low} < {name} <= {high}" for low, high in pairwise(edges))
    return [f"{name} <= {edges[0]}", *middle, f"{name} > {edges[-1]}"]


def checked_bins(bins: object) -> int | list[Any]:
    """One column's number of bins, or its finite edges."""
    if isinstance(bins, str) or not isinstance(bins, Iterable):
        check_whole("bins", bins, 2, MAX_BINS)
        return int(bins)  # type: ignore[call-overload,no-any-return]
    given = (float(edge) if isinstance(edge, Fraction) else edge for edge in bins)
    edges = [edge for edge in given if edge not in (math.inf, -math.inf)]
    if not 0 < len(edges) < MAX_BINS:
        raise ValueError(f"`bins` needs 1 to {MAX_BINS - 1} finite edges, not {len(edges):,}")
    if len(kinds := set(map(_kind_of, edges))) > 1 or None in kinds:
        raise TypeError(f"the edges in `bins` must be all numbers or all times, not {edges[:5]}")
    for low, high in pairwise(edges):
        if not low < high:
            raise ValueError(f"the edges in `bins` must rise, but {high} follows {low}")
    return edges


def edges_suit(edges: Sequence[Any], dtype: pl.DataType) -> bool:
    kinds = {pl.Date: "date", pl.Datetime: "date", pl.Time: "time", pl.Duration: "duration"}
    return _kind_of(edges[0]) == ("number" if dtype.is_numeric() else kinds.get(type(dtype)))


def fixed_bins(edges: Sequence[Any], dtype: pl.DataType) -> FixedBins:
    if dtype.is_numeric():
        words = [str(edge).removesuffix(".0") for edge in edges]
        return FixedBins(words, cuts_at_numbers(words, dtype), dtype)
    times = pl.Series(edges)
    if isinstance(dtype, pl.Datetime) and getattr(times.dtype, "time_zone", None) is None:
        values = times.cast(pl.Datetime(dtype.time_unit)).dt.replace_time_zone(dtype.time_zone)
    else:
        values = times.cast(dtype)
    return FixedBins(as_text(times).to_list(), Cuts(levels_of(values)), dtype)


def cuts_at_numbers(edges: Sequence[str], dtype: pl.DataType) -> Cuts:
    """The cuts of a numeric column, from edges written as numbers."""
    if dtype.is_float():
        return Cuts(levels_of(pl.Series(edges, dtype=pl.String).cast(pl.Float64).cast(dtype)))
    stored, scale = level_dtype(dtype), getattr(dtype, "scale", 0)
    bits = 128 if stored in (pl.Int128, pl.UInt128) else 64
    lowest = 0 if stored.is_unsigned_integer() else -(2 ** (bits - 1))
    highest = lowest + 2**bits - 1
    whole = [
        math.floor(Decimal(edge).scaleb(scale, _EXACT).max(lowest - 1, _EXACT)) for edge in edges
    ]
    inside = [level for level in whole if lowest <= level <= highest]
    return Cuts(pl.Series(inside, dtype=stored), sum(level < lowest for level in whole))


def _kind_of(edge: object) -> str | None:
    if isinstance(edge, Real | Decimal):
        is_number = not isinstance(edge, bool) and (isinstance(edge, Integral) or edge == edge)
        return "number" if is_number else None
    kinds = {datetime.date: "date", datetime.time: "time", datetime.timedelta: "duration"}
    return next((name for kind, name in kinds.items() if isinstance(edge, kind)), None)
