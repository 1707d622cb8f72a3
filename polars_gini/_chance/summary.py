"""From the chosen splits to each unit's gain by chance and p-value."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from polars_gini._chance import evidence, moments, p_values
from polars_gini._chance.evidence import Evidence
from polars_gini._chance.margins import BranchSizes, branch_sizes, margins_of
from polars_gini._chance.search import Searches, correct_for_search
from polars_gini._request.criterion import Criterion
from polars_gini._request.options import Options
from polars_gini._scoring import arrays, cuts, gains
from polars_gini._scoring.arrays import Array
from polars_gini._scoring.gains import Parents, Remainders, Tables
from polars_gini._scoring.ordered import PossibleCuts


class Summary(NamedTuple):
    """All that a ranking needs of some branches. Summaries of shards add up."""

    remainders: Remainders
    sizes: BranchSizes
    evidence: Evidence


class Chance(NamedTuple):
    """By unit."""

    gain: Array  # The mean, if the feature were unrelated to the target.
    p_value: Array


def summarise(criterion: Criterion, tables: Tables, parents: Parents) -> Summary:
    weigh = evidence.class_evidence if criterion.has_classes else evidence.numeric_evidence
    remainders = gains.remainders_of(tables, parents, criterion)
    return Summary(remainders, branch_sizes(tables, parents), weigh(tables, parents))


def merge_summaries(parts: Sequence[Summary]) -> Summary:
    if len(parts) == 1:
        return parts[0]
    return Summary(
        gains.merge_remainders([part.remainders for part in parts]),
        arrays.concat([part.sizes for part in parts]).merged(),
        evidence.merge_evidence([part.evidence for part in parts]),
    )


def chance_of(
    summary: Summary,
    parents: Parents,
    searched_cuts: PossibleCuts | None,
    options: Options,
    capped_g: Array | None,
) -> Chance:
    """`searched_cuts` are those of the units whose split is the best of many.

    `capped_g` is the second test of `skew.py`, and NaN for the units that have none.
    """
    margins = margins_of(parents, summary.sizes)
    score, test_count = p_values.score_of(summary.evidence, margins), np.ones(parents.unit_count)
    if capped_g is not None:  # The stronger test counts, at twice its p-value (Bonferroni).
        score = score.or_stronger(capped_g)
        test_count += ~np.isnan(capped_g)
    share, p_value = moments.chance_share(margins, options.criterion), score.tail()
    is_split = (summary.remainders.branch_count > 1) & (parents.used_impurity > 0)

    if searched_cuts is not None and len(own := np.flatnonzero(is_split.take(searched_cuts.unit))):
        possible = arrays.take(
            searched_cuts, own[np.argsort(searched_cuts.unit[own], kind="stable")]
        )
        numbered = arrays.distinct(possible.unit)
        units = possible.unit.take(numbered.examples)
        searches = Searches(
            margins.take(units),
            possible._replace(unit=numbered.ids),
            parents.null_rows.take(units) * (options.nulls == "branch"),
            cuts.min_leaf_rows(options, parents.sums.rows.take(units)),
        )
        share[units], p_value[units] = correct_for_search(
            searches, score.take(units), options.criterion
        )
    p_value = np.where(is_split, (test_count * p_value).clip(max=1), 1.0)
    return Chance(_as_gain(share, parents), p_value)


def gain_by_chance(summary: Summary, parents: Parents, criterion: Criterion) -> Array:
    """`Chance.gain` alone, for splits that were not searched for."""
    return _as_gain(moments.chance_share(margins_of(parents, summary.sizes), criterion), parents)


def _as_gain(share: Array, parents: Parents) -> Array:
    return np.asarray(share * parents.used_impurity * parents.used_share)


def stratified_p_values(summary: Summary, parents: Parents, units: Array) -> Array:
    """One p-value for each row of `units`, which are a feature's fixed splits in several strata.

    The strata are independent, so their gamma variables add up to another.
    """
    own = units.ravel()
    margins = margins_of(parents, summary.sizes).take(own)
    score = p_values.score_of(arrays.take(summary.evidence, own), margins)
    return p_values.GammaScore(*(part.reshape(units.shape).sum(axis=1) for part in score)).tail()
