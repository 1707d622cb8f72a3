"""Count one feature of a short run with the kernels, and with as little Python as can be.

A stream brings a hundred thousand rows at a time, which the kernels count sooner than a `Batch`
is set up.
"""

from __future__ import annotations

import numpy as np
import polars as pl

from polars_gini._counting import encoding, labels
from polars_gini._counting.kernels.blocks import new_scratch
from polars_gini._counting.kernels.buffers import buffers_of, readable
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
    if (class_rows := encoding.encode_on_one_thread(of_target, class_codes)) is None:
        return None
    outcomes = row_outcomes(class_codes, 1 + len(class_rows), Sums())
    sums = labels.count_range(
        of_feature, (0, len(feature)), outcomes, new_scratch(), is_direct=False
    )
    if sums is None or sums.first_rows is None:
        return None

    code, label = np.nonzero(sums.rows[:, 1:])
    values = arrays.gather(feature, np.append(0, sums.first_rows).take(code))
    if len(missing := np.flatnonzero(code == 0)):
        values = pl.concat([values.clear(len(missing)), values.slice(len(missing))])
    return values, arrays.gather(target, class_rows.take(label)), sums.rows[code, 1 + label]
