"""Each unit's gain beside what chance would give it, for rankings of columns and of pairs."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from polars_gini._execution.measure import Measured
from polars_gini._request.checks import check_not_amounts
from polars_gini._request.job import Job
from polars_gini._scoring import arrays, gains
from polars_gini._scoring.arrays import Array
from polars_gini._scoring.criteria import TIE

if TYPE_CHECKING:
    from polars_gini._chance.summary import Summary


class Scores(NamedTuple):
    """By unit."""

    gain: Array
    adjusted_gain: Array
    p_value: Array
    summary: Summary
    labels_apart: Summary  # With a multiway split in place of each subset.


def checked(measured: Measured | None, job: Job) -> Measured:
    """The measurements, or an error if a table of them would mislead."""
    if measured is None:
        roles = {"weight": job.weights, "count": job.counts}
        weighing = "".join(f" or a {role} of zero" for role, column in roles.items() if column)
        raise ValueError(
            f"there are no usable rows: the table is empty, or every row has a missing "
            f"{job.target.name!r}{weighing}; check the target and any filter"
        )
    rows = measured.class_rows
    check_not_amounts(
        job.target.name, job.target.dtype, int((rows > 0).sum()), int((rows == 1).sum())
    )
    return measured


def counted_groups(measured: Measured) -> Array:
    """The positions of the groups that have rows, in the order of their values."""
    groups = measured.outcomes.groups
    if len(groups) == 1:
        return np.zeros(1, np.int64)
    order = groups.arg_sort(nulls_last=True).to_numpy().astype(np.int64)
    has_rows = measured.parents.sums.rows.reshape(-1, len(groups)).any(axis=0)
    return np.asarray(order[has_rows.take(order)])


def score(measured: Measured) -> Scores:
    from polars_gini._chance import summary as chance  # SciPy takes a while to import.

    job, parents = measured.job, measured.parents
    _check_squares(measured)
    summarise = partial(chance.summarise, job.criterion)
    summary = labels_apart = chance.merge_summaries(measured.summarise(summarise))
    gain = tested_gain = gains.gains_of(summary.remainders, parents)
    if measured.has_split("subset").any():
        # The search for a subset sees every label, so it is judged as the multiway split is.
        labels_apart = chance.merge_summaries(measured.with_labels_apart().summarise(summarise))
        tested_gain = gains.gains_of(labels_apart.remainders, parents)

    searched = None
    if measured.ordered:
        cuts = measured.ordered.possible_cuts
        searched = arrays.take(
            cuts, np.flatnonzero(measured.has_split("threshold").take(cuts.unit))
        )
    capped_g = _capped_g(measured, labels_apart.remainders.branch_count)
    by_chance, p_value = chance.chance_of(labels_apart, parents, searched, job.options, capped_g)
    if labels_apart is not summary:
        by_chance *= np.where(tested_gain > 0, gains.ratio(gain, tested_gain), 1.0)
    excess = gain - by_chance
    adjusted = np.where(abs(excess) <= TIE * parents.impurity, 0.0, excess)
    return Scores(gain, adjusted, p_value, summary, labels_apart)


def _capped_g(measured: Measured, branch_count: Array) -> Array | None:
    """By unit: the second test of a skewed target in two branches, or else NaN."""
    from polars_gini._chance import skew

    if (centres := measured.centres) is None:
        return None
    group = arrays.positions_in(centres["group"], measured.outcomes.groups)
    reach = np.tile(centres["reach"].to_numpy().take(group), len(measured.job.features))
    is_tested = (branch_count == 2) & skew.is_skewed(reach, measured.parents)
    if not is_tested.any():
        return None
    g = np.sum(measured.summarise(partial(skew.capped_g, reach)), axis=0)
    return np.where(is_tested, g, np.nan)


def _check_squares(measured: Measured) -> None:
    weights, sums = measured.job.weights, measured.parents.sums
    squares = sums.square_weight[sums.rows > 0]
    if weights and not ((squares >= 1e-280) & (squares <= 1e300)).all():
        raise ValueError(
            f"the weights {weights.name!r} are too small or too large to square; "
            "scale them to lie nearer 1"
        )
