"""Add up the rows of a tally, into cells."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import polars as pl

from polars_gini._request.columns import Selected, as_expr, unknown_column
from polars_gini._request.levels import levels_of
from polars_gini.tables import tally_format
from polars_gini.tables.tally_format import WEIGHT_COLUMNS, Scheme

POOLED_LEVEL = -1  # The level of the pooled labels.


class Summed(NamedTuple):
    """`cells` also have a `label`, and a null `class` for rows that have none."""

    cells: pl.DataFrame
    schemes: dict[str, Scheme]  # In the order of the features' numbers.
    by: list[Selected]
    class_dtype: pl.DataType


def add_up(tally: object, by: str | Iterable[str] | None) -> Summed:
    rows = tally_format.as_tally(tally)
    schema, schemes = rows.collect_schema(), tally_format.schemes_of(rows)
    own = [name for name in schema if name not in tally_format.COLUMNS]
    names = list(dict.fromkeys([by] if isinstance(by, str) else by or []))
    for name in names:
        if name not in own:
            raise pl.exceptions.ColumnNotFoundError(
                unknown_column(str(name), "by", own or ["(none)"])
            )

    keys = [as_expr(name, "by").alias(str(index)) for index, name in enumerate(names)]
    group = pl.struct(keys) if len(keys) > 1 else keys[0] if keys else pl.lit(0, pl.UInt8)
    sums = [name for name in ("rows", *WEIGHT_COLUMNS) if name in schema]
    _check_sums(rows, sums)
    rows = rows.select("feature", "label", "bin", "pooled", "class", *sums, group=group)
    # Bins are by far the most rows, and their number is faster to group by than their words.
    shared = ["feature", "class", *(["group"] if keys else [])]
    is_binned = pl.col("bin").is_not_null()
    plans = [
        rows.filter(is_binned).group_by(*shared, "bin").agg(pl.sum(*sums)),
        rows.filter(~is_binned).group_by(*shared, "label", "pooled").agg(pl.sum(*sums)),
    ]
    table = pl.concat(pl.collect_all(plans, engine="streaming"), how="diagonal").filter(
        pl.col("rows") > 0
    )
    if not keys:
        table = table.with_columns(group=group)
    if lacking := set(table["feature"].unique()).difference(schemes):
        raise ValueError(
            f"no row of {min(lacking)!r} holds its `scheme`; keep those that do in any filter"
        )
    by_columns = [Selected(name, schema[name]) for name in names]
    return Summed(_as_cells(table, schemes, sums), schemes, by_columns, schema["class"])


def _check_sums(rows: pl.LazyFrame, sums: list[str]) -> None:
    if any(rows.select(pl.col(sums).null_count()).collect().row(0)):
        raise ValueError(
            "the tally's sums have nulls; tallies with and without weights do not add up"
        )


def _as_cells(table: pl.DataFrame, schemes: dict[str, Scheme], sums: list[str]) -> pl.DataFrame:
    feature, label = pl.col("feature"), pl.col("label")
    is_pooled = pl.col("pooled").fill_null(False)
    if pools := {name: scheme.kept for name, scheme in schemes.items() if scheme.kept is not None}:
        # A day that had few labels may be added to one that pooled them.
        kept = pl.DataFrame(
            {"feature": list(pools), "label": list(pools.values()), "is_kept": True}
        )
        table = table.join(kept.explode("label"), ["feature", "label"], "left")
        is_pooled |= feature.is_in(list(pools)) & label.is_not_null() & pl.col("is_kept").is_null()
    level = pl.coalesce(pl.col("bin"), pl.when(is_pooled).then(POOLED_LEVEL), label.rank("dense"))
    cells = table.select(
        *sums,
        feature.cast(pl.String).cast(pl.Enum(list(schemes))).to_physical().cast(pl.UInt32),
        *(levels_of(table[name]).alias(name) for name in ("group", "class")),
        level=level.cast(pl.Int64),
        label=pl.when(~is_pooled).then(label),
    )
    if pools:
        cells = cells.group_by("feature", "group", "class", "level", "label").agg(pl.sum(*sums))
    return cells
