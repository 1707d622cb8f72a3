"""Count columns of labels into cells with the kernels."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_gini import _cells
from polars_gini._cells import Cells
from polars_gini._counting import threads
from polars_gini._counting.batch import Batch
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
from polars_gini._scoring.arrays import Array, Sums

FIRST_PLACES, MAX_LANE_PLACES, LANES = 256, 4096, 4
MAX_PLACES = 1 << 27
SAMPLE_ROWS = 8192
TASK_VALUES = 1 << 19  # Short columns are counted several to a task.


class CodeSums(NamedTuple):
    """One column's sums over some rows, by code and outcome."""

    rows: Array
    addends: Array  # With the addend as a last axis.
    first_rows: Array | None  # Where each code from 1 on was seen; None if it is its value + 1.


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
    fetch = threads.in_parallel if row_count > threads.MIN_RANGE_ROWS else map
    values = list(fetch(batch.rows.get_column, names))
    ranges = threads.row_ranges(row_count, len(features), code_count)
    max_share = 0.25 if len(features) >= pl.thread_pool_size() else 0.99
    if len(ranges) > 1 and max(map(_distinct_share, values)) > max_share:
        ranges = [(0, row_count)]  # Merging the ranges' labels would cost more than it saves.
    with_labels |= len(ranges) > 1
    outcomes = row_outcomes(batch.outcome_codes(), code_count, batch.codes().addends)
    is_direct = {
        dtype: has_integer_levels(dtype) or (isinstance(dtype, pl.Categorical) and not with_labels)
        for dtype in {column.dtype for column in values}
    }

    def count_task(task: tuple[range, tuple[int, int]]) -> list[tuple[int, CodeSums | None]]:
        indices, rows = task
        narrow = {i: series for i in indices if (series := readable(values[i])) is not None}
        results: dict[int, CodeSums | None] = dict.fromkeys(indices)
        scratch = new_scratch()
        for i, column in zip(narrow, buffers_of(list(narrow.values())), strict=True):
            if is_direct[values[i].dtype]:
                results[i] = count_range(column, rows, outcomes, scratch, is_direct=True)
            results[i] = results[i] or count_range(column, rows, outcomes, scratch, is_direct=False)
        return list(results.items())

    step = max(TASK_VALUES // max(row_count, 1), 1)
    runs = [range(len(features))[first : first + step] for first in range(0, len(features), step)]
    tasks = threads.in_parallel(count_task, list(product(runs, ranges)))
    failed = {index for task in tasks for index, sums in task if sums is None}

    by_dtype: dict[pl.DataType | None, list[tuple[int, CodeSums]]] = {}
    for index, sums in (result for task in tasks for result in task):
        if sums and index not in failed:
            is_named = with_labels and sums.first_rows is not None
            by_dtype.setdefault(values[index].dtype if is_named else None, []).append((index, sums))

    cells = []
    for dtype, parts in by_dtype.items():
        numbers = [features[index].number for index, _ in parts]
        frame, part, code = to_cells(batch, numbers, [sums for _, sums in parts])
        if dtype is None:
            level = with_missing(code)
        else:
            known = [arrays.gather(values[index], sums.first_rows) for index, sums in parts]  # type: ignore[arg-type]
            level = levels_at_codes(known, part, code)
        cells.append(frame.insert_column(2, level.alias("level")))
    return _cells.merge(cells) if len(ranges) > 1 else cells, [features[i] for i in sorted(failed)]


def _distinct_share(values: pl.Series) -> float:
    """Of the first rows of a String column; 0 for any other, whose cells merge quickly."""
    if not isinstance(values.dtype, pl.String):
        return 0.0
    return values.head(SAMPLE_ROWS).n_unique() / SAMPLE_ROWS


def max_places(row_count: int) -> int:
    """A table with many more places than rows is slower than a hash table of its cells."""
    return min(8 * row_count + (1 << 16), MAX_PLACES)


def count_range(
    column: Buffers,
    rows: tuple[int, int],
    outcomes: RowOutcomes,
    scratch: Scratch,
    *,
    is_direct: bool,
) -> CodeSums | None:
    """The sums, or None if they need too large a table. `is_direct` takes values for codes."""
    (row, stop), code_count, width = rows, 1, outcomes.code_count
    limit = max_places(stop - row)
    if is_direct:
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


def to_cells(
    batch: Batch, feature_numbers: Sequence[int], parts: Sequence[CodeSums]
) -> tuple[pl.DataFrame, Array, Array]:
    """The cells without their `level`, and each one's part and code."""
    (groups, classes), names = batch.outcomes(), batch.codes().addends
    rows = np.concatenate([part.rows for part in parts])
    rows[:, 0] = 0  # Those that do not count.
    places = np.flatnonzero(rows)
    entry, outcome = np.divmod(places, rows.shape[1])
    group, label = np.divmod(outcome - 1, max(len(classes), 1))

    code_counts = np.array([len(part.rows) for part in parts])
    part = np.repeat(np.arange(len(parts)), code_counts).take(entry)
    columns = {
        "feature": np.array(feature_numbers, np.uint32).take(part),
        "group": arrays.gather(groups, group),
        "class": arrays.gather(classes, label),
    }
    addends = {}
    if names:
        sums = np.concatenate([part.addends for part in parts]).reshape(-1, len(names))
        addends = {name: sums[:, index].take(places) for index, name in enumerate(names)}
    columns |= Sums.of(rows.take(places), addends)
    return pl.DataFrame(columns), part, entry - (code_counts.cumsum() - code_counts).take(part)


def with_missing(codes: Array) -> pl.Series:
    """Each code less 1, and null for code 0."""
    missing = np.flatnonzero(codes == 0)
    positions = pl.Series(np.maximum(codes - 1, 0))
    return positions.scatter(missing, None) if len(missing) else positions


def levels_at_codes(known: Sequence[pl.Series], part: Array, code: Array) -> pl.Series:
    """The level of each code, given the values of each part's codes from 1 on."""
    sizes = np.array([len(values) for values in known])
    position = (code + (sizes.cumsum() - sizes).take(part)) * (code != 0)
    levels = levels_of(pl.concat(known))
    return arrays.gather(pl.concat([levels.clear(1), levels]), position)
