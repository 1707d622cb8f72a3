"""Count pairs of columns with the kernels: one as the labels, the other as part of the outcome."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import polars as pl

from polars_gini._cells import Cells
from polars_gini._counting import labels, threads
from polars_gini._counting.batch import Batch
from polars_gini._counting.codes import code_dtype
from polars_gini._counting.dense import CodeSums, max_places, to_cells
from polars_gini._counting.kernels.blocks import new_scratch
from polars_gini._counting.kernels.buffers import buffers_of
from polars_gini._counting.kernels.sums import row_outcomes
from polars_gini._request.features import Feature, Features
from polars_gini._scoring.arrays import Array


def count(
    batch: Batch, pairs: Sequence[Feature], *, with_labels: bool
) -> tuple[Cells, list[Feature]]:
    """As `labels.count`, for features of two columns."""
    row_count, width = batch.rows.height, batch.outcomes().code_count
    if width > max_places(row_count):
        return [], list(pairs)
    names = Features(pairs).columns
    encoded = dict(
        zip(names, threads.in_parallel(batch.encode, batch.rows[names].get_columns()), strict=True)
    )
    columns = dict(
        zip(names, buffers_of([pl.Series(e.codes) for e in encoded.values()]), strict=True)
    )
    outcome_codes, addends = batch.outcome_codes(), batch.codes().addends

    def count_with(second: str) -> list[tuple[Feature, CodeSums | None]]:
        code_count = 1 + len(encoded[second].levels)
        if code_count * width > max_places(row_count):
            return [(pair, None) for pair in by_second[second]]
        codes = encoded[second].codes.astype(code_dtype(code_count * width))
        codes *= width
        codes += outcome_codes
        outcomes, scratch = row_outcomes(codes, code_count * width, addends), new_scratch()
        results = []
        for pair in by_second[second]:
            first = columns[pair.columns[0]]
            sums = labels.count_range(first, (0, row_count), outcomes, scratch, is_direct=True)
            results.append((pair, sums and _by_joint_code(sums, width)))
        return results

    by_second: dict[str, list[Feature]] = {}
    for pair in reversed(pairs):  # The longest tasks go first.
        by_second.setdefault(pair.columns[1], []).append(pair)
    results = [pair for task in threads.in_parallel(count_with, list(by_second)) for pair in task]

    by_dtypes: dict[tuple[pl.DataType, ...], list[tuple[Feature, CodeSums]]] = {}
    for pair, sums in results:
        if sums:
            dtypes = tuple(encoded[name].levels.dtype for name in pair.columns if with_labels)
            by_dtypes.setdefault(dtypes, []).append((pair, sums))

    def level_of(members: Sequence[str], part: Array, code: Array) -> pl.Series:
        numbers = {name: number for number, name in enumerate(dict.fromkeys(members))}
        member = np.array([numbers[name] for name in members]).take(part)
        return labels.levels_at_codes([encoded[name].levels for name in numbers], member, code)

    cells = []
    for parts in by_dtypes.values():
        frame, part, code = to_cells(batch, [p.number for p, _ in parts], [s for _, s in parts])
        level = pl.Series(code)
        if with_labels:
            firsts, seconds = zip(*(pair.columns for pair, _ in parts), strict=True)
            second_counts = np.array([1 + len(encoded[name].levels) for name in seconds])
            first_code, second_code = np.divmod(code, second_counts.take(part))
            fields = level_of(firsts, part, first_code), level_of(seconds, part, second_code)
            level = pl.DataFrame({"0": fields[0], "1": fields[1]}).to_struct()
        cells.append(frame.insert_column(2, level.alias("level")))
    return cells, [pair for pair, sums in results if sums is None]


def _by_joint_code(sums: CodeSums, width: int) -> CodeSums:
    """Move the second column's code from the outcome to the label.

    The kernel's code 0 goes, since the first column's codes have no nulls.
    """
    rows = sums.rows[1:].reshape(-1, width)
    return CodeSums(rows, sums.addends[1:].reshape(*rows.shape, sums.addends.shape[-1]), None)
