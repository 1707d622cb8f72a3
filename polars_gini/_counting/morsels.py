"""Count one feature of a short run with the kernels, and with as little Python as can be.

A stream brings a hundred thousand rows at a time, which the kernels count sooner than a `Batch`
is set up.
"""

from __future__ import annotations

import numpy as np
import polars as pl

from polars_gini._counting import encoding, labels
from polars_gini._counting.dense import integers_at_codes
from polars_gini._counting.kernels.blocks import new_scratch
from polars_gini._counting.kernels.buffers import Buffers, buffers_of, readable
from polars_gini._counting.kernels.sums import row_outcomes
from polars_gini._scoring import arrays
from polars_gini._scoring.arrays import Array, Sums


def count(feature: pl.Series, target: pl.Series) -> tuple[pl.Series, pl.Series, Array] | None:
    """Each cell's value, class and rows, or None if the kernels cannot count these."""
    columns = [values for values in (readable(feature), readable(target)) if values is not None]
    if len(columns) < 2:
        return None
    of_feature, of_target = buffers_of(columns)
    class_codes = np.empty(len(target), np.uint8)
    if (classes := _classes_of(target, of_target, class_codes)) is None:
        return None
    outcomes = row_outcomes(class_codes, 1 + len(classes), Sums())
    is_direct = encoding.has_integer_levels(feature.dtype)
    sums = labels.count_column(of_feature, (0, len(feature)), outcomes, new_scratch(), is_direct)
    if sums is None:
        return None

    code, label = np.nonzero(sums.rows[:, 1:])
    if sums.first_rows is None:
        values = integers_at_codes(code).cast(feature.dtype).alias(feature.name)
    else:
        values = arrays.gather(arrays.after_null(arrays.gather(feature, sums.first_rows)), code)
    return values, arrays.gather(classes, label), sums.rows[code, 1 + label]


def _classes_of(target: pl.Series, buffers: Buffers, codes: Array) -> pl.Series | None:
    """Fill `codes`, and give the class of each from 1 on; None if there are too many."""
    if encoding.has_integer_levels(target.dtype) and encoding.encode_flags(buffers, codes):
        return encoding.FLAG_LEVELS.cast(target.dtype).alias(target.name)
    first_rows = encoding.encode_on_one_thread(buffers, codes)
    return None if first_rows is None else arrays.gather(target, first_rows)
