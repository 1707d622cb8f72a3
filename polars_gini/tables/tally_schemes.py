"""Choose the bins and the pools of a tally, or take them from an earlier one."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from decimal import Context, Decimal
from functools import partial

import numpy as np
import polars as pl

from polars_gini._counting.batch import Batch
from polars_gini._counting.coarsening import Pool, labels_in_words
from polars_gini._execution import binning
from polars_gini._execution.passes import FIRST_ROWS, Executor
from polars_gini._request.bins import Cuts, FixedBins, cuts_at_numbers
from polars_gini._request.features import Feature
from polars_gini._request.job import Job
from polars_gini._request.levels import as_text, values_of
from polars_gini._scoring import wording
from polars_gini._scoring.ordered import Edges
from polars_gini.tables.tally_format import NUMBER, Scheme, are_alike, kind_of

MAX_LABELS = 1_000


def given_schemes(
    job: Job, earlier: Mapping[str, Scheme], fixed: Mapping[str, FixedBins]
) -> dict[str, Scheme]:
    """By feature's name, those that need no look at the rows."""
    schemes = {}
    for _, name, dtype, _, (column,) in job.features:
        if (old := earlier.get(name)) and old.kind:
            schemes[name] = old._replace(target=job.target.name)
        elif column in fixed:
            schemes[name] = _binned(job, dtype, fixed[column].edges, fixed[column].cuts.levels)
    return schemes


def fitted_schemes(executor: Executor, job: Job, features: Sequence[Feature]) -> dict[str, Scheme]:
    schemes = {feature.name: Scheme(job.target.name) for feature in features}
    labels = [feature for feature in features if feature.split == "multiway"]
    numbers = [feature for feature in features if feature.split != "multiway"]
    is_few = executor.peek(job, partial(_may_have_few_values, numbers)) if numbers else []
    few = [feature for feature, flag in zip(numbers, is_few, strict=True) if flag]
    as_labels = [feature._replace(split="multiway") for feature in (*labels, *few)]
    common = binning.find_common_levels(executor, job, as_labels, MAX_LABELS + 1)

    for feature in labels:
        levels = common[feature.columns[0]].levels
        kept = labels_in_words(levels.head(MAX_LABELS), feature.dtype).sort().to_list()
        if len(levels):
            pool = kept if len(levels) > MAX_LABELS else None
            schemes[feature.name] = Scheme(job.target.name, kind_of(feature.dtype), kept=pool)

    found, extents = {}, {}
    for feature in few:
        levels = common[feature.columns[0]].levels.sort()
        if 0 < len(levels) <= job.bin_count(feature):
            found[feature.columns[0]] = binning.Neighbours(levels[:-1], levels[1:])
            extents[feature.name] = values_of(levels[[0, -1]], feature.dtype)
    found |= binning.find_bins(executor, job, [f for f in numbers if f.columns[0] not in found])
    for feature in numbers:
        if edges := found.get(feature.columns[0]):
            words = _in_words(edges, feature.dtype)
            if feature.name in extents and feature.dtype.is_numeric():
                words = _with_outer_edges(words, extents[feature.name])
            schemes[feature.name] = _binned(job, feature.dtype, words, edges.below)
    return schemes


def fits(scheme: Scheme, dtype: pl.DataType) -> bool:
    return scheme.kind is None or are_alike(scheme.kind, kind_of(dtype))


def coarsening_of(scheme: Scheme, dtype: pl.DataType) -> Cuts | Pool | None:
    """None leaves the labels as they are."""
    if not fits(scheme, dtype):  # This shows whether it has any value, which would be an error.
        return Pool(pl.Series(dtype=pl.String))
    if scheme.kept is not None:
        return Pool(pl.Series(scheme.kept, dtype=pl.String))
    if scheme.edges is None:
        return None
    if scheme.kind == NUMBER:
        return cuts_at_numbers(scheme.edges, dtype)
    return Cuts(pl.Series(scheme.cuts, dtype=pl.Int64))


def _binned(job: Job, dtype: pl.DataType, edges: list[str], cuts: pl.Series) -> Scheme:
    return Scheme(
        job.target.name, kind_of(dtype), edges, None if dtype.is_numeric() else cuts.to_list()
    )


def _may_have_few_values(features: Sequence[Feature], first: Batch) -> list[bool]:
    def is_few(feature: Feature) -> bool:
        values, limit = first.rows[feature.columns[0]], first.job.bin_count(feature)
        counted = first.rows["target"].head(FIRST_ROWS).is_not_null()
        # Null and NaN are two more. The short look settles most columns.
        heads = (values.head(rows).filter(counted.head(rows)) for rows in (4 * limit, FIRST_ROWS))
        return all(head.n_unique() <= limit + 2 for head in heads)

    return list(map(is_few, features))


def _in_words(neighbours: binning.Neighbours, dtype: pl.DataType) -> list[str]:
    position = np.arange(len(neighbours.below))
    edges = Edges(position, position, position, position, position + len(position))
    return wording.describe_edges(edges, dtype, pl.concat(neighbours))["edge"].to_list()


def _with_outer_edges(edges: list[str], extent: pl.Series) -> list[str]:
    """With empty bins beyond the lowest and highest value, or a later move there would not show."""
    lowest, highest = (text.removesuffix(".0") for text in as_text(extent))
    if extent.dtype.is_float():
        below = f"{float(lowest) - max(abs(float(lowest)), 1) * 1e-5:.7g}"
    else:
        half_step = Decimal(5).scaleb(-1 - getattr(extent.dtype, "scale", 0))
        below = str(Context(prec=80).subtract(Decimal(lowest), half_step))
    outer = [[edge] if math.isfinite(float(edge)) else [] for edge in (below, highest)]
    return [*outer[0], *edges, *outer[1]]
