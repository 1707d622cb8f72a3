"""Replace numbers by their equal-frequency bins, so that they can be paired as labels."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_gini._counting import threads
from polars_gini._execution.measure import measure
from polars_gini._execution.passes import Executor
from polars_gini._request.job import Job
from polars_gini._request.levels import levels_of
from polars_gini._scoring import arrays
from polars_gini._scoring.arrays import Array
from polars_gini._scoring.keys import HIGHEST_KEY, keys_of

MAX_COMPARED_EDGES = 32  # With more, a binary search is faster than a comparison with each.


class _Edges(NamedTuple):
    keys: Array  # By edge and group: the highest key below it.
    wide_levels: pl.Series | None


def with_numbers_binned(executor: Executor, job: Job) -> Job:
    """The job with each ordered feature's column replaced by its bin within its group."""
    numbers = job.with_features(feature._replace(split="bins") for feature in job.features.ordered)
    measured = measure(executor, numbers) if numbers.features else None
    if measured is None:
        return job
    assert measured.ordered
    groups, edges = measured.outcomes.groups, measured.ordered.edges
    edges = arrays.take(edges, np.flatnonzero(edges.high != edges.next_low))
    feature, group = np.divmod(edges.unit, len(groups))
    # A unit's edges stand together and in order.
    starts = np.diff(edges.unit, prepend=-1) != 0
    place = np.arange(len(starts)) - np.flatnonzero(starts)[starts.cumsum() - 1]

    by_column = {}
    for number, _, _, _, (column,) in numbers.features:
        own = np.flatnonzero(feature == number)
        keys = np.full((place[own].max(initial=-1) + 1, len(groups)), HIGHEST_KEY)
        keys[place[own], group[own]] = edges.high[own]
        by_column[column] = _Edges(keys, measured.ordered.wide_levels.get(number))
    return job.with_adjustment(partial(_to_bins, groups, by_column))


def _to_bins(groups: pl.Series, by_column: dict[str, _Edges], rows: pl.DataFrame) -> pl.DataFrame:
    group = (
        arrays.positions_in(groups, levels_of(rows["group"])) if "group" in rows.columns else None
    )

    def bins_of(name: str) -> pl.Series:
        edges, wide_levels = by_column[name]
        keys, is_missing, own_levels = keys_of(rows[name])
        if wide_levels is not None:
            keys = wide_levels.search_sorted(levels_of(rows[name])).to_numpy()
        elif own_levels is not None:  # Only rows that do not count can be too wide here.
            keys = levels_of(rows[name]).cast(pl.Int64, strict=False).fill_null(0).to_numpy()
        bins = np.ones(len(keys), np.uint16)
        if group is None and len(edges) > MAX_COMPARED_EDGES:
            bins += np.searchsorted(edges[:, 0], keys).astype(np.uint16)
        else:
            for edge in edges:
                bins += keys > (edge[0] if group is None else edge.take(group))
        return pl.Series(name, bins * ~is_missing)  # Missing values are a level like any other.

    names = [name for name in by_column if name in rows.columns]
    return rows.with_columns(threads.in_parallel(bins_of, names))
