"""Sums in tables with a place for each code and outcome, and the cells that they hold."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_gini._cells import Cells
from polars_gini._counting.batch import Batch
from polars_gini._request.features import Feature
from polars_gini._scoring import arrays
from polars_gini._scoring.arrays import Array, Sums

MAX_PLACES = 1 << 27
MAX_SHORT_ROWS = 4_000  # Counting so few takes less time than handing a column to a kernel.


class CodeSums(NamedTuple):
    """One column's sums over some rows, by code and outcome."""

    rows: Array
    addends: Array  # With the addend as a last axis.
    first_rows: Array | None  # Where each code from 1 on was seen; None if it is its value + 1.


def max_places(row_count: int) -> int:
    """A table with many more places than rows is slower than a hash table of its cells."""
    return min(8 * row_count + (1 << 16), MAX_PLACES)


def count_short(batch: Batch, features: Sequence[Feature]) -> tuple[Cells, list[Feature]]:
    """Count a short batch's columns of one-byte codes all at once. Gives the other features too."""
    columns = batch.rows[[feature.columns[0] for feature in features]]
    is_coded = [
        isinstance(dtype, pl.UInt8) and not nulls
        for dtype, nulls in zip(columns.dtypes, columns.null_count().row(0), strict=True)
    ]
    if not any(is_coded):
        return [], list(features)
    values = columns[list(compress(columns.columns, is_coded))].to_numpy(order="fortran").T
    code_count = int(values.max(initial=0)) + 2  # A code is its value + 1, and 0 is for null.
    shape = len(values), code_count, batch.outcomes().code_count
    if (size := int(np.prod(shape))) > max_places(values.size):  # Too many groups or classes.
        return [], list(features)

    codes = values + (1 + np.arange(len(values))[:, None] * shape[1])
    places = (codes * shape[2] + batch.outcome_codes()).ravel()
    addends = np.zeros((size, len(batch.codes().addends)))
    for index, by_row in enumerate(batch.codes().addends.values()):
        addends[:, index] = np.bincount(places, np.tile(by_row, len(values)), size)
    tables = (
        np.bincount(places, minlength=size).reshape(shape),
        addends.reshape(*shape, addends.shape[1]),
    )
    parts = [CodeSums(rows, sums, None) for rows, sums in zip(*tables, strict=True)]
    cells, _, code = to_cells(batch, [f.number for f in compress(features, is_coded)], parts)
    others = [feature for feature, own in zip(features, is_coded, strict=True) if not own]
    return [cells.insert_column(2, integers_at_codes(code).alias("level"))], others


def to_cells(
    batch: Batch, feature_numbers: Sequence[int], parts: Sequence[CodeSums]
) -> tuple[pl.DataFrame, Array, Array]:
    """The cells without their `level`, and each one's part and code."""
    (groups, classes), names = batch.outcomes(), batch.codes().addends
    rows = np.concatenate([part.rows for part in parts])
    rows[:, 0] = 0  # Those that do not count.
    places = np.flatnonzero(rows)
    entry, outcome = np.divmod(places, rows.shape[1])
    group, label = np.divmod(outcome - 1, max(len(classes), 1))

    code_counts = np.array([len(part.rows) for part in parts])
    part = np.repeat(np.arange(len(parts)), code_counts).take(entry)
    columns = {
        "feature": np.array(feature_numbers, np.uint32).take(part),
        "group": arrays.gather(groups, group),
        "class": arrays.gather(classes, label),
    }
    addends = {}
    if names:
        sums = np.concatenate([part.addends for part in parts]).reshape(-1, len(names))
        addends = {name: sums[:, index].take(places) for index, name in enumerate(names)}
    columns |= Sums.of(rows.take(places), addends)
    return pl.DataFrame(columns), part, entry - (code_counts.cumsum() - code_counts).take(part)


def integers_at_codes(codes: Array) -> pl.Series:
    """Each code less 1, and null for code 0."""
    missing = np.flatnonzero(codes == 0)
    positions = pl.Series(np.maximum(codes - 1, 0))
    return positions.scatter(missing, None) if len(missing) else positions
