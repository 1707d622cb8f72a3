"""Split the ordered columns of a whole table by sorting them, which needs no kernels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_gini._counting import threads
from polars_gini._counting.batch import Batch, RowCodes
from polars_gini._request.features import Feature
from polars_gini._scoring import arrays
from polars_gini._scoring.arrays import Array, Sums
from polars_gini._scoring.keys import keys_of
from polars_gini._scoring.ordered import OrderedSplits, Stack, concat_splits, split_stack


class _Layout(NamedTuple):
    """The counted rows of some groups, as arrays by group and step."""

    groups: Array
    rows: Array | None  # None if they are all of the table's rows, in order.
    is_padding: Array | None
    label: Array
    sums: Sums


def split_by_sorting(batch: Batch, features: Sequence[Feature]) -> list[OrderedSplits]:
    codes, row_count = batch.codes(), batch.rows.height
    layouts = _layouts(codes)
    if not layouts:
        return []

    def split_columns(run: list[Feature]) -> OrderedSplits:
        columns = batch.rows[[feature.columns[0] for feature in run]]
        keys, is_missing, wide_levels = keys_of(_end_to_end(columns, run[0].dtype))
        numbers = np.array([feature.number for feature in run])
        bin_counts = np.array([batch.job.bin_count(feature) for feature in run])

        def split_layout(layout: _Layout) -> OrderedSplits:
            units = (numbers[:, None] * len(codes.outcomes.groups) + layout.groups).ravel()
            stack = _stack(
                layout, units, keys.reshape(-1, row_count), is_missing.reshape(-1, row_count)
            )
            return split_stack(stack, bin_counts.repeat(len(layout.groups)), batch.job.options)

        splits = concat_splits(threads.in_parallel(split_layout, layouts))
        return splits.with_wide_levels(numbers, wide_levels)

    by_dtype: dict[int, list[Feature]] = {}
    dtype_of = batch.job.features.dtypes.positions
    for feature in features:
        by_dtype.setdefault(dtype_of[feature.number], []).append(feature)
    step = max(arrays.STACK_SIZE // row_count, 1)
    runs = [alike[i : i + step] for alike in by_dtype.values() for i in range(0, len(alike), step)]
    if row_count * len(features) < arrays.STACK_SIZE:
        return [split_columns(run) for run in runs]
    return threads.in_parallel(split_columns, runs)


def _end_to_end(columns: pl.DataFrame, dtype: pl.DataType) -> pl.Series:
    """Making a Series for each column takes longer than sorting a short one, so it avoids that."""
    is_plain = dtype.is_integer() and dtype not in (pl.Int128, pl.UInt128)
    if columns.width > 1 and (
        dtype.is_float() or (is_plain and not any(columns.null_count().row(0)))
    ):
        return pl.Series(columns.to_numpy(order="fortran").ravel(order="F"))
    return pl.concat(columns.get_columns())


def _layouts(codes: RowCodes) -> list[_Layout]:
    _, group, class_code, addends = codes
    if group is None and class_code.all() and len(class_code):
        sums = Sums.of(np.broadcast_to(np.int8(1), class_code.shape), addends)
        label = (class_code - 1)[None]
        return [_Layout(np.zeros(1, np.int64), None, None, label, sums.map(lambda v: v[None]))]

    counted = np.flatnonzero(class_code)
    own_group = np.zeros(len(counted), np.uint8) if group is None else group.take(counted)
    in_order = counted.take(np.argsort(own_group, kind="stable"))
    layouts = []
    for groups, positions, is_padding in arrays.padded_runs(np.bincount(own_group)):
        rows, is_real = in_order.take(positions), ~is_padding
        sums = Sums({name: values.take(rows) * is_real for name, values in addends.items()})
        sums = Sums.of(is_real.astype(np.int8), sums)
        layouts.append(_Layout(groups, rows, is_padding, class_code.take(rows) - 1, sums))
    return layouts


def _stack(layout: _Layout, units: Array, keys: Array, is_missing: Array) -> Stack:
    """A stack from keys by feature and row."""
    feature_count, shape = len(keys), (len(units), layout.label.shape[1])
    if layout.rows is not None:
        keys = keys.take(layout.rows, axis=1).reshape(shape)
        is_missing = (is_missing.take(layout.rows, axis=1) | layout.is_padding).reshape(shape)

    def for_each_feature(values: Array) -> Array:
        if len(values) == 1:
            return np.broadcast_to(values, shape)
        return np.tile(values, (feature_count, 1))

    label, sums = for_each_feature(layout.label), layout.sums.map(for_each_feature)
    return Stack(units, keys, None, is_missing, label, sums)
