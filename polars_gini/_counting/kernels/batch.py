"""A batch of rows made ready for the kernels: its target and groups as small codes."""

from __future__ import annotations

from typing import NamedTuple, cast

import numpy as np
import polars as pl

from polars_gini._columns import to_level
from polars_gini._counting.kernels import scans, sums
from polars_gini._counting.kernels.buffers import Readable, is_readable
from polars_gini._counting.kernels.jit import Array, in_parallel, row_ranges
from polars_gini._job import Job


class Encoded(NamedTuple):
    codes: Array
    levels: pl.Series  # by code; the first is null


class Batch:
    def __init__(self, rows: pl.DataFrame, job: Job) -> None:
        self.rows = rows
        self._readable: dict[str, Readable] = {}
        nothing, zero = np.empty(0), pl.Series([0], dtype=pl.UInt8)

        if job.options.has_classes:
            codes, levels = encode(rows["target"])
            self.classes, values = levels[1:], nothing
            job.check_classes(len(self.classes))
        else:
            codes = rows["target"].is_not_null().cast(pl.UInt8).to_numpy(writable=True)
            values = rows["target"].fill_null(0).to_numpy(writable=True)
            self.classes = zero
        groups, self.groups = encode(rows["group"], np.uint32) if job.by else (nothing, zero)
        self.outcomes = sums.Outcomes(
            classes=codes,
            groups=groups.astype(np.uint32, copy=False),
            weights=rows["weight"].to_numpy(writable=True) if job.weights else nothing,
            values=values,
            class_count=max(len(self.classes), 1),
            group_count=len(self.groups),
            channels=sums.channel_count(
                is_numeric=not job.options.has_classes, is_weighted=bool(job.weights)
            ),
        )

    def readable(self, name: str) -> Readable:
        if name not in self._readable:
            self._readable[name] = Readable(self.rows[name])
        return self._readable[name]


def span_of(series: pl.Series, dtype: pl.DataType, most: int) -> int:
    """How many codes a column has if it is made of codes already, and of at most `most`; else 0."""
    span = len(dtype.categories) if isinstance(dtype, pl.Enum) else 2 * (dtype == pl.Boolean)
    if dtype.is_integer() and _span_of_integers(series.head(256)) <= most:
        span = _span_of_integers(series)
    return span if span <= most else 0


def _span_of_integers(series: pl.Series) -> int:
    low, high = cast("tuple[int | None, int]", (series.min(), series.max()))
    return high + 1 if low is not None and low >= 0 and series.dtype != pl.UInt64 else 2**64


def levels_at(series: pl.Series, span: int, rows: Array) -> pl.Series:
    """The value of each code, given a row that shows it."""
    if span:
        return pl.Series([None], dtype=pl.Int64).append(pl.Series(np.arange(span)))
    # Most values first show early, and a gather over many chunks copies them all.
    shown = series[: rows.max() + 1].gather(
        pl.Series(rows, dtype=pl.UInt32, strict=False).scatter(0, None)
    )
    if shown.dtype in (pl.String, pl.Int64):
        return shown
    return shown.to_frame("level").select(to_level(pl.col("level"), series.dtype)).to_series()


def encode(series: pl.Series, width: type[np.unsignedinteger] = np.uint8) -> Encoded:
    """Codes for any column, as wide as `width` or, where that is too narrow, 32 bits."""
    keys = series if is_readable(series.dtype) else _stand_in(series)
    column, span = Readable(keys), span_of(keys, keys.dtype, 8) if keys is series else 0
    codes, most = np.empty(len(series), width), int(np.iinfo(width).max)
    ranges = row_ranges(len(series), 1)
    parts = in_parallel(
        lambda at: scans.encode_labels(column.buffers, span, at[0], codes[at[0] : at[1]], most),
        ranges,
        len(series),
    )
    if not all(fits for _, fits in parts):
        return encode(series, np.uint32)
    shown = parts[0][0]
    if len(parts) > 1 and not span:
        # Each thread numbered the values in its own order. The first one's numbers stay.
        examples = np.concatenate([rows[1:] for rows, _ in parts])
        shared = np.empty(len(examples), np.uint32)
        sample = Readable(keys.gather(examples))
        firsts, fits = scans.encode_labels(sample.buffers, 0, 0, shared, most)
        if not fits:
            return encode(series, np.uint32)
        shown = np.concatenate([[-1], examples[firsts[1:]]])
        mappings = np.split(shared, np.cumsum([len(rows) - 1 for rows, _ in parts]))
        for (start, stop), mapping in zip(ranges[1:], mappings[1:], strict=False):
            if (mapping != np.arange(1, len(mapping) + 1)).any():
                scans.recode(codes[start:stop], np.insert(mapping, 0, 0))
    return Encoded(codes, levels_at(series, span, shown))


def _stand_in(series: pl.Series) -> pl.Series:
    """Integers that are equal where the values are, for a dtype that kernels cannot read."""
    value = pl.col("value")
    if isinstance(series.dtype, pl.Struct):
        keys, combinations = np.zeros(len(series), np.int64), 1
        for field in series.struct.unnest():
            codes, levels = encode(field)
            if combinations * len(levels) >= 2**63:
                combinations, keys = len(series), np.unique(keys, return_inverse=True)[1]
            keys, combinations = keys * len(levels) + codes, combinations * len(levels)
        key = pl.lit(pl.Series(keys))
    else:
        key = pl.col("index").first().over(value)
    values = series.to_frame("value").select(value=to_level(value, series.dtype))
    return values.with_row_index().select(pl.when(value.is_not_null()).then(key)).to_series()
