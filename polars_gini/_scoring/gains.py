"""From branches to each unit's gain.

The cells of an id may be too many for one place. So `Parents` comes first, from class totals
alone, and each shard of branches then gives a `Remainders` that adds up with the others'.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from polars_gini._request.criterion import Criterion
from polars_gini._scoring import arrays
from polars_gini._scoring.arrays import Array, Sums
from polars_gini._scoring.branches import DROPPED, Branches


class Parents(NamedTuple):
    """The units before they are split. *Used* rows are those that `nulls="drop"` leaves."""

    sums: Sums  # By unit.
    null_rows: Array
    impurity: Array
    used: Sums
    used_impurity: Array
    # The classes of the used rows, sorted by unit and label.
    class_unit: Array
    class_label: Array
    class_sums: Sums

    @property
    def unit_count(self) -> int:
        return len(self.impurity)

    @property
    def used_share(self) -> Array:
        """The used rows' share of the weight."""
        return ratio(self.used.weight, self.sums.weight)


class Tables(NamedTuple):
    """The used cells of some branches, each beside its margins."""

    cells: Sums
    cell_branch: Array
    cell_class: Array  # Positions among the parents' classes.
    branches: Sums
    branch_unit: Array


class Remainders(NamedTuple):
    """By unit: the share of the impurity that some branches keep, and their number.

    The share is kept in two parts. The first adds up exactly, so the order of a sum barely shows.
    """

    coarse_share: Array
    fine_share: Array
    branch_count: Array


def ratio(numerator: Array, denominator: Array) -> Array:
    """A quotient that is 0 where the denominator is."""
    return np.divide(numerator, denominator, out=np.zeros(numerator.shape), where=denominator != 0)


def total_impurity(criterion: Criterion, cells: Sums, branch: Array, branches: Sums) -> Array:
    """Each branch's impurity times its weight, given its cells: one for each of its classes."""
    branch_count, weight = len(branches.rows), branches.weight.take(branch)
    rest = weight - cells.amount if criterion.has_classes else weight
    if criterion.has_classes and cells.is_weighted:
        # For a class that holds most of a branch, that difference is mostly rounding error.
        is_major = cells.amount > 2 * rest
        minor = arrays.add_up(branch, cells.amount * ~is_major, branch_count)
        rest = np.where(is_major, minor.take(branch), rest)
    by_cell = criterion.purity(np.asarray(cells.amount, float), np.asarray(rest, float))
    purity = arrays.add_up(branch, by_cell, branch_count)
    impurity = criterion.total_impurity(purity, branches.get("square_amount"))
    return np.where((branches.rows > 1) & (impurity > 0), impurity, 0.0)


def parents_of(branches: Branches, unit_count: int, criterion: Criterion) -> Parents:
    def pool(part: Branches) -> tuple[Branches, Sums, Array]:
        classes = part._replace(branch=np.zeros(len(part.unit), np.int8)).merged()
        sums = classes.sums.add_up(classes.unit, unit_count)
        impurity = total_impurity(criterion, classes.sums, classes.unit, sums)
        return classes, sums, ratio(impurity, sums.weight)

    classes, sums, impurity = pool(branches)
    null_rows = arrays.add_up(classes.unit, classes.null_rows, unit_count)
    used = _without_dropped(branches)
    used_sums, used_impurity = sums, impurity
    if used is not branches:
        classes, used_sums, used_impurity = pool(used)
    return Parents(
        sums,
        null_rows,
        impurity,
        used_sums,
        used_impurity,
        classes.unit,
        classes.label,
        classes.sums,
    )


def tables_of(branches: Branches, parents: Parents) -> Tables:
    used = _without_dropped(branches)
    numbered = arrays.distinct(used.unit, used.branch)
    # The parents' classes are distinct and sorted, so they keep their positions as ids.
    classes = arrays.distinct(
        np.concatenate([parents.class_unit, used.unit]),
        np.concatenate([parents.class_label, used.label]),
    )
    return Tables(
        used.sums,
        numbered.ids,
        classes.ids[len(parents.class_unit) :],
        used.sums.add_up(numbered.ids, numbered.size),
        used.unit.take(numbered.examples),
    )


def remainders_of(tables: Tables, parents: Parents, criterion: Criterion) -> Remainders:
    impurity = total_impurity(criterion, tables.cells, tables.cell_branch, tables.branches)
    share = ratio(impurity, (parents.used_impurity * parents.used.weight).take(tables.branch_unit))
    coarse = (share + 2.0**10) - 2.0**10
    return Remainders(
        arrays.add_up(tables.branch_unit, coarse, parents.unit_count),
        arrays.add_up(tables.branch_unit, share - coarse, parents.unit_count),
        np.bincount(tables.branch_unit, minlength=parents.unit_count),
    )


def merge_remainders(parts: Sequence[Remainders]) -> Remainders:
    if len(parts) == 1:
        return parts[0]
    return Remainders(*(np.sum(field, axis=0) for field in zip(*parts, strict=True)))


def gains_of(remainders: Remainders, parents: Parents) -> Array:
    removed = (1 - remainders.coarse_share - remainders.fine_share).clip(0, 1)
    gain = np.minimum(removed * parents.used_impurity * parents.used_share, parents.impurity)
    return np.where(remainders.branch_count > 1, gain, 0.0)


def _without_dropped(branches: Branches) -> Branches:
    is_used = branches.branch != DROPPED
    return branches if is_used.all() else arrays.take(branches, np.flatnonzero(is_used))
