"""From the chosen splits to the table of a ranking, however the cells were counted."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_gini._execution.measure import Measured
from polars_gini._request.job import Job
from polars_gini._scoring.arrays import Array
from polars_gini._scoring.gains import ratio
from polars_gini.tables import flags, results, scores
from polars_gini.tables.rules import rules_of

SIGNIFICANCE = 0.05  # Features with a q-value up to this come first.

SCHEMA: results.Schema = {
    "rank": pl.Int64(),
    "feature": pl.String(),
    "gain": pl.Float64(),
    "adjusted_gain": pl.Float64(),
    "gain_share": pl.Float64(),
    "p_value": pl.Float64(),
    "split": pl.String(),
    "branches": pl.Int64(),
    "threshold": pl.Float64(),
    "rule": pl.String(),
    "rows": pl.Int64(),
    "null_share": pl.Float64(),
    "adjusted_share": pl.Float64(),
    "q_value": pl.Float64(),
    "flags": pl.List(pl.String),
}


class Described(NamedTuple):
    groups: pl.Series
    units: pl.DataFrame  # A row for each feature and, within that, each of `groups`.


def describe(
    measured: Measured, are_text: Array, are_ids: Array, counted: Array | None = None
) -> Described:
    """Every column that needs no look at the other features. The two flags are by feature.

    `counted` are the positions of the groups to list; by default, of those that have rows.
    """
    features, parents, groups = measured.job.features, measured.parents, measured.outcomes.groups
    scored = scores.score(measured)
    branch_count = scored.summary.remainders.branch_count
    adjusted_share = ratio(scored.adjusted_gain, parents.impurity)
    by_unit = {
        "gain": scored.gain,
        "adjusted_gain": scored.adjusted_gain,
        "gain_share": ratio(scored.gain, parents.impurity),
        "p_value": scored.p_value,
        "branches": branch_count.astype(np.int64),
        "rows": parents.sums.rows,
        "null_share": ratio(parents.null_rows, parents.sums.rows),
        "adjusted_share": adjusted_share,
        "flags": flags.flags_of(measured, scored, adjusted_share, are_text, are_ids),
        "impurity": parents.impurity,
    }
    counted = scores.counted_groups(measured) if counted is None else counted
    units = (np.arange(len(features))[:, None] * len(groups) + counted).ravel()
    table = pl.DataFrame({name: values.take(units) for name, values in by_unit.items()})
    return Described(groups.gather(counted), table.hstack(rules_of(measured, branch_count, units)))


def ranked(parts: Sequence[Described], job: Job) -> pl.DataFrame:
    from polars_gini._chance.p_values import benjamini_hochberg

    groups, units = parts[0].groups, pl.concat(part.units for part in parts)
    p_value, adjusted_gain, impurity = (
        units[name].to_numpy().reshape(len(job.features), -1).T
        for name in ("p_value", "adjusted_gain", "impurity")
    )
    q_value = benjamini_hochberg(p_value)
    order = results.best_first(adjusted_gain, impurity, q_value <= SIGNIFICANCE)

    group, place = np.divmod(np.arange(order.size), len(job.features))
    feature = order.ravel()
    table = units[feature * len(groups) + group]
    added = {
        "rank": place + 1,
        "feature": pl.Series([f.name for f in job.features], dtype=pl.String).gather(feature),
        "split": pl.Series(_splits_of(job), dtype=pl.String).gather(feature),
        "q_value": q_value[group, feature],
        "flags": flags.as_lists(table.drop_in_place("flags").to_numpy()),
    }
    return results.finish(table.hstack(pl.DataFrame(added)), groups.gather(group), job, SCHEMA)


def _splits_of(job: Job) -> list[str]:
    if not job.fixed_bins:
        return [feature.split for feature in job.features]
    return ["bins" if f.columns[0] in job.fixed_bins else f.split for f in job.features]
