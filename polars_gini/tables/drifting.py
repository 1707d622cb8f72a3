"""Show how each feature of a tally changes from group to group."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl

from polars_gini._cells import KEYS
from polars_gini._request.options import Options
from polars_gini._request.planning import check_result_names
from polars_gini._scoring import arrays, cuts, divergence
from polars_gini._scoring.arrays import Array, Sums
from polars_gini._scoring.criteria import GINI
from polars_gini.tables import results, tally_ranking, tally_sums
from polars_gini.tables.tally_sums import Summed

DECILES = 10
MAX_DENSE_CELLS = 1 << 22

SCHEMA: results.Schema = {
    "feature": pl.String(),
    "rows": pl.Int64(),
    "null_share": pl.Float64(),
    "psi": pl.Float64(),
    "iv": pl.Float64(),
    "adjusted_share": pl.Float64(),
}


def drift(
    tally: pl.DataFrame | pl.LazyFrame, by: str | Iterable[str], *, reference: Any = None
) -> pl.DataFrame:
    """How far each feature has moved in each group, and how much it says about the target there.

    Both `psi` and `iv` compare shares of the labels, or of the stored bins merged into the
    reference's deciles if there are more than ten. Missing values are a level, and an empty cell
    counts as half a row.

    Parameters
    ----------
    tally
        The result of `tally`, or several of them concatenated. A LazyFrame is read at once.
    by
        Names of the tally's own `by` columns, or of columns added to it, such as a month.
    reference
        The value of `by` to compare with, or a list of several, which count as one. With several
        `by` columns, a value is a tuple. The default is the first in order.

    Returns
    -------
    DataFrame
        One row per group and feature. After the `by` columns stand:

        - `feature`
        - `rows`, those without a class included, and `null_share`: the share that lack the feature
        - `psi`: the population stability index against the reference. Over 0.25 is a large shift.
        - `iv`: the information value, which does not move with the base rate; null unless the
          tally has two classes and the group has both
        - `adjusted_share`: as in `rank_tally`; null where no row has a class yet

        A feature that a group's tally lacks has 0 `rows` there, and null for the other figures.

    Raises
    ------
    polars.exceptions.ColumnNotFoundError
        If `by` is not a column of the tally.
    ValueError
        As `rank_tally`, and if a `reference` is not among the groups.

    Examples
    --------
    >>> from polars_gini import tally
    >>> df = pl.DataFrame({"month": [1] * 4 + [2] * 4, "plan": list("aabbabbb"), "y": [0, 1] * 4})
    >>> drift(tally(df, "y", by="month"), "month").select("month", pl.col("psi").round(3)).rows()
    [(1, 0.0), (2, 0.275)]
    """
    parts = [_drift_of(summed, reference) for summed in tally_sums.summed_parts(tally, by)]
    group = np.concatenate([group for group, _ in parts])
    return pl.concat(table for _, table in parts)[group.argsort(kind="stable")]


def _drift_of(summed: Summed, reference: Any) -> tuple[Array, pl.DataFrame]:
    """The rows for some features, and the position of each one's group."""
    check_result_names(summed.by, SCHEMA)
    if not summed.by or summed.cells.is_empty():
        raise ValueError("`drift` needs a tally with rows, and at least one column as `by`")
    cells, job = summed.cells, tally_ranking.job_of(summed, Options(GINI))
    groups = summed.outcomes["group"].unique().sort(nulls_last=True)
    classes = summed.outcomes["class"].drop_nulls().unique()
    group, keys = arrays.positions_in(groups, cells["group"]), results.keys_of(groups, job)
    in_reference = _is_reference(keys, reference).take(group)

    feature, feature_count = cells["feature"].to_numpy().astype(np.int64), len(summed.schemes)
    sums = Sums(
        {name: cells[name].to_numpy() for name in cells.columns if name not in (*KEYS, "label")}
    )
    slots = arrays.distinct(feature, _coarse_levels(summed, sums.weight, in_reference))
    unit, unit_count = group * feature_count + feature, len(groups) * feature_count
    rows = arrays.add_up(unit, sums.rows, unit_count)
    null_rows = arrays.add_up(unit, sums.rows * cells["level"].is_null().to_numpy(), unit_count)
    psi = _psi(sums, slots, feature, group, in_reference, feature_count)

    group_number, feature_number = np.divmod(np.arange(unit_count), feature_count)
    columns = {
        "feature": pl.Series(list(summed.schemes), dtype=pl.String).gather(feature_number),
        "rows": rows,
        "null_share": null_rows / np.where(rows > 0, rows, np.nan),
        "psi": np.where(rows > 0, psi, np.nan),
        "iv": _iv(sums, classes, cells["class"], unit, group * slots.size + slots.ids, unit_count),
        "adjusted_share": _adjusted_shares(summed, groups),
    }
    return group_number, keys[group_number].hstack(pl.DataFrame(columns, nan_to_null=True))


def _adjusted_shares(summed: Summed, groups: pl.Series) -> Array:
    """By group and feature; NaN where no row has a class."""
    shares = np.full((len(groups), len(summed.schemes)), np.nan)
    if summed.cells["class"].count():
        counted, units = tally_ranking.describe_part(summed, Options(GINI))
        by_unit = np.where(units["rows"].to_numpy() > 0, units["adjusted_share"].to_numpy(), np.nan)
        shares[arrays.positions_in(groups, counted)] = by_unit.reshape(-1, len(counted)).T
    return shares.ravel()


def _is_reference(keys: pl.DataFrame, reference: Any) -> Array:
    """By group."""
    known = keys.rows() if keys.width > 1 else keys.to_series().to_list()
    if reference is None:
        return np.asarray(np.arange(len(known)) == 0)
    is_one = isinstance(reference, str | bytes) or not isinstance(reference, Iterable)
    wanted = (
        [reference]
        if is_one or (keys.width > 1 and isinstance(reference, tuple))
        else list(reference)
    )
    for value in wanted or [reference]:
        if value not in known:
            raise ValueError(
                f"the reference {value!r} is not among the groups, which run from {known[0]!r} "
                f"to {known[-1]!r}"
            )
    return np.array([value in wanted for value in known])


def _coarse_levels(summed: Summed, weights: Array, in_reference: Array) -> Array:
    """By cell: 0 if missing, else a number for its label, or for its decile of the reference."""
    cells = summed.cells
    level = (cells["level"] - tally_sums.POOLED_LEVEL + 1).fill_null(0).to_numpy()
    feature = cells["feature"].to_numpy()
    bins = arrays.distinct(feature, level)
    owner = feature.take(bins.examples)
    feature_count, weights = len(summed.schemes), weights * (level > 0)
    # A feature that the reference lacks takes its deciles from all groups.
    has_reference = arrays.add_up(feature, weights * in_reference, feature_count) > 0
    weight = arrays.add_up(
        bins.ids, weights * (in_reference | ~has_reference.take(feature)), bins.size
    )
    totals = arrays.add_up(owner, weight, len(summed.schemes))
    middle = weight.cumsum() - weight / 2 - (totals.cumsum() - totals).take(owner)
    decile = cuts.bin_at(middle, totals.take(owner), DECILES).take(bins.ids)
    is_binned = np.array([scheme.is_binned for scheme in summed.schemes.values()])
    is_binned &= (
        np.bincount(owner[level.take(bins.examples) > 0], minlength=feature_count) > DECILES
    )
    return np.where(is_binned.take(feature) & (level > 0), 1 + decile, level)


def _psi(
    sums: Sums,
    slots: arrays.Distinct,
    feature: Array,
    group: Array,
    in_reference: Array,
    feature_count: int,
) -> Array:
    """By group and feature. A slot is a coarse level of a feature."""
    owner, group_count = feature.take(slots.examples), int(group.max()) + 1
    reference = sums.where(in_reference).add_up(slots.ids, slots.size)
    expected = divergence.shares_of(reference, owner, feature_count)
    step, parts = max(MAX_DENSE_CELLS // slots.size, 1), []
    for first in range(0, group_count, step):
        count = min(step, group_count - first)
        own = np.flatnonzero((first <= group) & (group < first + count))
        actual = sums.take(own).add_up(
            (group[own] - first) * slots.size + slots.ids[own], count * slots.size
        )
        unit = (np.arange(count)[:, None] * feature_count + owner).ravel()
        shares = divergence.shares_of(actual, unit, count * feature_count)
        _, terms = divergence.divergence(shares, np.tile(expected, count))
        occurs = actual.rows + np.tile(reference.rows, count) > 0
        parts.append(arrays.add_up(unit, np.where(occurs, terms, 0.0), count * feature_count))
    return np.concatenate(parts)


def _iv(
    sums: Sums, classes: pl.Series, labels: pl.Series, unit: Array, branch: Array, unit_count: int
) -> Array:
    """By unit. A `branch` is a coarse level of a unit."""
    known = np.flatnonzero(labels.is_not_null().to_numpy())
    if len(classes) != 2:
        return np.full(unit_count, np.nan)
    label = arrays.positions_in(classes, labels.gather(known))
    cells, sums = arrays.distinct(branch.take(known)), sums.take(known)
    owner = unit.take(known).take(cells.examples)
    by_class = (sums.where(label == c).add_up(cells.ids, cells.size) for c in (0, 1))
    _, terms = divergence.divergence(
        *(divergence.shares_of(own, owner, unit_count) for own in by_class)
    )
    return np.where(
        np.bincount(owner, minlength=unit_count), arrays.add_up(owner, terms, unit_count), np.nan
    )
