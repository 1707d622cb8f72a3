"""Shape each column's bins from a sample. The shape affects the time, and never the answer."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from polars_gini._counting.batch import Batch
from polars_gini._counting.kernels.blocks import new_scratch
from polars_gini._counting.kernels.buffers import F32, F64, Buffers, buffers_of, readable
from polars_gini._counting.kernels.numbers import Grid, sample_keys
from polars_gini._request.features import Feature
from polars_gini._scoring.arrays import Array
from polars_gini._scoring.branches import Outcomes
from polars_gini._scoring.keys import floats_at

MIN_BINS, MAX_BINS = 4, 1 << 14
MAX_PLACES = 1 << 22  # Of all features' histograms together, and of one batch's for one feature.
MAX_CLASSES = 256  # With more, bounding takes longer than sorting.
SAMPLE_ROWS, QUANTILES = 1024, 32
MARGIN = 0.04  # The share of the bins that lie beyond each end of the sample.


class Grids(NamedTuple):
    bins: int  # A power of two.
    by_feature: dict[int, Grid]


def can_search(outcomes: Outcomes, feature_count: int) -> bool:
    places = feature_count * outcomes.code_count * MIN_BINS
    return len(outcomes.classes) <= MAX_CLASSES and places <= MAX_PLACES


def columns_to_search(batch: Batch, numbers: Sequence[int]) -> dict[int, Buffers]:
    """The columns of these features, less those whose values are too wide for a key."""
    columns = (batch.rows.get_column(batch.job.features[number].columns[0]) for number in numbers)
    narrow = dict(zip(numbers, map(readable, columns), strict=True))
    fitting = {number: values for number, values in narrow.items() if values is not None}
    return dict(zip(fitting, buffers_of(list(fitting.values())), strict=True))


def fit_grids(first: Batch, features: Sequence[Feature]) -> Grids:
    """Grids for those of the features that can be searched."""
    outcomes, row_count = first.outcomes(), first.rows.height
    if not can_search(outcomes, len(features)):
        return Grids(MIN_BINS, {})
    # Noise leaves open the bins that hold more rows than their count varies by: about √rows.
    wanted = 4 * np.sqrt(row_count / max(len(outcomes.groups), 1)) if first.is_whole else MAX_BINS
    room = min(MAX_PLACES / len(features), row_count / 16) / outcomes.code_count
    bins = int(np.clip(2 ** np.round(np.log2(max(min(wanted, room), 1))), MIN_BINS, MAX_BINS))

    # Multiples of the golden ratio spread evenly, and follow no period of the rows.
    positions = np.sort(np.arange(min(SAMPLE_ROWS, row_count)) * 0.6180339887 % 1)
    rows, scratch = (positions * row_count).astype(np.int64), new_scratch()
    grids = {}
    for number, column in columns_to_search(first, [f.number for f in features]).items():
        keys = np.empty(len(rows), np.int64)
        count = sample_keys(column, rows, scratch, keys)
        grids[number] = _fit(keys[:count], is_float=column.kind in (F32, F64))
    return Grids(bins, grids)


@np.errstate(all="ignore")
def _fit(sample: Array, *, is_float: bool) -> Grid:
    """Of a few centres and knees, take those that spread the sample's quantiles most evenly."""
    keys, counts = np.unique(sample, return_counts=True)
    mode = int(keys[counts.argmax()]) if len(keys) else 0
    values = floats_at(keys) if is_float else keys.astype(float)
    values = np.unique(values[abs(values) < 1e300])
    if len(values) < 2:
        centre = float(values[0]) if len(values) else 0.0
        return Grid(is_float, centre, 1e-300, 2.0**-64, 0.5, mode)

    points = values[np.unique(np.arange(QUANTILES + 1) * (len(values) - 1) // QUANTILES)]
    centres = np.repeat([points[0], points[len(points) // 2], points[-1]], 4)[:, None]
    gaps = np.sort(abs(points - centres), axis=1)
    nearest, typical, farthest = gaps[::4, 1], gaps[::4, len(points) // 2], gaps[::4, -1]
    knees = np.column_stack([nearest / 8, nearest, typical, 4 * farthest]).reshape(-1, 1)
    knees = knees.clip(1e-300)

    # As `_find_bins` does.
    distances = points - centres
    steps = np.sign(distances) * ((abs(distances) + knees).view(np.int64) - knees.view(np.int64))
    spans = (steps[:, -1] - steps[:, 0]).clip(1)
    best = (spans * (1 / np.diff(steps).clip(1)).sum(axis=1)).argmin()
    scale = (1 - 2 * MARGIN) / spans[best]
    offset = MARGIN - steps[best, 0] * scale
    return Grid(
        is_float, centres[best].item(), knees[best].item(), float(scale), float(offset), mode
    )
