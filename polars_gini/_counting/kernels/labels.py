"""Count the cells of label columns, and of pairs of them, with the kernels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_gini import _cells
from polars_gini._cells import Cells
from polars_gini._counting.kernels import scans
from polars_gini._counting.kernels.batch import Batch, Encoded, encode, levels_at, span_of
from polars_gini._counting.kernels.buffers import is_readable
from polars_gini._counting.kernels.jit import Array, in_parallel, row_ranges
from polars_gini._counting.kernels.sums import filled_cells, sum_columns
from polars_gini._job import Feature


class Counted(NamedTuple):
    feature: int
    codes: Array
    levels: pl.Series | None  # of each cell; None where the codes will do
    groups: Array
    classes: Array
    sums: Array


def count(batch: Batch, features: Sequence[Feature], *, named: bool) -> tuple[Cells, list[Feature]]:
    """The cells, and the features that a dense table does not suit, which are left uncounted.

    Unless `named`, a level may be any number that tells it from the others in this batch.
    """
    height, outcomes = batch.rows.height, batch.outcomes
    cell_budget = min(max(8 * height, 1 << 16), 1 << 28)
    most = cell_budget // (outcomes.group_count * outcomes.class_count)
    # Text is slowest and goes first, so that no thread is left with it at the end.
    features = sorted(features, key=lambda feature: feature.dtype != pl.String)
    ranges = row_ranges(height, len(features))
    paired = dict.fromkeys(name for f in features if len(f.columns) > 1 for name in f.columns)
    encoded = {name: encode(batch.rows[name], np.uint16) for name in paired}

    def count_one(feature: Feature) -> list[Counted] | None:
        if len(feature.columns) > 1:
            return _count_pair(batch, feature, [encoded[n] for n in feature.columns], most, named)
        return _count_column(batch, feature, ranges, most, named)

    results = in_parallel(count_one, features, height * len(features) * (len(ranges) == 1))
    alike: dict[pl.DataType | None, list[Counted]] = {}
    for part in (part for parts in results for part in parts or []):
        alike.setdefault(None if part.levels is None else part.levels.dtype, []).append(part)
    cells = [_to_cells(batch, parts) for parts in alike.values()]
    if any(len(parts or []) > 1 for parts in results):
        cells = _cells.merge(cells)
    return cells, [f for f, parts in zip(features, results, strict=True) if parts is None]


def _count_column(
    batch: Batch, feature: Feature, ranges: list[tuple[int, int]], most: int, named: bool
) -> list[Counted] | None:
    (name,) = feature.columns
    series, dtype = batch.rows[name], feature.dtype
    if not is_readable(dtype):
        return None
    column, span = batch.readable(name).buffers, span_of(series, dtype, min(most - 1, len(series)))
    if named:  # Polars groups a column of mostly unique values faster than this can name them
        most = min(most, max(len(series) // 8, 1 << 16))
    parts = in_parallel(
        lambda at: scans.count_labels(column, span, *at, batch.outcomes, most),
        ranges,
        batch.rows.height,
    )
    if not all(fits for _, _, fits in parts):
        return None
    if span:
        parts = [(sum((part[0] for part in parts[1:]), parts[0][0]), *parts[0][1:])]
    counted = []
    for table, shown, _ in parts:
        cells = _filled(batch, feature, table)
        if named or len(parts) > 1:
            levels = levels_at(series, span, shown)
            cells = cells._replace(levels=levels.gather(cells.codes))
        counted.append(cells)
    return counted


def _count_pair(
    batch: Batch, feature: Feature, pair: list[Encoded], most: int, named: bool
) -> list[Counted] | None:
    left, right = pair
    shape = len(left.levels), len(right.levels)
    if shape[0] * shape[1] > most:
        return None
    table = scans.count_pairs(left.codes, right.codes, shape, batch.outcomes)
    cells = _filled(batch, feature, table)
    if not named:
        return [cells._replace(codes=cells.codes + 1)]  # two missing values are a level like any
    these, those = np.divmod(cells.codes, shape[1])
    fields = {"0": left.levels.gather(these), "1": right.levels.gather(those)}
    return [cells._replace(levels=pl.DataFrame(fields).to_struct())]


def _filled(batch: Batch, feature: Feature, table: Array) -> Counted:
    places, classes, sums = filled_cells(table)
    codes, groups = np.divmod(places, np.uint32(batch.outcomes.group_count))
    return Counted(feature.number, codes, None, groups, classes, sums)


def _to_cells(batch: Batch, parts: list[Counted]) -> pl.DataFrame:
    numbers, codes, levels, groups, classes, sums = zip(*parts, strict=True)
    if levels[0] is None:
        level = pl.Series(np.concatenate(codes)).replace(0, None)
    else:
        level = pl.concat(levels)
    keys = {
        "feature": np.repeat(np.array(numbers, np.uint32), list(map(len, codes))),
        "group": batch.groups.gather(np.concatenate(groups)),
        "level": level,
        "class": batch.classes.gather(np.concatenate(classes)),
    }
    return pl.DataFrame(keys).hstack(sum_columns(np.concatenate(sums)))
