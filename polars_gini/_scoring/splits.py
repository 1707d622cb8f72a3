"""Split the features that kept a cell for each of their levels."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import polars as pl

from polars_gini._cells import Cells
from polars_gini._request.job import Job
from polars_gini._request.options import ORDERED_SPLITS
from polars_gini._scoring.branches import Branches, Outcomes, ranks_of, split_by_level
from polars_gini._scoring.keys import keys_of
from polars_gini._scoring.ordered import OrderedCells, OrderedSplits, split_cells
from polars_gini._scoring.subsets import best_subsets


class LabelledCells(NamedTuple):
    """Cells of one dtype of `level`. The three fields have an entry for each cell."""

    levels: pl.Series
    by_level: Branches  # A branch for each level.
    chosen: Branches  # The same, or the side of the best subset.


def split_kept_cells(
    cells: Cells, outcomes: Outcomes, job: Job
) -> tuple[list[OrderedSplits], list[LabelledCells]]:
    ordered, labelled = [], []
    splits = np.array([feature.split for feature in job.features] if cells else [])
    for frame in cells:
        own_splits = splits.take(frame["feature"].to_numpy())
        if (is_ordered := np.isin(own_splits, ORDERED_SPLITS)).any():
            ordered.append(_split_in_order(frame.filter(is_ordered), outcomes, job))
        for split in "multiway", "subset":
            if (is_own := own_splits == split).any():
                own = frame.filter(is_own)
                by_level = split_by_level(own, outcomes, job.options, ranks_of(own["level"]))
                chosen = _split_in_two(by_level, outcomes, job) if split == "subset" else by_level
                labelled.append(LabelledCells(own["level"], by_level, chosen))
    return ordered, labelled


def _split_in_order(frame: pl.DataFrame, outcomes: Outcomes, job: Job) -> OrderedSplits:
    unit, _, label, _, sums = split_by_level(
        frame, outcomes, job.options, np.zeros(frame.height, int)
    )
    keys, is_missing, wide_levels = keys_of(frame["level"])
    cells = OrderedCells(unit, keys, keys, is_missing, label, sums)
    bin_counts = np.array([job.bin_count(feature) for feature in job.features])
    splits = split_cells(cells, bin_counts, outcomes, job.options)
    return splits.with_wide_levels(frame["feature"].unique().to_numpy(), wide_levels)


def _split_in_two(by_level: Branches, outcomes: Outcomes, job: Job) -> Branches:
    # Ties go by the order of the classes, so that must not depend on how they were counted.
    in_order = by_level._replace(label=ranks_of(outcomes.classes).take(by_level.label))
    names = [feature.name for feature in job.features]
    return by_level._replace(
        branch=best_subsets(in_order, job.options, names, len(outcomes.groups))
    )
