"""From the chosen splits to the rows of a branch table."""

from __future__ import annotations

import numpy as np
import polars as pl

from polars_gini._execution.measure import Measured
from polars_gini._request.levels import values_of
from polars_gini._scoring import arrays, divergence, gains, wording
from polars_gini._scoring.arrays import Array
from polars_gini._scoring.branches import DROPPED, Branches, ranks_of

MAX_LISTED_CLASSES = 10


def branch_rows(measured: Measured, positive: object) -> pl.DataFrame:
    """A row for each branch, by feature and group, with the dropped values last."""
    job, parents, cells = measured.job, measured.parents, measured.branches()
    groups = measured.outcomes.groups
    place = np.where(cells.branch == DROPPED, cells.branch.max() + 1, cells.branch)
    rows = arrays.distinct(cells.unit, place)
    unit, branch = cells.unit.take(rows.examples), cells.branch.take(rows.examples).astype(np.int64)
    feature, group = np.divmod(unit, len(groups))
    names = pl.Series([feature.name for feature in job.features], dtype=pl.String)

    sums = cells.sums.add_up(rows.ids, rows.size)
    share = sums.weight / parents.sums.weight.take(unit)
    impurity = gains.total_impurity(job.criterion, cells.sums, rows.ids, sums) / sums.weight
    remainder = share * impurity * (branch != DROPPED)
    explained = measured.gains() + arrays.add_up(unit, remainder, parents.unit_count)
    columns = {
        "unit": unit,
        "number": branch,
        "group": groups.gather(group),
        "feature": names.gather(feature),
        "rows": sums.rows,
        "share": share,
        "impurity": impurity,
        "remainder": np.where(branch == DROPPED, (parents.impurity - explained)[unit], remainder),
    }
    if measured.centres is None:
        columns["class_shares"] = _class_shares(measured, cells, rows.ids, sums.weight)
    else:
        centre = measured.centres["centre"].to_numpy()
        centre = centre.take(arrays.positions_in(measured.centres["group"], groups))
        columns["mean"] = centre.take(group) + sums.amount / sums.weight
    if positive is not None:
        columns |= _events(cells, cells.label == _position_of(positive, measured), rows, unit)

    table = pl.DataFrame(columns, nan_to_null=True)
    table = table.join(
        _in_words(measured, names), ["unit", "number"], "left", maintain_order="left"
    )
    is_dropped = pl.col("number") == DROPPED
    words = pl.when(is_dropped).then(pl.lit("(missing, dropped)")).otherwise("words")
    return table.with_columns(branch=words.fill_null(wording.MISSING))


def _class_shares(measured: Measured, cells: Branches, row: Array, weight: Array) -> pl.Series:
    classes = measured.outcomes.classes
    shares = pl.DataFrame(
        {
            "class": values_of(classes, measured.job.target.dtype).gather(cells.label),
            "share": cells.sums.weight / weight.take(row),
            "row": row,
        }
    )[np.lexsort((ranks_of(classes).take(cells.label), row))]
    return shares.group_by("row", maintain_order=True).agg(pl.struct("class", "share"))["class"]


def _position_of(positive: object, measured: Measured) -> int:
    target = measured.job.target
    classes = values_of(measured.outcomes.classes, target.dtype).to_list()
    if positive not in classes:
        listed = ", ".join(sorted(map(repr, classes))[:MAX_LISTED_CLASSES])
        more = ", ..." if len(classes) > MAX_LISTED_CLASSES else ""
        raise ValueError(
            f"`positive` is {positive!r}, but the classes of {target.name!r} are {listed}{more}"
        )
    return classes.index(positive)


def _events(
    cells: Branches, is_event: Array, rows: arrays.Distinct, unit: Array
) -> dict[str, Array]:
    unit_count = int(unit.max()) + 1
    events, others = (
        cells.sums.where(own).add_up(rows.ids, rows.size) for own in (is_event, ~is_event)
    )
    weight = events.weight + others.weight
    totals = (arrays.add_up(unit, values, unit_count) for values in (events.weight, weight))
    rate, overall_rate = events.weight / weight, gains.ratio(*totals).take(unit)
    woe, iv = divergence.divergence(
        *(divergence.shares_of(sums, unit, unit_count) for sums in (others, events))
    )
    lift = rate / np.where(overall_rate > 0, overall_rate, np.nan)
    return {"events": events.rows, "rate": rate, "lift": lift, "woe": woe, "iv": iv}


def _in_words(measured: Measured, names: pl.Series) -> pl.DataFrame:
    """The `words` of each `unit` and branch `number`, but for one of missing numbers alone."""
    keys = pl.col("unit"), pl.col("branch").alias("number")
    parts, is_subset = [], measured.has_split("subset")
    for labels in measured.describe_labels():
        shares_branch = is_subset.take(labels["unit"].to_numpy())
        parts.append(labels.filter(~shares_branch).select(*keys, words="label"))
        parts.append(
            labels.filter(shares_branch).group_by(keys).agg(words=wording.listed(pl.col("label")))
        )
    if measured.ordered:
        name = pl.lit(names).gather(pl.col("unit") // len(measured.outcomes.groups))
        words = wording.range_in_words(
            name, pl.col("edge").shift().over("unit"), pl.col("has_missing")
        )
        parts.append(measured.describe_edges(measured.ordered.edges).select(*keys, words=words))
    return pl.concat(parts)
