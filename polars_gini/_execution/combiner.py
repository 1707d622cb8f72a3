"""A multiway gain as an expression that streams, and counts with the kernels.

The plan is `value_counts` with a *combiner* in front: an elementwise callback that makes the rows
fewer. Given a *run* of rows, which is a whole column or a morsel of a stream, it puts the run's
cells in its first rows and nulls in the others. Or it gives the rows back as they are, which is
always right. A second callback scores what is left.

Rows of several groups must not be combined, so a null follows each group's rows. A row index would
show the groups too, but the streaming engine makes one on a second branch, and holds the rows in
memory until the two meet.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from polars_gini._counting import backends
from polars_gini._counting.batch import Batch
from polars_gini._counting.counter import count_cells
from polars_gini._execution.callbacks import job_for, score_by_group
from polars_gini._request.columns import Selected
from polars_gini._request.job import Job
from polars_gini._request.levels import levels_of, values_of
from polars_gini._request.options import Options
from polars_gini._scoring import arrays, gains
from polars_gini._scoring.arrays import Sums
from polars_gini._scoring.branches import DROPPED, Branches
from polars_gini._scoring.inline import Score

MIN_RUN_ROWS = 30_000  # Polars counts fewer in the time that it takes to set up the kernels.
MAX_MORSEL_ROWS = 300_000  # More are worth sharing among threads.
SAMPLE_ROWS = 1_000
NULL_ROWS = 1 << 20  # The nulls of a longer run are slices of one array.

_ONE_ROW = pl.Series("rows", [1], pl.get_index_type())
_LIST = pl.struct(pl.field("cell"), pl.field("count")).implode()


def can_combine(columns: Sequence[Selected]) -> bool:
    """Whether each column has one plain value for each of the table's rows."""
    if any(c.dtype.is_nested() or isinstance(c.dtype, pl.Null | pl.BaseExtension) for c in columns):
        return False
    with suppress(pl.exceptions.PolarsError):  # One holds a selector or a Python function.
        return all(c.expr.meta.is_length_preserving() and c.expr.meta.root_names() for c in columns)
    return False


def multiway(
    feature: Selected, target: Selected, weights: Selected | None, options: Options, score: Score
) -> pl.Expr:
    feature, target = _as_codes(feature), _as_codes(target)
    job = job_for(feature, target, weights, "multiway", options)
    outcomes = replace(job, target=target, weights=weights).outcome_columns
    columns = {"x0": feature.expr, **outcomes}
    dtypes = {"x0": feature.dtype, "weight": pl.Float64(), "target": target.dtype}
    dtype = pl.Struct({name: dtypes[name] for name in columns} | {"rows": _ONE_ROW.dtype})
    packed = pl.struct(column.alias(name) for name, column in columns.items())
    rows = packed.extend_constant(None, 1)

    fewer = pl.map_batches([rows], partial(_combine, job), dtype, is_elementwise=True).drop_nulls()
    cells = fewer.alias("cell").value_counts(parallel=True)
    # The casts restore dtypes that are lost when there are no groups at all.
    cells = cells.cast(pl.Struct({"cell": dtype, "count": pl.Int64}))
    scored = pl.map_batches([_LIST], partial(_score, job, score), pl.Float64, is_elementwise=True)
    # Directly under `implode`, the plan would not stream. So each cell gets the score as a field.
    scores = cells.struct.eval(scored.first().alias("score")).head(1)
    scores = scores.cast(pl.Struct({"score": pl.Float64}), strict=False).struct.field("score")
    # Inside `agg`, the streaming engine cannot plan `first` over fields, and `get` takes a time
    # that grows with the number of expressions. A group always has a cell, if only its null's.
    return scores.product().replace(np.nan, None)


def _as_codes(column: Selected) -> Selected:
    """Within one process, a Categorical's codes tell its labels apart as well as its strings do."""
    if isinstance(column.dtype, pl.Categorical | pl.Enum):
        dtype = pl.Series(dtype=column.dtype).to_physical().dtype
        return Selected(column.name, dtype, column.expr.to_physical())
    return column


def _combine(job: Job, inputs: Sequence[pl.Series], return_dtype: pl.Struct) -> pl.Series:
    (packed,) = inputs
    rows, group_count = packed.struct.unnest(), packed.null_count()
    if job.weights and group_count:  # The null after a group is no missing weight.
        rows = rows.with_columns(pl.when(packed.is_not_null()).then("weight").otherwise(0.0))
    is_one_run = group_count == 0 or (group_count == 1 and packed.tail(1).has_nulls())
    if is_one_run and rows.height >= MIN_RUN_ROWS and _has_repeats(rows.to_series()):
        cells = _cells_of(job, rows, is_part=not group_count)
        if cells is not None and cells.height:
            return _padded(cells.to_struct(), rows.height, return_dtype)
    return rows.hstack([_ONE_ROW.new_from_index(0, rows.height)]).to_struct()


def _has_repeats(values: pl.Series) -> bool:
    return values.head(SAMPLE_ROWS).n_unique() <= 0.9 * SAMPLE_ROWS


def _cells_of(job: Job, rows: pl.DataFrame, *, is_part: bool) -> pl.DataFrame | None:
    """A run's cells under the names of its rows, or None without the kernels."""
    is_part |= rows.height < backends.SMALL_VALUES / 10
    backend = backends.choose_backend(job, rows.height, backends.THIS_PROCESS, is_part=is_part)
    if backend == "polars":
        return None
    if rows.height < MAX_MORSEL_ROWS and not job.weights:
        from polars_gini._counting import morsels

        if counted := morsels.count(*rows.get_columns()):
            values, classes, sizes = counted
            return pl.DataFrame([values, classes, pl.Series("rows", sizes, _ONE_ROW.dtype)])
    batch = Batch(rows, job.with_backend(backend), is_whole=False)
    if not (parts := count_cells(batch, job.features, with_labels=True)):
        return None
    cells = parts[0].rename({"level": "x0", "class": "target"})
    dtypes = rows.schema | {"rows": _ONE_ROW.dtype}
    return pl.DataFrame({name: values_of(cells[name], dtype) for name, dtype in dtypes.items()})


def _padded(cells: pl.Series, length: int, dtype: pl.Struct) -> pl.Series:
    """The cells, followed by nulls up to the length of their run."""
    for done in range(len(cells), length, NULL_ROWS):
        cells.append(_nulls(dtype).slice(0, length - done))
    return cells


@functools.lru_cache(maxsize=4)
def _nulls(dtype: pl.Struct) -> pl.Series:
    return pl.Series(dtype=dtype).clear(NULL_ROWS)


def _score(
    job: Job, score: Score, inputs: Sequence[pl.Series], return_dtype: pl.DataType
) -> pl.Series:
    (lists,) = inputs
    counted = lists.explode(empty_as_null=False, keep_nulls=False).struct.unnest()
    cells, repeats = job.check_values(counted["cell"].struct.unnest()), counted["count"].to_numpy()
    group = np.zeros(cells.height, np.int64)
    if len(lists) > 1:
        group = np.arange(len(lists)).repeat(lists.list.len().fill_null(0).to_numpy())
    if cells["target"].has_nulls():
        is_used = cells["target"].is_not_null().to_numpy()
        cells, group, repeats = cells.filter(is_used), group[is_used], repeats[is_used]

    sums = Sums(rows=cells["rows"].to_numpy() * repeats)
    backends.note_stream(int(sums.rows.sum()), backends.THIS_PROCESS)
    if job.weights:
        sums["weight"] = cells["weight"].to_numpy() * repeats
    level = levels_of(cells["x0"])
    branch, label = (arrays.number_values(v).ids for v in (level, levels_of(cells["target"])))
    if job.options.nulls == "drop":
        branch[level.is_null().to_numpy()] = DROPPED
    branches = Branches(group, branch, label, np.zeros_like(group), sums).merged()
    parents = gains.parents_of(branches, len(lists), job.criterion)
    remainders = gains.remainders_of(gains.tables_of(branches, parents), parents, job.criterion)
    scores = score_by_group(score, gains.gains_of(remainders, parents), parents, job)
    return pl.Series(scores.to_numpy())  # With NaN for null.
