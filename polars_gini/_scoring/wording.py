"""Put the chosen splits into values and words, for rules, branch tables and `best_split` alike."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import TypeVar

import numpy as np
import polars as pl

from polars_gini._request.levels import as_text, from_level, level_dtype, values_of
from polars_gini._scoring.arrays import Array
from polars_gini._scoring.branches import DROPPED, Branches
from polars_gini._scoring.keys import levels_at
from polars_gini._scoring.ordered import Edges

Kind = TypeVar("Kind", bound=Hashable)

MAX_LISTED = 20  # Labels or edges that a rule spells out.
MISSING = "(missing)"


def missing_branch(branches: Branches, unit_count: int) -> Array:
    """By unit, the branch that holds its missing values; `DROPPED` if none does."""
    holds_missing = np.flatnonzero(branches.null_rows)
    branch = np.full(unit_count, DROPPED)
    branch[branches.unit[holds_missing]] = branches.branch[holds_missing]
    return branch


def dtype_for_words(dtype: pl.DataType) -> pl.DataType:
    """A dtype whose values have the same keys and words."""
    return level_dtype(dtype) if dtype.is_integer() else dtype


def describe_edges(edges: Edges, dtype: pl.DataType, wide_levels: pl.Series | None) -> pl.DataFrame:
    """What parts each branch of one dtype from the next; null for a unit's last.

    The columns are `cut`, which is the branch's highest value in the feature's own dtype, `unit`,
    `branch`, `threshold`, midway from the cut to the next value, and `edge`, in words.
    """
    cut, next_value = (
        values_of(levels_at(keys, dtype, wide_levels), dtype)
        for keys in (edges.high, edges.next_low)
    )
    if (is_last := edges.high == edges.next_low).any():
        cut = pl.concat([cut, cut.clear(1)]).gather(
            np.where(is_last, len(cut), np.arange(len(cut)))
        )
    columns = {"cut": cut, "unit": edges.unit, "branch": edges.branch.astype(np.int64)}
    if not dtype.is_numeric():
        no_threshold = pl.Series(dtype=pl.Float64).clear(len(cut))
        return pl.DataFrame(columns | {"threshold": no_threshold, "edge": as_text(cut)})

    low, high = (values.cast(pl.Float64).to_numpy() for values in (cut, next_value))
    with np.errstate(invalid="ignore"):
        middle = low / 2 + high / 2  # Their sum could overflow.
    threshold = pl.Series(
        np.where((low <= middle) & (middle < high), middle, low), nan_to_null=True
    )
    rounded = threshold.round_sig_figs(7 if dtype == pl.Float32 else 14)
    shown = rounded.to_numpy()
    # Past 2**53 a float cannot be trusted to lie between two integers.
    is_between = (low < shown) & (shown < high) & ((abs(shown) < 2**52) | dtype.is_float())
    edge = rounded.cast(pl.String).str.strip_suffix(".0")
    if len(exact := np.flatnonzero(~is_between & ~is_last)):
        edge = edge.scatter(exact, as_text(cut.gather(exact)))
    return pl.DataFrame(columns | {"threshold": threshold, "edge": edge})


def range_in_words(name: pl.Expr, lower: pl.Expr | None, has_missing: pl.Expr) -> pl.Expr:
    """A branch of values above the edge `lower`, up to its own `edge`. Either may be null."""
    upper = pl.col("edge")
    forms = [pl.concat_str(name, pl.lit(" <= "), upper)]
    if lower is not None:
        between = pl.concat_str(lower, pl.lit(" < "), forms[0])
        forms = [between, *forms, pl.concat_str(name, pl.lit(" > "), lower)]
    bounded = pl.coalesce(forms)
    with_missing = (bounded + " or missing").fill_null("(all)")
    return (
        pl.when(has_missing)
        .then(with_missing)
        .otherwise(bounded.fill_null(name + " is not missing"))
    )


def bins_in_words(name: pl.Expr) -> pl.Expr:
    """An aggregation over a unit's edges."""
    edge = pl.col("edge")
    cuts = pl.when(edge.count() > 0).then(" cut at " + listed(edge))
    return name + cuts.otherwise(pl.lit(" is not missing"))


def describe_labels(levels: pl.Series, branches: Branches, dtype: pl.DataType) -> pl.DataFrame:
    """A row for each level in order: its `unit`, `branch`, `value`, and `label` in words.

    `branches` has an entry for each of `levels`.
    """
    table = (
        pl.DataFrame(
            {"unit": branches.unit, "branch": branches.branch.astype(np.int64), "level": levels}
        )
        .filter(pl.col("branch") != DROPPED)
        .unique(["unit", "level"])
        .sort("level", nulls_last=True)
        .select("unit", "branch", value=from_level(pl.col("level"), dtype))
    )
    return table.with_columns(label=as_text(table["value"]).replace("", '""').fill_null(MISSING))


def listed(words: pl.Expr) -> pl.Expr:
    """An aggregation that spells out the first few."""
    more = pl.format(" and {} more", words.count().cast(pl.Int64) - MAX_LISTED)
    rest = pl.when(words.count() > MAX_LISTED).then(more).otherwise(pl.lit(""))
    return words.drop_nulls().head(MAX_LISTED).str.join(", ") + rest


def positions_by_kind(
    feature: Array, kinds: Sequence[Kind], kind_of_feature: Sequence[int] | Array
) -> dict[Kind, Array]:
    """The positions in `feature`, an array of features' numbers, by the kind of those features."""
    numbers: dict[Kind, int] = {}
    alike = np.array([numbers.setdefault(kind, len(numbers)) for kind in kinds])
    number_of = alike.take(kind_of_feature).take(feature)
    positions = {kind: np.flatnonzero(number_of == number) for kind, number in numbers.items()}
    return {kind: found for kind, found in positions.items() if len(found)}
