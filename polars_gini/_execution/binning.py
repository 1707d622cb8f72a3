"""Find the equal-frequency bins of numbers and the commonest labels, to coarsen columns by."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_gini import _cells
from polars_gini._cells import Cells
from polars_gini._counting import coarsening, threads
from polars_gini._counting.batch import Batch
from polars_gini._counting.counter import count_cells
from polars_gini._counting.counts import Counts, merge_counts
from polars_gini._execution.measure import Measured, measure, shares_of
from polars_gini._execution.passes import Executor, Pass
from polars_gini._request.bins import Cuts
from polars_gini._request.columns import Selected
from polars_gini._request.features import Feature
from polars_gini._request.job import Job
from polars_gini._request.levels import level_dtype, levels_of
from polars_gini._scoring import arrays
from polars_gini._scoring.arrays import Array
from polars_gini._scoring.criteria import GINI
from polars_gini._scoring.keys import HIGHEST_KEY, keys_of, levels_at
from polars_gini._scoring.ordered import Edges


class Neighbours(NamedTuple):
    """For each edge between two bins, the levels on either side of it."""

    below: pl.Series
    above: pl.Series


class CommonLevels(NamedTuple):
    levels: pl.Series  # Commonest first, and without the missing one.
    rows: Array
    row_count: int  # Of all levels.


def find_bins(executor: Executor, job: Job, features: Sequence[Feature]) -> dict[str, Neighbours]:
    """By column, the bins of all groups together. A column with no values is left out."""
    found = {}
    numbers = _features_alone(job, [feature._replace(split="bins") for feature in features])
    for share in shares_of(executor, numbers) if features else ():
        measured = measure(executor, share)
        if measured is None or measured.ordered is None:
            continue
        edges = measured.ordered.edges
        for start, stop in pairwise(np.flatnonzero(np.diff(edges.unit, prepend=-1, append=-1))):
            feature = share.features[edges.unit[start] // len(measured.outcomes.groups)]
            wide_levels = measured.ordered.wide_levels.get(feature.number)
            keys = edges.high[start : stop - 1], edges.next_low[start : stop - 1]
            sides = (levels_at(own, feature.dtype, wide_levels) for own in keys)
            found[feature.columns[0]] = Neighbours(*sides)
    return found


def find_common_levels(
    executor: Executor, job: Job, features: Sequence[Feature], limit: int
) -> dict[str, CommonLevels]:
    """By column, up to so many of its levels. Of equally common ones, the lowest come first."""
    found = {}
    for share in shares_of(executor, _features_alone(job, features)) if features else ():
        counts, shards = executor.count(
            Pass(share, share.features, count_labelled, partial(merge_counts, share))
        )
        parts = [_commonest(limit, counts.multiway_cells)]
        parts += shards.map(partial(_commonest, limit)) if shards else []
        totals = (*counts.multiway_cells, *counts.shard_totals)
        row_count = sum(int(cells["rows"].sum()) for cells in totals) // len(share.features)
        by_number: dict[int, pl.DataFrame] = {}
        for frame in _commonest(limit, _cells.concat_by_dtype(chain(*parts))):
            by_number |= {
                key[0]: own for key, own in frame.partition_by("feature", as_dict=True).items()
            }
        for feature in share.features:
            schema = {"level": level_dtype(feature.dtype), "rows": pl.Int64()}
            own = by_number.get(feature.number, pl.DataFrame(schema=schema))
            found[feature.columns[0]] = CommonLevels(
                own["level"], own["rows"].to_numpy(), row_count
            )
    return found


def count_labelled(batch: Batch) -> Counts:
    """Every feature's cells, with their labels."""
    cells = count_cells(batch, batch.job.features, with_labels=True)
    return Counts(batch.outcomes(), batch.row_count, multiway_cells=cells)


def _commonest(limit: int, cells: Cells) -> Cells:
    """The `feature`, `level` and `rows` of the commonest levels, in order."""
    plans = []
    for frame in cells:
        # With one group and one class, each level has one cell.
        levels = frame.lazy().select("feature", "level", "rows").drop_nulls("level")
        order = [pl.col("rows"), pl.col("level")]
        best = pl.struct("level", "rows").top_k_by(order, limit, reverse=[False, True])
        kept = levels.group_by("feature").agg(best).explode("level").unnest("level")
        plans.append(kept.sort(order, descending=[True, False]))
    return pl.collect_all(plans) if plans else []


def _features_alone(job: Job, features: Sequence[Feature]) -> Job:
    """A job that reads the same rows, and sees one group and one class in them."""
    # The rows are read as for the job itself, so that an executor may reuse and compare them.
    target = Selected(job.target.name, pl.Boolean(), job.outcome_columns["target"])
    alone = replace(job, target=target, options=replace(job.options, criterion=GINI))
    return alone.with_features(features).with_adjustment(_one_outcome)


def _one_outcome(rows: pl.DataFrame) -> pl.DataFrame:
    one_class = pl.when(pl.col("target").is_not_null()).then(pl.lit(0, pl.UInt8))
    groups = {"group": pl.lit(0, pl.UInt8)} if "group" in rows.columns else {}
    return rows.with_columns(target=one_class, **groups)


def with_numbers_binned(executor: Executor, job: Job) -> Job:
    """The job with each ordered feature's column replaced by its bin within its group."""
    uses_kernels = job.options.backend == "numba"
    if not job.by:
        found = find_bins(executor, job, job.features.ordered)
        cuts = {
            f.columns[0]: Cuts(pl.Series(dtype=level_dtype(f.dtype))) for f in job.features.ordered
        }
        cuts |= {column: Cuts(edges.below) for column, edges in found.items()}
        return job.with_adjustment(partial(coarsening.with_codes, cuts, uses_kernels))

    numbers = job.with_features(feature._replace(split="bins") for feature in job.features.ordered)
    measured = measure(executor, numbers) if numbers.features else None
    if measured is None:
        return job
    assert measured.ordered
    groups, wide_levels = measured.outcomes.groups, measured.ordered.wide_levels
    keys = edge_keys(measured).reshape(-1, len(numbers.features), len(groups))
    by_column = {
        f.columns[0]: (keys[:, f.number], wide_levels.get(f.number)) for f in numbers.features
    }
    return job.with_adjustment(partial(_to_bins_by_group, groups, by_column))


def edge_keys(measured: Measured) -> Array:
    """By edge and unit, the highest key below that edge. No key lies above a spare one."""
    assert measured.ordered
    edges: Edges = measured.ordered.edges
    edges = arrays.take(edges, np.flatnonzero(edges.high != edges.next_low))
    # A unit's edges stand together and in order.
    starts = np.diff(edges.unit, prepend=-1) != 0
    place = np.arange(len(starts)) - np.flatnonzero(starts)[starts.cumsum() - 1]
    keys = np.full((place.max(initial=0) + 1, measured.parents.unit_count), HIGHEST_KEY)
    keys[place, edges.unit] = edges.high
    return keys


def bins_by_unit(keys: Array, unit: Array, edges: Array) -> Array:
    """Each key's bin from 1, among the `edge_keys` of its own unit."""
    bins = np.ones(len(keys), np.uint16)
    for edge in edges:
        bins += keys > edge.take(unit)
    return bins


def _to_bins_by_group(
    groups: pl.Series, by_column: dict[str, tuple[Array, pl.Series | None]], rows: pl.DataFrame
) -> pl.DataFrame:
    group = arrays.positions_in(groups, levels_of(rows["group"]))

    def bins_of(name: str) -> pl.Series:
        edges, wide_levels = by_column[name]
        keys, is_missing, own_levels = keys_of(rows[name])
        if wide_levels is not None:
            keys = wide_levels.search_sorted(levels_of(rows[name])).to_numpy()
        elif own_levels is not None:  # Only rows that do not count can be too wide here.
            keys = levels_of(rows[name]).cast(pl.Int64, strict=False).fill_null(0).to_numpy()
        return pl.Series(name, bins_by_unit(keys, group, edges) * ~is_missing)

    names = [name for name in by_column if name in rows.columns]
    return rows.with_columns(threads.by_column(bins_of, names, rows.height))
