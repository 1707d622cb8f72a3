"""Split labels into the best two groups. The group that holds the first level is the left one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from polars_gini._request.options import Options
from polars_gini._scoring import arrays, cuts
from polars_gini._scoring.arrays import Array
from polars_gini._scoring.branches import DROPPED, Branches
from polars_gini._scoring.cuts import Steps

MAX_ENUMERATED_LEVELS = 12


def best_subsets(
    levels: Branches, options: Options, feature_names: Sequence[str], group_count: int
) -> Array:
    """The side of each entry of `levels`, whose branches are the levels in order."""
    unit_rows = arrays.add_up(levels.unit, levels.sums.rows, int(levels.unit.max()) + 1)
    kept = np.flatnonzero(levels.branch != DROPPED)
    sides = np.full(len(levels.unit), DROPPED)
    cells = arrays.take(levels, kept)

    # Levels and classes are numbered within each unit, so that the matrices stay small.
    units = arrays.distinct(cells.unit)
    level, level_counts = _number_within(units.ids, cells.branch)
    label, class_counts = _number_within(units.ids, cells.label)
    min_leaf = cuts.min_leaf_rows(options, unit_rows[cells.unit[units.examples]])

    def refuse_if_too_many_levels(unit_ids: Array, cause: str) -> None:
        for widest in unit_ids[level_counts[unit_ids] > MAX_ENUMERATED_LEVELS][:1]:
            name = feature_names[cells.unit[units.examples[widest]] // group_count]
            raise ValueError(
                f"split='subset' with {cause} tries every grouping, which works for up to "
                f"{MAX_ENUMERATED_LEVELS} labels, and {name!r} has {level_counts[widest]:,}; "
                "merge its rare labels or give it split='multiway'"
            )

    refuse_if_too_many_levels(np.flatnonzero(class_counts > 2), "more than two classes")
    shapes = arrays.distinct(level_counts, class_counts)
    order = np.argsort(shapes.ids[units.ids], kind="stable")
    for own in np.split(order, np.bincount(shapes.ids[units.ids]).cumsum())[:-1]:
        unit_ids, unit = np.unique(units.ids[own], return_inverse=True)
        shape = class_counts[unit_ids[0]], len(unit_ids), level_counts[unit_ids[0]]
        places = np.ravel_multi_index((label[own], unit, level[own]), shape)
        sums = cells.sums.take(own).add_up(places, int(np.prod(shape)))
        matrices = arrays.Sums({name: values.reshape(shape) for name, values in sums.items()})
        steps = cuts.as_steps(matrices, np.zeros(shape[1:], bool), replace(options, min_leaf=1))

        goes_right = np.zeros(shape[1:], bool)
        is_open = steps.sums.rows.sum(axis=1) >= 2 * min_leaf[unit_ids]
        if shape[0] <= 2:
            goes_right = _cut_along_means(steps, options) & is_open[:, None]
            smaller = np.minimum(*((steps.sums.rows * s).sum(1) for s in (goes_right, ~goes_right)))
            is_open &= smaller < min_leaf[unit_ids]
            refuse_if_too_many_levels(unit_ids[is_open], "a `min_leaf` that it breaks")
        if is_open.any():
            steps = steps._replace(min_leaf=min_leaf[unit_ids])
            goes_right[is_open] = _try_every_grouping(steps, np.flatnonzero(is_open), options)
        sides[kept[own]] = (goes_right != goes_right[:, :1])[unit, level[own]]
    return sides


def _number_within(unit: Array, key: Array) -> tuple[Array, Array]:
    """Each key's rank within its unit, and each unit's number of keys."""
    pairs = arrays.distinct(unit, key)
    counts = np.bincount(unit[pairs.examples])
    return pairs.ids - (counts.cumsum() - counts)[unit], counts


def _cut_along_means(steps: Steps, options: Options) -> Array:
    """With two classes or a numeric target, the best grouping is such a cut (Breiman, 1984)."""
    order = np.argsort(steps.amounts[0] / (steps.sums.weight + cuts.TINY), axis=1, kind="stable")
    best = cuts.best_cuts(options.criterion, steps.moved(order), np.ones(order.shape, bool))
    return np.asarray((order.argsort(axis=1) > best.last_left_step[:, None]) & best.exists[:, None])


def _try_every_grouping(steps: Steps, units: Array, options: Options) -> Array:
    """Whether each level of these units goes right. Of tied groupings the first wins."""
    class_count, _, level_count = steps.amounts.shape
    # Bit i of a grouping's number sends level i + 1 right. Grouping 0 splits nothing.
    groupings = (2 * np.arange(2 ** (level_count - 1))[:, None] >> np.arange(level_count)) & 1
    tolerance = cuts.tie_tolerance(options.criterion, steps)
    chosen = []
    batch_size = max(arrays.STACK_SIZE // (class_count * len(groupings)), 1)
    for start in range(0, len(units), batch_size):
        own = units[start : start + batch_size]
        pieces = np.array_split(groupings, -(-class_count * len(groupings) // (1 << 22)))
        purity = np.hstack([_grouping_purity(steps, own, piece, options) for piece in pieces])
        chosen.append((purity >= (purity.max(axis=1) - tolerance[own])[:, None]).argmax(axis=1))
    return np.asarray(groupings[np.concatenate(chosen)], bool)


def _grouping_purity(steps: Steps, units: Array, groupings: Array, options: Options) -> Array:
    purity = np.zeros((len(units), len(groupings)))
    for side in groupings.T.astype(float), 1.0 - groupings.T:
        amounts, weight = steps.amounts[:, units] @ side, steps.sums.weight[units] @ side
        purity += cuts.branch_purity(options.criterion, amounts, weight)
        purity[steps.sums.rows[units] @ side < steps.min_leaf[units, None]] = -np.inf
    return purity
