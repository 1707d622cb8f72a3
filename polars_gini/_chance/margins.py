"""The margins of some tables: the sizes of their branches and classes, which set their chance."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from polars_gini._scoring import arrays
from polars_gini._scoring.arrays import Array
from polars_gini._scoring.gains import Parents, Tables, ratio

PAIRS_AT_ONCE = 1 << 20


class BranchSizes(NamedTuple):
    """Sorted by table. Branches with equally many rows share an entry."""

    table: Array
    rows: Array  # Of each branch.
    repeats: Array
    share: Array  # Of the weight, for the entry's branches together.
    row_share: Array  # Σw²/Σw of each branch, added up, over the table's weight.

    def merged(self) -> BranchSizes:
        sizes = arrays.distinct(self.table, self.rows)
        totals = (arrays.add_up(sizes.ids, values, sizes.size) for values in self[2:])
        return BranchSizes(self.table.take(sizes.examples), self.rows.take(sizes.examples), *totals)

    @property
    def effective_rows(self) -> Array:
        """Kish's (Σw)²/Σw²: how many rows of equal weight would vary as much."""
        return np.asarray(ratio(self.share, self.row_share).clip(1, self.rows))


class ClassSizes(NamedTuple):
    """Sorted by table. Without weights, classes with equally many rows share an entry."""

    table: Array
    rows: Array  # Of each class, as the last two are.
    repeats: Array
    share: Array  # Of the weight.
    square_share: Array  # Σw² over the square of the table's weight.


class Margins(NamedTuple):
    rows: Array  # By table.
    branches: BranchSizes
    classes: ClassSizes
    is_weighted: bool

    def over_branches(self, by_entry: Array) -> Array:
        """By table, the sum over its entries of `branches`."""
        return arrays.add_up(self.branches.table, by_entry, len(self.rows))

    def over_classes(self, by_class: Array) -> Array:
        """By table, the sum over its classes, however many share an entry."""
        return arrays.add_up(self.classes.table, by_class * self.classes.repeats, len(self.rows))

    @property
    def concentration(self) -> Array:
        """Σw²/(Σw)², which is 1/n without weights."""
        return self.over_classes(self.classes.square_share)

    def take(self, tables: Array) -> Margins:
        """Some of the tables, numbered afresh. One may be taken several times."""
        branch_table, branches = _entries_of(self.branches.table, tables, len(self.rows))
        class_table, classes = _entries_of(self.classes.table, tables, len(self.rows))
        return Margins(
            self.rows.take(tables),
            arrays.take(self.branches, branches)._replace(table=branch_table),
            arrays.take(self.classes, classes)._replace(table=class_table),
            self.is_weighted,
        )

    def with_branches(self, rows: Array, effective_rows: Array) -> Margins:
        """The same classes in other branches, given by table and branch."""
        table = np.repeat(np.arange(len(rows)), rows.shape[1])
        share = ratio(rows.ravel(), self.rows.take(table))
        once = np.ones(len(table), np.int64)
        sizes = BranchSizes(table, rows.ravel(), once, share, ratio(share, effective_rows.ravel()))
        return self._replace(branches=sizes)

    def pairs(self, limit: int = PAIRS_AT_ONCE) -> Iterator[tuple[slice, Array, Array]]:
        """Each entry of `branches` beside each entry of its table's `classes`, a run at a time.

        It gives the run of `branches`, and for each pair its position in that run and in `classes`.
        """
        counts = np.bincount(self.classes.table, minlength=len(self.rows))
        starts = counts.cumsum() - counts
        step = max(limit // counts.max(initial=1), 1)
        for first in range(0, len(self.branches.table), step):
            run = slice(first, first + step)
            tables = self.branches.table[run]
            yield run, *arrays.expand_runs(starts.take(tables), counts.take(tables))


def branch_sizes(tables: Tables, parents: Parents) -> BranchSizes:
    sums, weight = tables.branches, parents.used.weight.take(tables.branch_unit)
    once = np.ones(len(weight), np.int64)
    row_share = sums.square_weight / sums.weight / weight
    return BranchSizes(
        tables.branch_unit, sums.rows, once, sums.weight / weight, row_share
    ).merged()


def margins_of(parents: Parents, branches: BranchSizes) -> Margins:
    """A table for each unit's used rows."""
    sums, weight = parents.class_sums, parents.used.weight.take(parents.class_unit)
    once = np.ones(len(weight), np.int64)
    square_share = ratio(sums.square_weight / weight, weight)
    classes = ClassSizes(parents.class_unit, sums.rows, once, sums.weight / weight, square_share)
    if not sums.is_weighted and len(weight) > 4 * parents.unit_count:
        alike = arrays.distinct(classes.table, classes.rows)
        classes = arrays.take(classes, alike.examples)._replace(repeats=np.bincount(alike.ids))
    return Margins(parents.used.rows, branches, classes, sums.is_weighted)


def _entries_of(entry_table: Array, tables: Array, table_count: int) -> tuple[Array, Array]:
    counts = np.bincount(entry_table, minlength=table_count)
    return arrays.expand_runs((counts.cumsum() - counts).take(tables), counts.take(tables))
