"""The rules for cutting ordered values: the side of missing values, `min_leaf`, ties and bins.

They work on *steps*: the cells of some units in the order of their values, missing ones last. The
final choice applies them to single values, and the search for cuts to ranges of values.
"""

from __future__ import annotations

from collections.abc import Callable
from numbers import Integral
from typing import NamedTuple

import numpy as np

from polars_gini._request.criterion import Criterion
from polars_gini._request.options import Options
from polars_gini._scoring.arrays import Array, Sums
from polars_gini._scoring.criteria import TIE

TINY = 1e-150  # Stands for a weight of 0, so that a criterion's formula need not test for one.
MAX_DENSE_CLASSES = 16  # With more, one sweep over all classes beats a running sum for each.


class Steps(NamedTuple):
    """Arrays by unit and step. A step without rows changes nothing, so it may serve as padding."""

    sums: Sums
    # By class, unit and step. With `classes` there is one layer: the amount of each step's class.
    amounts: Array
    classes: Array | None
    is_missing: Array
    min_leaf: Array  # By unit, in rows.

    def moved(self, order: Array) -> Steps:
        """The steps of each unit in another order."""

        def move(values: Array) -> Array:
            return take_steps(values, order)

        classes = None if self.classes is None else move(self.classes)
        return Steps(
            self.sums.map(move), move(self.amounts), classes, move(self.is_missing), self.min_leaf
        )


def as_steps(
    sums: Sums, is_missing: Array, options: Options, classes: Array | None = None
) -> Steps:
    """Steps from sums by class, unit and step or, given each step's class, by unit and step."""
    if classes is not None:
        sums = sums.map(lambda values: values[None])
    min_leaf = min_leaf_rows(options, sums.rows.sum(axis=(0, 2)))
    if options.nulls == "drop":
        sums = sums.map(lambda values: values * ~is_missing)
    if sums.is_weighted:
        # A power of two brings the weights near 1 without rounding them.
        exponent = np.frexp(sums.weight.sum(axis=(0, 2)))[1][:, None]
        sums = sums.map(lambda v: np.ldexp(v, -exponent) if v.dtype.kind == "f" else v)

    amounts, totals = sums.amount, sums.map(lambda v: v[0] if len(v) == 1 else v.sum(axis=0))
    if classes is not None:
        class_count = int(classes.max()) + 1
        if class_count <= MAX_DENSE_CLASSES or options.criterion.separable is None:
            each_class = np.arange(class_count, dtype=classes.dtype)[:, None, None]
            amounts, classes = amounts * (classes == each_class), None
    return Steps(totals, amounts, classes, is_missing, min_leaf)


def min_leaf_rows(options: Options, rows: Array) -> Array:
    """The fewest rows that each side of a two-way split of so many `rows` may have."""
    if isinstance(options.min_leaf, Integral):
        return np.full(len(rows), options.min_leaf)
    return np.ceil(options.min_leaf * rows).clip(1)


def take_steps(values: Array, order: Array) -> Array:
    """`np.take_along_axis` on the last axis, several times as fast."""
    units, steps = values.shape[-2:]
    flat = values.reshape(*values.shape[:-2], -1)
    return flat.take(order + np.arange(0, units * steps, steps)[:, None], axis=-1)


def running_sums(values: Array) -> tuple[Array, Array]:
    """For the edge after each step, the sum to its left and the sum to its right."""
    left = values.cumsum(axis=-1, dtype=None if values.dtype.kind == "f" else np.int64)
    if values.dtype.kind != "f":
        return left, left[..., -1:] - left
    # Taking floats off their total would lose a small remainder.
    right = np.zeros_like(left)
    np.cumsum(values[..., :0:-1], axis=-1, out=right[..., -2::-1][..., : values.shape[-1] - 1])
    return left, right


def purity_arguments(criterion: Criterion, amounts: Array, weight: Array) -> tuple[Array, Array]:
    """The `amount` and the `rest` of each class, from amounts whose first axis is the class."""
    if not criterion.has_classes:
        return amounts, weight[None] + TINY
    amounts = amounts + TINY
    if len(amounts) == 2:
        return amounts, amounts[::-1]
    rest = np.zeros_like(amounts)
    for label in range(1, len(amounts)):
        np.add(rest[label - 1], amounts[label - 1], out=rest[label])
    later = np.zeros_like(amounts[0])
    for label in reversed(range(len(amounts))):
        rest[label] += later
        later += amounts[label]
    return amounts, rest


def branch_purity(criterion: Criterion, amounts: Array, weight: Array) -> Array:
    return np.asarray(criterion.purity(*purity_arguments(criterion, amounts, weight)).sum(axis=0))


def tie_tolerance(criterion: Criterion, steps: Steps) -> Array:
    """By unit, how far two purities may differ and still tie."""
    if steps.classes is None:
        weight = steps.sums.weight.sum(axis=-1)
        purity = branch_purity(criterion, steps.amounts.sum(axis=-1), weight)
    else:
        purity = _swept_purity(criterion, steps)[:, -1]
    squares = steps.sums["square_amount"].sum(axis=-1) if "square_amount" in steps.sums else None
    tolerance = TIE * abs(criterion.total_impurity(purity, squares))
    return np.asarray(tolerance + 1e10 * TINY if criterion.has_classes else tolerance)


def edge_purity(criterion: Criterion, steps: Steps) -> Array:
    """The purity of a cut after each step; -inf where that breaks `min_leaf`."""
    left_rows, right_rows = running_sums(steps.sums.rows)
    if steps.classes is None:
        weights = running_sums(steps.sums.weight) if steps.sums.is_weighted else None
        left_weight, right_weight = weights or (left_rows, right_rows)
        left, right = running_sums(steps.amounts)
        purity = branch_purity(criterion, left, left_weight)
        purity += branch_purity(criterion, right, right_weight)
    else:
        backwards = np.broadcast_to(np.arange(left_rows.shape[1])[::-1], left_rows.shape)
        purity = _swept_purity(criterion, steps)
        purity[:, :-1] += _swept_purity(criterion, steps.moved(backwards))[:, -2::-1]
    purity[np.minimum(left_rows, right_rows) < steps.min_leaf[:, None]] = -np.inf
    return purity


def _swept_purity(criterion: Criterion, steps: Steps) -> Array:
    """The purity of all steps up to each one, from how each changes the term of its own class."""
    assert criterion.separable is not None
    assert steps.classes is not None
    order = np.argsort(steps.classes, axis=-1, kind="stable")
    amounts, classes = take_steps(steps.amounts[0], order), take_steps(steps.classes, order)
    is_first = np.diff(classes.astype(np.int64), prepend=-1) != 0
    reached = amounts.cumsum(axis=-1)
    before = np.concatenate([np.zeros_like(reached[:, :1]), reached[:, :-1]], axis=1)
    of_earlier_classes = np.maximum.accumulate(before * is_first, axis=-1)

    term, pool = criterion.separable
    changes = np.empty(order.shape)
    change = term(reached - of_earlier_classes + TINY) - term(before - of_earlier_classes + TINY)
    np.put_along_axis(changes, order, change, axis=-1)
    return pool(changes.cumsum(axis=-1), steps.sums.weight.cumsum(axis=-1) + TINY)


def for_each_side(score: Callable[[Steps], Array], steps: Steps) -> Array:
    """Scores by step with the missing values on the right and then, if there are any, the left."""
    scores = [score(steps)]
    if steps.is_missing[:, -1].any() and steps.sums.rows[steps.is_missing].any():
        step_count = steps.is_missing.shape[1]
        shift = steps.is_missing.sum(axis=1, keepdims=True)
        missing_first = steps.moved((np.arange(step_count) - shift) % step_count)
        scores.append(
            take_steps(score(missing_first), (np.arange(step_count) + shift) % step_count)
        )
    return np.stack(scores) if len(scores) > 1 else scores[0][None]


class BestCuts(NamedTuple):
    """By unit."""

    exists: Array
    last_left_step: Array
    missing_go_left: Array


def best_cuts(criterion: Criterion, steps: Steps, is_edge: Array) -> BestCuts:
    """The best cut after a step that `is_edge`.

    Of tied cuts the lowest wins, with missing values on the right.
    """
    purity = for_each_side(lambda placed: edge_purity(criterion, placed), steps)
    purity[:, ~is_edge] = -np.inf
    best = purity.max(axis=(0, 2))
    is_tied = purity >= (best - tie_tolerance(criterion, steps))[:, None]
    step = is_tied.any(axis=0).argmax(axis=1)
    return BestCuts(best > -np.inf, step, ~is_tied[0, np.arange(len(step)), step])


def bin_at(weight_below: Array, total_weight: Array, bins: int | Array) -> Array:
    """The equal-frequency bin that holds a point with so much weight below it."""
    # The nudge keeps a point that lies on an edge from going either way by rounding.
    position = weight_below / (total_weight + TINY) * bins + 1e-9
    return np.asarray(position.clip(0, bins - 1).astype(np.int64))
