"""Add up the rows of a tally, into cells."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import polars as pl

from polars_gini._request.columns import Selected, as_expr, unknown_column
from polars_gini._request.levels import levels_of
from polars_gini.tables import tally_format
from polars_gini.tables.tally_format import WEIGHT_COLUMNS, Scheme

POOLED_LEVEL = -1  # The level of the pooled labels.
PART_ROWS = 1 << 22  # Of a tally in groups, which hardly shrinks as it is added up.


class Summed(NamedTuple):
    """Some features' `cells`, which also have a `label`, and a null `class` if there is none."""

    cells: pl.DataFrame
    schemes: dict[str, Scheme]  # In the order of the features' numbers.
    by: list[Selected]
    class_dtype: pl.DataType
    outcomes: pl.DataFrame  # Each `group` and `class` that occur together, for any feature.


def summed_parts(tally: object, by: str | Iterable[str] | None) -> Iterator[Summed]:
    """The features in order, as many at a time as keep the memory down."""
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
    by_columns = [Selected(name, schema[name]) for name in names]
    if not keys or rows.select(pl.len()).collect().item() <= PART_ROWS:
        cells = _cells_of(rows, schemes, sums, has_groups=bool(keys))
        yield Summed(cells, schemes, by_columns, schema["class"], _outcomes_of(cells))
        return

    sizes = rows.filter(pl.col("rows") > 0).group_by("feature", "group", "class").len().collect()
    _check_schemes(sizes, schemes)
    outcomes = _outcomes_of(sizes)
    for run in _runs_of(list(schemes), sizes):
        part = {name: schemes[name] for name in run}
        cells = _cells_of(rows.filter(pl.col("feature").is_in(run)), part, sums, has_groups=True)
        yield Summed(cells, part, by_columns, schema["class"], outcomes)


def _runs_of(features: list[str], sizes: pl.DataFrame) -> Iterator[list[str]]:
    """Runs of the features. One whose rows all lack a class cannot be ranked alone."""
    has_class = pl.col("class").is_not_null()
    may_start_run = sizes.filter(has_class.any().over("feature") | ~has_class.any())
    row_counts = dict(may_start_run.group_by("feature").agg(pl.sum("len")).rows())
    run: list[str] = []
    row_count = 0
    for name in features:
        if row_count >= PART_ROWS and name in row_counts:
            yield run
            run, row_count = [], 0
        run.append(name)
        row_count += row_counts.get(name, 0)
    yield run


def _outcomes_of(table: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame(
        [levels_of(own).alias(own.name) for own in table["group", "class"].unique()]
    )


def _cells_of(
    rows: pl.LazyFrame, schemes: dict[str, Scheme], sums: list[str], *, has_groups: bool
) -> pl.DataFrame:
    # Bins are by far the most rows, and their number is faster to group by than their words.
    shared = ["feature", "class", *(["group"] if has_groups else [])]
    is_binned = pl.col("bin").is_not_null()
    plans = [
        rows.filter(is_binned).group_by(*shared, "bin").agg(pl.sum(*sums)),
        rows.filter(~is_binned).group_by(*shared, "label", "pooled").agg(pl.sum(*sums)),
    ]
    table = pl.concat(pl.collect_all(plans, engine="streaming"), how="diagonal")
    table = table.filter(pl.col("rows") > 0)
    if not has_groups:
        table = table.with_columns(group=pl.lit(0, pl.UInt8))
    _check_schemes(table, schemes)
    return _with_levels(table, schemes, sums)


def _check_schemes(table: pl.DataFrame, schemes: dict[str, Scheme]) -> None:
    if lacking := set(table["feature"].unique()).difference(schemes):
        raise ValueError(
            f"no row of {min(lacking)!r} holds its `scheme`; keep those that do in any filter"
        )


def _check_sums(rows: pl.LazyFrame, sums: list[str]) -> None:
    if any(rows.select(pl.col(sums).null_count()).collect().row(0)):
        raise ValueError(
            "the tally's sums have nulls; tallies with and without weights do not add up"
        )


def _with_levels(table: pl.DataFrame, schemes: dict[str, Scheme], sums: list[str]) -> pl.DataFrame:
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
