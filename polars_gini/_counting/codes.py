"""Turn a column into small codes, on either backend."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from polars_gini._request.levels import levels_of
from polars_gini._scoring import arrays
from polars_gini._scoring.arrays import Array


class Encoded(NamedTuple):
    codes: Array  # By row, as UInt8 or UInt32: 0 if missing, else 1 + the position in `levels`.
    levels: pl.Series


def encode(values: pl.Series, uses_kernels: bool) -> Encoded:
    if isinstance(values.dtype, pl.Struct) and values.dtype.fields:
        fields = [encode(field, uses_kernels).codes for field in values.struct.unnest()]
        return _from_ids(values, arrays.distinct(values.is_not_null().to_numpy(), *fields))
    if uses_kernels:
        from polars_gini._counting import encoding

        if encoded := encoding.encode(values):
            return Encoded(*encoded)
    return _from_ids(values, arrays.number_values(levels_of(values)))


def code_dtype(code_count: int) -> type[np.unsignedinteger[Any]]:
    return np.uint8 if code_count < 256 else np.uint32


def _from_ids(values: pl.Series, numbered: arrays.Distinct) -> Encoded:
    levels = levels_of(arrays.gather(values, numbered.examples))
    is_present = levels.is_not_null().to_numpy()
    code_of = (is_present.cumsum() * is_present).astype(code_dtype(numbered.size + 1))
    return Encoded(code_of.take(numbered.ids), levels.drop_nulls())
