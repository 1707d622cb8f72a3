"""Count columns of labels into cells with the kernels."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import product

import numpy as np
import polars as pl

from polars_gini import _cells
from polars_gini._cells import Cells
from polars_gini._counting import threads
from polars_gini._counting.batch import Batch
from polars_gini._counting.codes import code_dtype
from polars_gini._counting.dense import CodeSums, integers_at_codes, max_places, to_cells
from polars_gini._counting.encoding import has_integer_levels
from polars_gini._counting.kernels import hashing
from polars_gini._counting.kernels.blocks import Scratch, new_scratch
from polars_gini._counting.kernels.buffers import Buffers, buffers_of, readable
from polars_gini._counting.kernels.hashing import NO_BOOK
from polars_gini._counting.kernels.jit import BLOCK
from polars_gini._counting.kernels.labels import LabelTable, count_labels
from polars_gini._counting.kernels.sums import RowOutcomes, row_outcomes
from polars_gini._request.features import Feature
from polars_gini._request.levels import levels_of
from polars_gini._scoring import arrays
from polars_gini._scoring.arrays import Array

FIRST_PLACES, MAX_LANE_PLACES, LANES = 256, 4096, 4
SAMPLE_ROWS = 8192
TASK_VALUES = 1 << 19  # Short columns are counted several to a task.
MIN_STACKED_COLUMNS, MAX_STACKED_COLUMNS = 8, 32


def count(
    batch: Batch, features: Sequence[Feature], *, with_labels: bool
) -> tuple[Cells, list[Feature]]:
    """The cells of these features, and those features that the kernels cannot count.

    Without `with_labels`, a level may be any number that tells it from the feature's others.
    """
    row_count, code_count = batch.rows.height, batch.outcomes().code_count
    if code_count > max_places(row_count):
        return [], list(features)
    # Polars decodes a Parquet dictionary only once its column is asked for.
    names = [feature.columns[0] for feature in features]
    values = threads.by_column(batch.rows.get_column, names, row_count)
    ranges = threads.row_ranges(row_count, len(features), code_count)
    max_share = 0.25 if len(features) >= pl.thread_pool_size() else 0.99
    if len(ranges) > 1 and max(map(_distinct_share, values)) > max_share:
        ranges = [(0, row_count)]  # Merging the ranges' labels would cost more than it saves.
    with_labels |= len(ranges) > 1
    outcomes = row_outcomes(batch.outcome_codes(), code_count, batch.codes().addends)
    by_dtype: dict[pl.DataType, list[int]] = {}
    for index, column in enumerate(values):
        by_dtype.setdefault(column.dtype, []).append(index)
    step = min(max(TASK_VALUES // max(row_count, 1), 1), MAX_STACKED_COLUMNS)
    runs = [own[at : at + step] for own in by_dtype.values() for at in range(0, len(own), step)]
    runs.sort(key=lambda run: values[run[0]].dtype != pl.String)  # The slowest should not be last.

    def can_stack(run: list[int]) -> bool:
        # Only small integers keep their labels in a stack, since those are their own codes.
        keeps_labels = not with_labels or has_integer_levels(values[run[0]].dtype)
        return keeps_labels and len(run) >= MIN_STACKED_COLUMNS and len(ranges) == 1

    longest = max(map(len, filter(can_stack, runs)), default=0)
    stacked = _stacked_outcomes(batch, longest) if longest else None

    def count_task(task: tuple[list[int], tuple[int, int]]) -> list[tuple[int, CodeSums | None]]:
        indices, rows = task
        columns = [values[index] for index in indices]
        found = None
        if stacked and can_stack(indices):
            found = _count_stacked(columns, stacked, code_count, with_labels)
        if found is None:
            found = _count_each(columns, rows, outcomes, with_labels)
        return list(zip(indices, found, strict=True))

    tasks = threads.in_parallel(count_task, list(product(runs, ranges)))
    failed = {index for task in tasks for index, sums in task if sums is None}

    counted = [(i, sums) for task in tasks for i, sums in task if sums and i not in failed]
    cells = _cells_of(batch, features, values, counted, with_labels)
    return _cells.merge(cells) if len(ranges) > 1 else cells, [features[i] for i in sorted(failed)]


def _cells_of(
    batch: Batch,
    features: Sequence[Feature],
    values: Sequence[pl.Series],
    counted: Sequence[tuple[int, CodeSums]],
    with_labels: bool,
) -> Cells:
    """A frame for each dtype of labels. `counted` holds positions in `features` and `values`."""
    by_dtype: dict[pl.DataType | None, list[tuple[int, CodeSums]]] = {}
    for index, sums in counted:
        is_named = with_labels and sums.first_rows is not None
        by_dtype.setdefault(values[index].dtype if is_named else None, []).append((index, sums))

    cells = []
    for dtype, parts in by_dtype.items():
        numbers = [features[index].number for index, _ in parts]
        frame, part, code = to_cells(batch, numbers, [sums for _, sums in parts])
        if dtype is None:
            level = integers_at_codes(code)
        else:
            known = [arrays.gather(values[index], sums.first_rows) for index, sums in parts]  # type: ignore[arg-type]
            level = levels_at_codes(known, part, code)
        cells.append(frame.insert_column(2, level.alias("level")))
    return cells


def _count_each(
    columns: Sequence[pl.Series], rows: tuple[int, int], outcomes: RowOutcomes, with_labels: bool
) -> Sequence[CodeSums | None]:
    """Count columns of one dtype one by one."""
    dtype, scratch = columns[0].dtype, new_scratch()
    is_direct = has_integer_levels(dtype) or (isinstance(dtype, pl.Categorical) and not with_labels)

    def count_one(values: pl.Series) -> CodeSums | None:
        if (narrow := readable(values)) is None:
            return None
        return count_column(buffers_of([narrow])[0], rows, outcomes, scratch, is_direct)

    return list(map(count_one, columns))


def count_column(
    column: Buffers,
    rows: tuple[int, int],
    outcomes: RowOutcomes,
    scratch: Scratch,
    may_be_codes: bool,
) -> CodeSums | None:
    """As `count_range`. Values that may be small integers are first tried as their own codes."""
    count = partial(count_range, column, rows, outcomes, scratch)
    return (count(is_direct=True) if may_be_codes else None) or count(is_direct=False)


def _stacked_outcomes(batch: Batch, column_count: int) -> RowOutcomes:
    """The outcomes of so many columns end to end, each with a run of codes of its own."""
    width = batch.outcomes().code_count
    firsts = np.arange(0, column_count * width, width, dtype=code_dtype(column_count * width))
    codes = (firsts[:, None] + batch.outcome_codes()).astype(firsts.dtype, copy=False)
    addends = batch.codes().addends.map(lambda values: np.tile(values, column_count))
    return row_outcomes(codes.ravel(), column_count * width, addends)


def _count_stacked(
    columns: Sequence[pl.Series], outcomes: RowOutcomes, width: int, with_labels: bool
) -> Sequence[CodeSums | None] | None:
    """Count short columns in one call of a kernel, unless they have too many labels together."""
    if (stack := readable(pl.concat(columns))) is None:
        return None
    (column,), rows = buffers_of([stack]), (0, len(stack))
    sums = count_range(
        column, rows, outcomes, new_scratch(), is_direct=with_labels, must_be_small=True
    )
    if sums is None:
        return None
    parts = (slice(index * width, (index + 1) * width) for index in range(len(columns)))
    return [CodeSums(sums.rows[:, part], sums.addends[:, part], None) for part in parts]


def _distinct_share(values: pl.Series) -> float:
    """Of the first rows of a String column; 0 for any other, whose cells merge quickly."""
    if not isinstance(values.dtype, pl.String):
        return 0.0
    return values.head(SAMPLE_ROWS).n_unique() / SAMPLE_ROWS


def count_range(
    column: Buffers,
    rows: tuple[int, int],
    outcomes: RowOutcomes,
    scratch: Scratch,
    *,
    is_direct: bool,
    must_be_small: bool = False,
) -> CodeSums | None:
    """The sums, or None if they need too large a table.

    `is_direct` takes values for codes. That and `must_be_small` allow only a small table, since the
    caller has another way.
    """
    (row, stop), code_count, width = rows, 1, outcomes.code_count
    limit = max_places(stop - row)
    if is_direct or must_be_small:
        limit = min(limit, max((stop - row) // 4, MAX_LANE_PLACES, 64 * width))
    book = NO_BOOK if is_direct else hashing.new_codebook(2 * BLOCK)
    lanes = LANES if stop - row > 16 * MAX_LANE_PLACES else 1
    table = _new_table(max(FIRST_PLACES, width), lanes, len(outcomes.addends))
    while True:
        row, code_count = count_labels(
            column, row, stop, book, code_count, scratch, outcomes, table
        )
        used = code_count * width
        if row == stop:
            break
        if used > limit:
            return None
        book = hashing.with_room(book, code_count)
        if used > len(table.counts):
            old, table = table, _new_table(min(2 * used, limit), lanes, len(outcomes.addends))
            table.counts[: len(old.counts), 0] = _row_counts(old.counts)
            table.sums[: len(old.sums)] = old.sums

    return CodeSums(
        _row_counts(table.counts[:used]).reshape(code_count, width),
        table.sums[:used].reshape(code_count, width, len(outcomes.addends)),
        None if is_direct else book.details[1:code_count, hashing.ROW].copy(),
    )


def _new_table(places: int, lanes: int, addend_count: int) -> LabelTable:
    counts = np.zeros((places, lanes if places <= MAX_LANE_PLACES else 1), np.int64)
    return LabelTable(counts, np.zeros((places, addend_count)))


def _row_counts(by_lane: Array) -> Array:
    return by_lane[:, 0] if by_lane.shape[1] == 1 else np.einsum("ij->i", by_lane)


def levels_at_codes(known: Sequence[pl.Series], part: Array, code: Array) -> pl.Series:
    """The level of each code, given the values of each part's codes from 1 on."""
    sizes = np.array([len(values) for values in known])
    position = (code + (sizes.cumsum() - sizes).take(part)) * (code != 0)
    levels = levels_of(pl.concat(known))
    return arrays.gather(arrays.after_null(levels), position)
