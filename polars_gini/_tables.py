"""What the functions that take a frame share: laziness, chance, and the order of the result."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import polars as pl

from polars_gini._cells import UNIT
from polars_gini._columns import from_level
from polars_gini._counting.sources import Frame
from polars_gini._job import Job
from polars_gini._scoring.criteria import TIE
from polars_gini._scoring.gains import Scores

Schema = dict[str, pl.DataType]


def like(
    frame: Frame, build: Callable[[], pl.DataFrame], job: Job, schema: Schema
) -> pl.DataFrame | pl.LazyFrame:
    """The table that `build` makes: on `collect` for a LazyFrame, else now."""
    if isinstance(frame, pl.LazyFrame):
        return pl.defer(build, schema=with_by(job, schema))
    return build()


def with_by(job: Job, schema: Schema) -> Schema:
    return {key.name: key.dtype for key in job.by} | schema


def finish(table: pl.DataFrame, job: Job, schema: Schema) -> pl.DataFrame:
    """The table under its public schema, with `group` unpacked into the `by` columns."""
    group = pl.col("group")
    if len(job.by) == 1:
        keys = [from_level(group, job.by[0].dtype).alias(job.by[0].name)]
    else:
        keys = [group.struct[index].alias(key.name) for index, key in enumerate(job.by)]
    return table.select(*keys, *(pl.col(name).cast(dtype) for name, dtype in schema.items()))


def with_chance(scores: Scores, job: Job, tie_figures: Sequence[pl.DataFrame] = ()) -> pl.DataFrame:
    """The units with their `chance` and `p_value`."""
    from polars_gini._scoring import chance

    if job.weights:
        squares = scores.units["square_weight"]
        if not squares.is_between(1e-280, 1e300).all():
            raise ValueError(
                f"the weights {job.weights.name!r} are too small or too large to square; "
                "scale them to lie nearer 1"
            )
    units = scores.units.hstack(chance.fixed_split(scores, job.options))
    if tie_figures:
        units = units.update(chance.searched_split(scores, tie_figures, job.options), on="unit")
    return units


def adjusted(gain: pl.Expr, chance: pl.Expr) -> pl.Expr:
    is_chance = (gain - chance).abs() <= TIE * pl.col("impurity")
    return pl.when(is_chance).then(0.0).otherwise(gain - chance)


def ranked(units: pl.DataFrame, column: str, job: Job) -> pl.DataFrame:
    """Best first within each group, with a `rank`. Ties keep the order of the features."""
    scale = 1.0 if job.options.has_classes else pl.col("impurity")
    is_lower = -pl.col(column).diff() > TIE * scale
    starts_tier = is_lower.fill_null(True) | pl.col("group").ne_missing(pl.col("group").shift())
    return (
        units.sort("group", column, descending=[False, True], nulls_last=True)
        .sort(starts_tier.cum_sum(), UNIT[0])
        .with_columns(rank=pl.int_range(1, pl.len() + 1).over("group"))
    )
