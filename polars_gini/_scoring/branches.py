"""Cells summed by branch. After this, every kind of split is scored alike."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_gini._cells import KEYS
from polars_gini._request.options import Options
from polars_gini._scoring import arrays
from polars_gini._scoring.arrays import Array, Sums

DROPPED = -1  # The branch of the missing values that `nulls="drop"` leaves out.


class Outcomes(NamedTuple):
    """The groups and classes of a job, whose positions here stand for them in arrays.

    A *unit* is what gets one score: a feature in a group. Its number is
    `feature * len(groups) + group`. A listed group or class may have no rows.
    """

    groups: pl.Series
    classes: pl.Series

    @property
    def code_count(self) -> int:
        """How many values `Batch.outcome_codes` can take."""
        return 1 + len(self.groups) * len(self.classes)


def merge_outcomes(parts: Sequence[Outcomes]) -> Outcomes:
    """All groups and classes. Those of the first part keep their positions."""
    return Outcomes(
        *(pl.concat(values).unique(maintain_order=True) for values in zip(*parts, strict=True))
    )


class Branches(NamedTuple):
    """Arrays with an entry for each class that occurs in a branch."""

    unit: Array
    branch: Array  # Within the unit. 0 is the left one of a two-way split.
    label: Array  # The class's position.
    null_rows: Array
    sums: Sums

    def merged(self) -> Branches:
        """With the entries of one unit, branch and class added up."""
        cells = arrays.distinct(self.unit, self.branch - DROPPED, self.label)
        return Branches(
            self.unit.take(cells.examples),
            self.branch.take(cells.examples),
            self.label.take(cells.examples),
            arrays.add_up(cells.ids, self.null_rows, cells.size),
            self.sums.add_up(cells.ids, cells.size),
        )


def split_by_level(
    cells: pl.DataFrame, outcomes: Outcomes, options: Options, level_ids: Array | None = None
) -> Branches:
    """A branch for each level, in the order of the cells. `level_ids` sets their numbers."""
    unit = cells["feature"].to_numpy().astype(np.int64) * len(outcomes.groups)
    if len(outcomes.groups) > 1:
        unit += arrays.positions_in(outcomes.groups, cells["group"])
    label = arrays.positions_in(outcomes.classes, cells["class"])
    sums = Sums({name: cells[name].to_numpy() for name in cells.columns if name not in KEYS})
    is_missing = cells["level"].is_null().to_numpy()
    branch = arrays.tell_apart(cells["level"]) if level_ids is None else level_ids
    if options.nulls == "drop":
        branch = np.where(is_missing, DROPPED, branch)
    return Branches(unit, branch, label, sums.rows * is_missing, sums)


def ranks_of(levels: pl.Series) -> Array:
    """Levels numbered from 0 in their order, the missing one last."""
    ranks = levels.rank("dense").cast(pl.Int64) - 1
    return ranks.fill_null(len(levels)).to_numpy()
