"""What the functions that take a frame share: laziness, the order of the result, and its keys."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
import polars as pl

from polars_gini._execution.local import Frame
from polars_gini._execution.passes import Executor, Input
from polars_gini._execution.progress import Progress
from polars_gini._request.job import Job
from polars_gini._request.levels import from_level
from polars_gini._scoring.arrays import Array
from polars_gini._scoring.criteria import TIE

Schema = dict[str, pl.DataType]


def computed(
    frame: Frame,
    table: Input,
    job: Job,
    work: Callable[[Job, Executor], pl.DataFrame],
    schema: Schema,
    progress: bool,
) -> pl.DataFrame | pl.LazyFrame:
    """The result of `work` on the `table` that `frame` gave: on `collect` if that is lazy."""

    def build() -> pl.DataFrame:
        with Progress(progress) as bar:
            return table.execute(job, partial(work, job), bar)

    if isinstance(frame, pl.LazyFrame):
        return pl.defer(build, schema=with_by(job, schema))
    return build()


def with_by(job: Job, schema: Schema) -> Schema:
    return {key.name: key.dtype for key in job.by} | schema


def finish(table: pl.DataFrame, groups: pl.Series, job: Job, schema: Schema) -> pl.DataFrame:
    """The public columns of a table, after the `by` columns, given each row's group."""
    columns = table[list(schema)]
    return keys_of(groups, job).hstack(columns) if job.by else columns


def keys_of(groups: pl.Series, job: Job) -> pl.DataFrame:
    """The `by` columns of some groups."""
    group = pl.col("group")
    keys = [from_level(group, job.by[0].dtype)]
    if len(job.by) > 1:
        keys = [group.struct[index] for index in range(len(job.by))]
    named = (_as_dtype(key, by.dtype).alias(by.name) for key, by in zip(keys, job.by, strict=True))
    return groups.to_frame("group").select(named)


def _as_dtype(key: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    return key.ext.to(dtype) if isinstance(dtype, pl.BaseExtension) else key.cast(dtype)


def best_first(score: Array, impurity: Array, comes_first: Array | None = None) -> Array:
    """For scores by group and feature, each group's features in order. Ties keep their own order.

    Those that `comes_first` marks precede all others.
    """
    comes_later = np.zeros(score.shape, bool) if comes_first is None else ~comes_first
    order = np.lexsort((-score, comes_later))
    score, comes_later = (np.take_along_axis(values, order, 1) for values in (score, comes_later))
    starts_tier = (-np.diff(score) > TIE * impurity[:, :1]) | np.diff(comes_later)
    if starts_tier.all():
        return order
    tier = np.pad(starts_tier.cumsum(axis=1), ((0, 0), (1, 0)))
    return np.asarray(np.sort(tier * score.shape[1] + order) % score.shape[1])
