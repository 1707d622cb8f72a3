"""Replace a column by a few codes: numbers by their bins, and rare labels by one pool.

Code 0 is the missing value.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_gini._counting import threads
from polars_gini._counting.codes import encode
from polars_gini._request.bins import Cuts, FixedBins
from polars_gini._request.levels import as_text, levels_of, values_of
from polars_gini._scoring import arrays
from polars_gini._scoring.arrays import Array
from polars_gini._scoring.keys import keys_of

MAX_COMPARED_EDGES = 32  # With more, a binary search is faster than a comparison with each.
POOL = 1  # The code of the labels that are not kept. Those of the kept ones follow it.


class Pool(NamedTuple):
    kept: pl.Series  # The labels that stay apart, as text.


def with_codes(
    by_column: Mapping[str, Cuts | Pool], uses_kernels: bool, rows: pl.DataFrame
) -> pl.DataFrame:
    """The rows with codes in these columns. Code 0 is then a level like any other."""

    def codes_of(name: str) -> pl.Series:
        values, how = rows.get_column(name), by_column[name]
        if isinstance(how, Cuts):
            return pl.Series(name, bins_of(values, how, uses_kernels))
        return pl.Series(name, _pooled(values, how, uses_kernels))

    names = [name for name in rows.columns if name in by_column]
    return rows.drop(names).hstack(threads.by_column(codes_of, names, rows.height))


def with_fixed_bins(
    by_column: Mapping[str, FixedBins], uses_kernels: bool, rows: pl.DataFrame
) -> pl.DataFrame:
    """The rows with bins from 0 in these columns, and missing values null."""
    coded = with_codes({name: own.cuts for name, own in by_column.items()}, uses_kernels, rows)
    codes = (pl.col(name) for name in rows.columns if name in by_column)
    return coded.with_columns(pl.when(code > 0).then(code - 1) for code in codes)


def bins_of(values: pl.Series, cuts: Cuts, uses_kernels: bool) -> Array:
    """Each value's bin, from 1."""
    first = 1 + cuts.skipped_bins
    bins = np.empty(len(values), np.min_scalar_type(first + len(cuts.levels)))
    if cuts.levels.dtype in (pl.Int128, pl.UInt128):
        levels = levels_of(values)
        bins[:] = cuts.levels.search_sorted(levels.fill_null(0), "left").to_numpy() + first
        return np.asarray(bins * levels.is_not_null().to_numpy())

    edges = keys_of(cuts.levels).keys
    if uses_kernels:
        from polars_gini._counting.kernels import bins as kernels

        return kernels.bins_of(values, edges, first).astype(bins.dtype, copy=False)
    keys, is_missing, _ = keys_of(values)
    if len(edges) > MAX_COMPARED_EDGES:
        bins[:] = np.searchsorted(edges, keys) + first
    else:
        bins[:] = first
        for edge in edges:
            bins += keys > edge
    return np.asarray(bins * ~is_missing)


def _pooled(values: pl.Series, pool: Pool, uses_kernels: bool) -> Array:
    codes, levels = encode(values, uses_kernels)
    position = arrays.positions_in(pool.kept, labels_in_words(levels, values.dtype))
    code_of = np.append(0, POOL + 1 + position).astype(np.min_scalar_type(POOL + len(pool.kept)))
    return np.asarray(code_of.take(codes))


def labels_in_words(levels: pl.Series, dtype: pl.DataType) -> pl.Series:
    """Text that tells the labels apart, and is the same in every batch, process and day."""
    return levels if isinstance(levels.dtype, pl.String) else as_text(values_of(levels, dtype))
