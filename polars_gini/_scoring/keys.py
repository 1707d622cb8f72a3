"""Sort keys: 64-bit integers that order as a column's values do, whatever its dtype."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from polars_gini._request.levels import level_dtype, levels_of
from polars_gini._scoring.arrays import Array

LOWEST_KEY, HIGHEST_KEY = -(2**63), 2**63 - 1
INFINITY_BITS = 0x7FF << 52


# These two are plain arithmetic on a Float64's bits, so that the kernels compile them too.


def float_key(bits: Any) -> Any:
    """The key of a float. -0.0 and 0.0 get the same one."""
    sign = bits >> 63
    return ((bits & HIGHEST_KEY) ^ sign) - sign


def is_nan(bits: Any) -> Any:
    return (bits & HIGHEST_KEY) > INFINITY_BITS


class Keys(NamedTuple):
    keys: Array  # Arbitrary where a value is missing.
    is_missing: Array
    # For values too wide for a key, the keys are positions among these sorted levels.
    wide_levels: pl.Series | None = None


def narrowed(values: pl.Series) -> pl.Series | None:
    """The values in a dtype of 8 to 64 bits that gives the same keys; None if they do not fit."""
    if isinstance(values.dtype, pl.Float16):
        return values.cast(pl.Float32)
    if not isinstance(values.dtype, pl.Decimal | pl.Int128 | pl.UInt128):
        return values
    narrow = values.to_physical().cast(pl.Int64, strict=False)
    return narrow if narrow.null_count() == values.null_count() else None


def keys_of(values: pl.Series) -> Keys:
    is_missing = np.zeros(len(values), bool)
    if values.has_nulls():
        is_missing = values.is_null().to_numpy(writable=True)
    if values.dtype.is_float():
        bits = values.cast(pl.Float64).to_numpy().view(np.int64)
        return Keys(float_key(bits), is_missing | is_nan(bits))
    narrow = narrowed(values)
    levels = levels_of(values if narrow is None else narrow)
    if levels.dtype == pl.Int64:
        return Keys(levels.fill_null(0).to_numpy(), is_missing)
    if levels.dtype == pl.UInt64:
        return Keys(levels.fill_null(0).to_numpy().view(np.int64) ^ LOWEST_KEY, is_missing)
    positions = (levels.rank("dense").cast(pl.Int64) - 1).fill_null(0).to_numpy()
    return Keys(positions, is_missing, levels.drop_nulls().unique().sort())


def floats_at(keys: Array) -> Array:
    """Undo `float_key`."""
    return np.asarray(np.copysign(abs(keys).view(np.float64), keys))


def levels_at(keys: Array, dtype: pl.DataType, wide_levels: pl.Series | None) -> pl.Series:
    """The levels behind the keys of a column of this dtype."""
    if wide_levels is not None:
        return wide_levels.gather(keys)
    if dtype.is_float():
        return pl.Series(floats_at(keys))
    if dtype == pl.UInt64:
        return pl.Series((keys ^ LOWEST_KEY).view(np.uint64))
    return pl.Series(keys).cast(level_dtype(dtype))
