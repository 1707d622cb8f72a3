"""A multiway gain as an expression that streams, and counts with the kernels.

The plan is `value_counts` with a *combiner* in front: an elementwise callback that makes the rows
fewer. Polars hands it *runs* of rows: a whole column, a morsel of a stream, or groups one after the
other. It puts the cells of a run in that run's first rows and nulls in the others, or it gives the
rows back as they are, which is always right. A second callback scores what is left.

A null follows each group's rows, which shows where a run ends. A row index would show that too, but
the streaming engine makes one on a second branch, and holds the rows in memory until the two meet.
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
from polars_gini._counting.codes import code_dtype, encode
from polars_gini._counting.counter import count_cells
from polars_gini._execution.callbacks import job_for, score_by_group
from polars_gini._request.columns import Selected
from polars_gini._request.job import Job
from polars_gini._request.levels import levels_of, values_of
from polars_gini._request.options import Options
from polars_gini._scoring import arrays, gains
from polars_gini._scoring.arrays import Array, Sums
from polars_gini._scoring.branches import DROPPED, Branches
from polars_gini._scoring.inline import Score

# Polars counts fewer rows than these in the time that it takes to set up the kernels.
MIN_CALL_ROWS, MIN_RUN_ROWS = 30_000, 200
MAX_MORSEL_ROWS = 300_000  # More are worth sharing among threads.
SAMPLE_ROWS = 1_000
NULL_ROWS = 1 << 20  # The nulls of a longer run are slices of one array.

_INDEX_DTYPE = pl.get_index_type()
_ONE = pl.lit(1, _INDEX_DTYPE)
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
    columns = {"x0": feature.expr, **outcomes, "rows": _ONE}
    packed = pl.struct(column.alias(name) for name, column in columns.items())
    rows = packed.extend_constant(None, 1)
    dtypes = {"x0": feature.dtype, "weight": pl.Float64(), "target": target.dtype}
    fields = {name: dtypes[name] for name in ("x0", *outcomes)} | {"rows": _INDEX_DTYPE}
    dtype = pl.Struct(fields)

    fewer = pl.map_batches([rows], partial(_combine, job), dtype, is_elementwise=True).drop_nulls()
    cells = fewer.alias("cell").value_counts(parallel=True)
    # The casts restore dtypes that are lost when there are no groups at all.
    cells = cells.cast(pl.Struct({"cell": dtype, "count": pl.Int64}))
    scored = pl.map_batches([_LIST], partial(_score, job, score), pl.Float64, is_elementwise=True)
    # Directly under `implode`, the plan would not stream. So each cell gets the score as a field.
    scores = cells.struct.eval(scored.first().alias("score")).head(1)
    scores = scores.cast(pl.Struct({"score": pl.String}), strict=False).struct.field("score")
    # Inside `agg`, the streaming engine cannot plan `first` over fields, and `get` takes a time
    # that grows with the number of expressions. Text holds a float exactly.
    return scores.str.join().cast(pl.Float64, strict=False)


def _as_codes(column: Selected) -> Selected:
    """Within one process, a Categorical's codes tell its labels apart as well as its strings do."""
    if isinstance(column.dtype, pl.Categorical | pl.Enum):
        dtype = pl.Series(dtype=column.dtype).to_physical().dtype
        return Selected(column.name, dtype, column.expr.to_physical())
    return column


def _combine(job: Job, inputs: Sequence[pl.Series], return_dtype: pl.Struct) -> pl.Series:
    (packed,) = inputs
    row_count = packed.len()
    if row_count < MIN_CALL_ROWS:
        return packed
    rows, lengths = packed.struct.unnest(), _run_lengths(packed)
    if row_count < MIN_RUN_ROWS * len(lengths):
        return packed
    if rows["x0"].head(SAMPLE_ROWS).n_unique() > 0.9 * SAMPLE_ROWS:  # The rows would not shrink.
        return packed
    is_part = not packed.has_nulls() or row_count < backends.SMALL_VALUES / 10
    backend = backends.choose_backend(job, row_count, backends.THIS_PROCESS, is_part=is_part)
    if backend == "polars":
        return packed

    if len(lengths) == 1 and row_count < MAX_MORSEL_ROWS and not job.weights:
        from polars_gini._counting import morsels

        if counted := morsels.count(rows["x0"], rows["target"]):
            values, classes, sizes = counted
            size = pl.Series("rows", sizes).cast(_INDEX_DTYPE)
            cells = pl.DataFrame([values, classes, size]).to_struct()
            return _laid_out(cells, [len(cells)], lengths, return_dtype)

    job = job.with_backend(backend)
    if job.weights:  # The null at the end of a run is no missing weight.
        is_row = pl.col("rows").is_not_null()
        rows = rows.with_columns(pl.when(is_row).then("weight").otherwise(0.0))
    if len(lengths) > 1:
        group = np.arange(len(lengths), dtype=code_dtype(len(lengths))).repeat(lengths)
        rows = rows.hstack([pl.Series("group", group)])
        job = replace(job, by=[Selected("group", rows["group"].dtype)], limits_classes=False)
    parts = count_cells(Batch(rows, job, is_whole=False), job.features, with_labels=True)
    return (
        _laid_out(*_by_run(parts[0], len(lengths), return_dtype), lengths, return_dtype)
        if parts
        else packed
    )


def _run_lengths(packed: pl.Series) -> Array:
    """A run ends with its null, which has no class and so does not count."""
    if packed.null_count() == packed.slice(packed.len() - 1).null_count():
        return np.array([packed.len()])
    ends = np.union1d(packed.is_null().arg_true().to_numpy() + 1, [packed.len()])
    return np.diff(ends.astype(np.int64), prepend=0)


def _by_run(cells: pl.DataFrame, run_count: int, dtype: pl.Struct) -> tuple[pl.Series, list[int]]:
    """The cells in the form of rows and in the order of the runs, and how many each run has."""
    cells = cells.sort("group")
    cell_counts = np.bincount(cells["group"].to_numpy(), minlength=run_count).tolist()
    source = {"x0": "level", "target": "class"}
    fields = pl.Schema(dtype.to_schema()).items()
    columns = {name: values_of(cells[source.get(name, name)], kind) for name, kind in fields}
    return pl.DataFrame(columns).to_struct(), cell_counts


def _laid_out(
    cells: pl.Series, cell_counts: list[int], lengths: Array, dtype: pl.Struct
) -> pl.Series:
    """Each run's cells, followed by nulls up to its length."""
    nulls, start, parts = _nulls(dtype), 0, []
    for count, length in zip(cell_counts, lengths.tolist(), strict=True):
        parts.append(cells.slice(start, count))
        parts += [nulls.slice(0, length - done) for done in range(count, length, NULL_ROWS)]
        start += count
    return pl.concat(parts)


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
    if job.weights:
        sums["weight"] = cells["weight"].to_numpy() * repeats
    level = levels_of(cells["x0"])
    branch, label = (_ids(values) for values in (level, levels_of(cells["target"])))
    if job.options.nulls == "drop":
        branch[level.is_null().to_numpy()] = DROPPED
    branches = Branches(group, branch, label, np.zeros_like(group), sums).merged()
    parents = gains.parents_of(branches, len(lists), job.criterion)
    remainders = gains.remainders_of(gains.tables_of(branches, parents), parents, job.criterion)
    return score_by_group(score, gains.gains_of(remainders, parents), parents, job)


def _ids(levels: pl.Series) -> Array:
    if levels.len() > MIN_CALL_ROWS and backends.THIS_PROCESS.has_kernels:
        return encode(levels, uses_kernels=True).codes.astype(np.int64)
    return arrays.number_values(levels).ids
