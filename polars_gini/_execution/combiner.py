"""A multiway gain as an expression that streams, and counts with the kernels.

The *combiner* is an elementwise callback. Polars hands it a *run* of rows: a whole column, a morsel
of a stream, or one group. It gives back that run's cells as a list in the run's first row, and null
in the others. The plan drops the nulls, and a second callback adds up and scores the cells.

Inside `agg`, Polars hands over all groups in one call, one after the other, and a row index of 0
marks where each starts. Polars does not promise that order, so the cells of each group are checked
against its length.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import pairwise

import numpy as np
import polars as pl

from polars_gini._counting import backends, threads
from polars_gini._counting.batch import Batch
from polars_gini._counting.counter import count_cells
from polars_gini._execution.callbacks import job_for, score_by_group
from polars_gini._request.columns import Selected
from polars_gini._request.job import Job
from polars_gini._request.levels import level_dtype, levels_of
from polars_gini._request.options import Options
from polars_gini._scoring import arrays, gains
from polars_gini._scoring.arrays import Sums
from polars_gini._scoring.branches import DROPPED, Branches
from polars_gini._scoring.inline import Score, as_scalar

MIN_COUNTED_ROWS = 4_096  # Each row of a shorter run is handed back as a cell.
NULL_ROWS = 1 << 20  # The nulls of a longer run are slices of one array.


def can_combine(columns: Sequence[Selected]) -> bool:
    """Whether each of the columns has one value for each of the table's rows."""
    with suppress(pl.exceptions.PolarsError):  # One holds a selector or a Python function.
        return all(c.expr.meta.is_length_preserving() and c.expr.meta.root_names() for c in columns)
    return False


def multiway(
    feature: Selected, target: Selected, weights: Selected | None, options: Options, score: Score
) -> pl.Expr:
    feature, target = _as_codes(feature), _as_codes(target)
    job = job_for(feature, target, weights, "multiway", options)
    fields = {
        "level": level_dtype(feature.dtype),
        "class": level_dtype(target.dtype),
        "rows": pl.Int64(),
    }
    if weights:
        fields["weight"] = pl.Float64()
    dtype = pl.List(pl.Struct(fields))

    columns = [
        feature.expr.alias("x"),
        target.expr.alias("y"),
        *([weights.expr.alias("w")] if weights else []),
    ]
    runs = pl.map_batches(
        [pl.row_index(), *columns], partial(_combine, job, dtype), dtype, is_elementwise=True
    )
    cells = runs.drop_nulls().explode(empty_as_null=False, keep_nulls=False).implode()
    work = partial(_score_cells, job, score)
    return as_scalar(pl.map_batches([cells, pl.len()], work, pl.Float64, is_elementwise=True))


def _as_codes(column: Selected) -> Selected:
    """Within one process, a Categorical's codes tell its labels apart as well as its strings do."""
    if isinstance(column.dtype, pl.Categorical):
        return Selected(column.name, pl.UInt32(), column.expr.to_physical().cast(pl.UInt32))
    return column


def _combine(job: Job, dtype: pl.List, inputs: Sequence[pl.Series]) -> pl.Series:
    index, *columns = inputs
    row_count = len(index)
    if not row_count:
        return pl.Series(dtype=dtype)
    table = pl.DataFrame(dict(zip("xyw", columns, strict=False)))
    rows, starts = job.select_in_memory(table, ["x0"]), [0]
    if index[-1] - index[0] + 1 != row_count:
        starts = np.flatnonzero(index.to_numpy() == 0).tolist()

    # The later morsels of a stream are counted however short, so that memory stays bounded.
    if row_count < MIN_COUNTED_ROWS * len(starts) and index[0] == 0:
        return _rows_as_cells(job.check_values(rows), dtype)
    is_part = index[0] != 0 or row_count < backends.SMALL_VALUES / 10
    job = job.with_backend(
        backends.choose_backend(job, row_count, backends.THIS_PROCESS, is_part=is_part)
    )

    def count_run(run: tuple[int, int]) -> list[pl.Series]:
        length = run[1] - run[0]
        cells = _cells_of(Batch(rows.slice(run[0], length), job, is_whole=False), dtype)
        padding = [_nulls(dtype).slice(0, length - first) for first in range(1, length, NULL_ROWS)]
        return [cells, *padding]

    runs = threads.in_parallel(count_run, list(pairwise([*starts, row_count])))
    return pl.concat([part for parts in runs for part in parts])


def _rows_as_cells(rows: pl.DataFrame, dtype: pl.List) -> pl.Series:
    cells = {
        "level": levels_of(rows["x0"]),
        "class": levels_of(rows["target"]),
        "rows": np.ones(rows.height, np.int64),
    }
    if "weight" in rows.columns:
        cells["weight"] = rows["weight"]
    return pl.DataFrame(cells).to_struct().reshape((-1, 1)).cast(dtype)


def _cells_of(batch: Batch, dtype: pl.List) -> pl.Series:
    """One list. The rows that do not count are a cell without a class."""
    assert isinstance(dtype.inner, pl.Struct)
    schema = dtype.inner.to_schema()
    parts = [
        cells[list(schema)] for cells in count_cells(batch, batch.job.features, with_labels=True)
    ]
    if left_out := batch.rows["target"].null_count():
        parts.append(
            pl.DataFrame(schema=schema).clear(1).with_columns(rows=pl.lit(left_out, pl.Int64))
        )
    return pl.concat(parts).to_struct().implode()


@functools.lru_cache(maxsize=4)
def _nulls(dtype: pl.List) -> pl.Series:
    return pl.Series(dtype=dtype).clear(NULL_ROWS)


def _score_cells(job: Job, score: Score, inputs: Sequence[pl.Series]) -> pl.Series:
    lists, lengths = inputs
    cells = lists.explode(empty_as_null=False, keep_nulls=False).struct.unnest()
    group = np.zeros(cells.height, np.int64)
    if len(lists) > 1:
        group = np.arange(len(lists)).repeat(lists.list.len().fill_null(0).to_numpy())
    if (arrays.add_up(group, cells["rows"].to_numpy(), len(lists)) != lengths.to_numpy()).any():
        raise RuntimeError(
            'Polars did not hand over the rows group by group; pass backend="polars"'
        )
    if cells["class"].has_nulls():
        counts = cells["class"].is_not_null()
        cells, group = cells.filter(counts), group[counts.to_numpy()]

    sums = Sums({name: cells[name].to_numpy() for name in cells.columns[2:]})
    branch, label = (arrays.number_values(cells[name]).ids for name in ("level", "class"))
    if job.options.nulls == "drop":
        branch[cells["level"].is_null().to_numpy()] = DROPPED
    branches = Branches(group, branch, label, np.zeros_like(group), sums).merged()
    parents = gains.parents_of(branches, len(lists), job.criterion)
    remainders = gains.remainders_of(gains.tables_of(branches, parents), parents, job.criterion)
    return score_by_group(score, gains.gains_of(remainders, parents), parents, job)
