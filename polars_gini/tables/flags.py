"""The `flags` of a ranking: signs that a feature's rank should not be taken at face value."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache, partial
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from polars_gini._counting.batch import Batch
from polars_gini._execution.measure import Measured
from polars_gini._execution.passes import FIRST_ROWS, Executor
from polars_gini._request.job import Job
from polars_gini._request.options import FLAGS
from polars_gini._scoring import arrays
from polars_gini._scoring.arrays import Array
from polars_gini._scoring.keys import HIGHEST_KEY, LOWEST_KEY, floats_at
from polars_gini.tables.scores import Scores

if TYPE_CHECKING:
    from polars_gini._chance.summary import Summary

LEAK_SHARE, LEAK_LUCK = 0.9, 1e-20
TINY_ROWS, TINY_SHARE = 30, 0.01
TEXT_VALUES, NUMBER_SHARE = 1_000, 0.95
REPEATS_EXPECTED = 7  # If random draws would repeat so often, luck gives none once in 1,000 times.


def numbers_as_text(rows: pl.DataFrame, job: Job) -> Array:
    """By feature, from the first rows."""
    found = np.zeros(len(job.features), bool)
    if texts := job.features.with_dtype(lambda dtype: isinstance(dtype, pl.String)):
        names = [feature.columns[0] for feature in texts]
        found[[feature.number for feature in texts]] = _hold_numbers(rows.head(FIRST_ROWS), names)
    return found


def _hold_numbers(rows: pl.DataFrame, names: Sequence[str]) -> Array:
    """Whether nearly all of each column's first values are numbers. Most show it in a few rows."""
    verdicts, undecided = np.zeros(len(names), bool), np.arange(len(names))
    allowed_words = round(TEXT_VALUES * (1 - NUMBER_SHARE))
    for height in allowed_words + 14, 2 * TEXT_VALUES, FIRST_ROWS:
        head, step, later = rows.head(height), FIRST_ROWS * 16 // height, [undecided[:0]]
        for run in (undecided[start : start + step] for start in range(0, len(undecided), step)):
            cells = head[[names[index] for index in run]].unpivot(value_name="cell")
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
    measured: Measured,
    scores: Scores,
    adjusted_share: Array,
    are_text: Array,
    are_ids: Array,
) -> Array:
    """By unit, a bit for each of `FLAGS`. The last two arguments are by feature."""
    parents, group_count = measured.parents, len(measured.outcomes.groups)
    rows, labels = parents.sums.rows, scores.labels_apart.sizes
    is_labelled = measured.has_split("multiway") | measured.has_split("subset")
    lone_rows = arrays.add_up(labels.table, labels.repeats * (labels.rows == 1), len(rows))
    has_one_level = scores.labels_apart.remainders.branch_count <= 1
    if measured.ordered:
        edges = measured.ordered.edges
        has_missing = (parents.null_rows > 0) & (measured.job.options.nulls == "branch")
        has_one_level[edges.unit[(edges.low < edges.high) | has_missing.take(edges.unit)]] = False

    sizes, smallest = scores.summary.sizes, rows.copy()
    np.minimum.at(smallest, sizes.table, sizes.rows)
    is_two_way = scores.summary.remainders.branch_count == 2
    raised = {
        "id": (is_labelled & (lone_rows > rows / 2)) | are_ids.repeat(group_count),
        "constant": has_one_level,
        "possible leak": may_leak(scores.summary, adjusted_share),
        "tiny branch": is_two_way & (smallest < TINY_ROWS) & (smallest < TINY_SHARE * rows),
        "numbers as text": are_text.repeat(group_count),
    }
    return np.asarray(sum(raised[flag].astype(np.uint8) << bit for bit, flag in enumerate(FLAGS)))


def may_leak(summary: Summary, adjusted_share: Array) -> Array:
    """By unit, whether it predicts suspiciously well."""
    is_pure = getattr(summary.evidence, "pure_surprise", 0) > -math.log(LEAK_LUCK)
    return np.asarray((adjusted_share >= LEAK_SHARE) | is_pure)


def row_numbers(measured: Measured, executor: Executor) -> Array:
    """By feature: whether it spans about as many integers as there are rows, and has no repeats.

    Text files and pandas often hold integers as floats, so those count too.
    """
    job, parents, count = measured.job, measured.parents, len(measured.job.features)
    found = np.zeros(count, bool)
    if not measured.ordered:
        return found
    edges = measured.ordered.edges
    feature = edges.unit // len(measured.outcomes.groups)
    low_key, high_key = np.full(count, HIGHEST_KEY), np.full(count, LOWEST_KEY)
    np.minimum.at(low_key, feature, edges.low)
    np.maximum.at(high_key, feature, edges.high)

    dtypes, positions = job.features.dtypes
    is_float, is_integer = np.array([(d.is_float(), d.is_integer()) for d in dtypes])[positions].T
    with np.errstate(all="ignore"):
        low, high = floats_at(low_key), floats_at(high_key)
        is_integer |= is_float & (low % 1 == 0) & (high % 1 == 0)
        span = np.where(is_float, high - low, (high_key - low_key).view(np.uint64)) + 1
    present = (parents.sums.rows - parents.null_rows).reshape(count, -1).sum(axis=1)
    rows = measured.row_count
    suspects = np.flatnonzero(
        is_integer & (rows / 2 < present) & (present <= span) & (span <= 2 * rows)
    )
    if len(suspects):
        own = job.with_features(job.features[number] for number in suspects)
        found[suspects] = executor.peek(
            own, partial(_start_without_repeats, span[suspects] == rows)
        )
    return found


def _start_without_repeats(spans_all_rows: Array, first: Batch) -> list[bool]:
    verdicts = []
    for name, is_full in zip(first.job.features.columns, spans_all_rows, strict=True):
        column = first.rows.get_column(name).head(FIRST_ROWS).drop_nulls()
        values = column.cast(pl.Float64).drop_nans().to_numpy()
        is_distinct = 0 < len(values) == column.drop_nans().n_unique()
        verdicts.append(
            is_distinct
            and bool((np.isfinite(values) & (np.floor(values) == values)).all())
            and (is_full or len(values) ** 2 / (2 * np.ptp(values) + 2.0) >= REPEATS_EXPECTED)
        )
    return verdicts


def as_lists(bits: Array) -> pl.Series:
    return _every_list().gather(bits)


@cache
def _every_list() -> pl.Series:
    subsets = range(2 ** len(FLAGS))
    lists = [[flag for bit, flag in enumerate(FLAGS) if bits >> bit & 1] for bits in subsets]
    return pl.Series(lists, dtype=pl.List(pl.String))
