"""The `flags` of a ranking: signs that a feature's rank should not be taken at face value."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_gini._execution.measure import Measured
from polars_gini._execution.passes import FIRST_ROWS
from polars_gini._request.job import Job
from polars_gini._request.options import FLAGS
from polars_gini._scoring import arrays
from polars_gini._scoring.arrays import Array
from polars_gini._scoring.keys import HIGHEST_KEY, LOWEST_KEY, floats_at
from polars_gini.tables.scores import Scores

LEAK_SHARE, LEAK_LUCK = 0.9, 1e-20
TINY_ROWS, TINY_SHARE = 30, 0.01
TEXT_VALUES, NUMBER_SHARE = 1_000, 0.95
REPEATS_EXPECTED = 7  # If random draws would repeat so often, luck gives none once in 1,000 times.


class FirstRows(NamedTuple):
    """By feature, what the first rows show."""

    holds_numbers_as_text: Array
    is_distinct: Array  # Integers that do not repeat.
    is_too_distinct: Array  # The same, though they lie so close that random ones would.


def inspect_first_rows(rows: pl.DataFrame, job: Job) -> FirstRows:
    rows, found = rows.head(FIRST_ROWS), FirstRows(*np.zeros((3, len(job.features)), bool))
    texts = [f for f in job.features if isinstance(f.dtype, pl.String)]
    numbers = _hold_numbers(rows, [feature.columns[0] for feature in texts])
    found.holds_numbers_as_text[[feature.number for feature in texts]] = numbers

    # Text files and pandas often hold integers as floats. Few real floats pass the first row.
    numeric = [f for f in job.ordered_features if f.dtype.is_integer() or f.dtype.is_float()]
    first_row = rows[[f.columns[0] for f in numeric]].row(0) if numeric and rows.height else ()
    for (number, *_, (column,)), first in zip(numeric, first_row, strict=False):
        if first is None or first % 1 == 0:
            values = rows.get_column(column)
            if _are_distinct_integers(values.slice(0, 256)) and _are_distinct_integers(values):
                span = values.max() - values.min() + 1  # type: ignore[operator]
                found.is_distinct[number] = True
                found.is_too_distinct[number] = values.count() ** 2 >= 2 * span * REPEATS_EXPECTED
    return found


def _are_distinct_integers(values: pl.Series) -> bool:
    present = values.drop_nulls()
    if not 0 < present.n_unique() == len(present):
        return False
    return present.dtype.is_integer() or bool((present % 1 == 0).all())


def _hold_numbers(rows: pl.DataFrame, names: Sequence[str]) -> Array:
    """Whether nearly all of each column's first values are numbers. Most show it in a few rows."""
    verdicts, undecided = np.zeros(len(names), bool), np.arange(len(names))
    allowed_words = round(TEXT_VALUES * (1 - NUMBER_SHARE))
    for height in allowed_words + 14, 2 * TEXT_VALUES, FIRST_ROWS:
        head, step, later = rows.head(height), FIRST_ROWS * 16 // height, [undecided[:0]]
        for run in (undecided[start : start + step] for start in range(0, len(undecided), step)):
            cells = pl.concat(head[[names[index] for index in run]].get_columns()).to_frame("cell")
            text = pl.col("cell").fill_null("").str.strip_chars()
            tests = cells.select(
                filled=text.str.len_bytes() > 0,
                number=text.cast(pl.Float64, strict=False).is_not_null(),
            )
            is_filled, is_number = (test.to_numpy().reshape(len(run), -1) for test in tests)
            if height > TEXT_VALUES:
                is_filled = is_filled & (is_filled.cumsum(axis=1) <= TEXT_VALUES)
            filled, numbers = is_filled.sum(axis=1), (is_number & is_filled).sum(axis=1)
            verdicts[run] = (numbers >= NUMBER_SHARE * filled) & (filled > 0)
            if height < rows.height:
                later.append(run[(filled - numbers <= allowed_words) & (filled < TEXT_VALUES)])
        undecided = np.concatenate(later)
    return verdicts


def flags_of(
    measured: Measured, scores: Scores, adjusted_share: Array, first_rows: FirstRows
) -> Array:
    """By unit, a bit for each of `FLAGS`."""
    parents, group_count = measured.parents, len(measured.outcomes.groups)
    rows, labels = parents.sums.rows, scores.labels_apart.sizes
    is_labelled = measured.has_split("multiway") | measured.has_split("subset")
    lone_rows = arrays.add_up(labels.table, labels.repeats * (labels.rows == 1), len(rows))
    has_one_level = scores.labels_apart.remainders.branch_count <= 1
    numbers_rows = np.zeros(len(rows), bool)
    if measured.ordered:
        edges = measured.ordered.edges
        has_missing = (parents.null_rows > 0) & (measured.job.options.nulls == "branch")
        has_one_level[edges.unit[(edges.low < edges.high) | has_missing.take(edges.unit)]] = False
        if first_rows.is_distinct.any():
            numbers_rows = _numbers_the_rows(measured, first_rows).repeat(group_count)

    sizes, smallest = scores.summary.sizes, rows.copy()
    np.minimum.at(smallest, sizes.table, sizes.rows)
    is_two_way = scores.summary.remainders.branch_count == 2
    is_pure = getattr(scores.summary.evidence, "pure_surprise", 0) > -math.log(LEAK_LUCK)
    raised = {
        "id": (is_labelled & (lone_rows > rows / 2)) | numbers_rows,
        "constant": has_one_level,
        "possible leak": (adjusted_share >= LEAK_SHARE) | is_pure,
        "tiny branch": is_two_way & (smallest < TINY_ROWS) & (smallest < TINY_SHARE * rows),
        "numbers as text": first_rows.holds_numbers_as_text.repeat(group_count),
    }
    return np.asarray(sum(raised[flag].astype(np.uint8) << bit for bit, flag in enumerate(FLAGS)))


def _numbers_the_rows(measured: Measured, first_rows: FirstRows) -> Array:
    """By feature: whether it starts without repeats, and spans about as many values as rows."""
    assert measured.ordered
    edges, parents = measured.ordered.edges, measured.parents
    count = len(first_rows.is_distinct)
    feature = edges.unit // len(measured.outcomes.groups)
    low, high = np.full(count, HIGHEST_KEY), np.full(count, LOWEST_KEY)
    np.minimum.at(low, feature, edges.low)
    np.maximum.at(high, feature, edges.high)
    is_float = np.array([own.dtype.is_float() for own in measured.job.features])
    with np.errstate(all="ignore"):
        span = (
            np.where(is_float, floats_at(high) - floats_at(low), (high - low).view(np.uint64)) + 1
        )
    present = (parents.sums.rows - parents.null_rows).reshape(count, -1).sum(axis=1)
    is_snug = (
        (measured.row_count / 2 < present) & (present <= span) & (span <= 2 * measured.row_count)
    )
    is_full = first_rows.is_distinct & (span == measured.row_count)
    return np.asarray(is_snug & (is_full | first_rows.is_too_distinct))


def as_lists(bits: Array) -> pl.Series:
    return _every_list().gather(bits)


@functools.cache
def _every_list() -> pl.Series:
    subsets = range(2 ** len(FLAGS))
    lists = [[flag for bit, flag in enumerate(FLAGS) if bits >> bit & 1] for bits in subsets]
    return pl.Series(lists, dtype=pl.List(pl.String))
