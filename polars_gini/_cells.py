"""Cells: the one shape that counting makes and scoring reads.

A cell is a row with these keys:

    feature   the number of the feature
    group     the value of `by`; 0 without it
    level     the feature's value, null if missing
    class     the target's value; 0 for a numeric target

and with sums over the rows of the table that share them:

    rows, weight                          always
    square_weight                         with weights: Σ w²
    amount, square_amount                 with a numeric target: Σ w·y and Σ w·y²

Cells add up, so batches, files and workers merge exactly. A cell of an ordered feature may stand
for a run of values that needs no cut; `level` is then the lowest and `upper` the highest.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal

import polars as pl
import polars.selectors as cs

UNIT = ("feature", "group")  # what gets one score
KEYS = (*UNIT, "level", "class")
SUMS = cs.by_name(
    "rows", "weight", "square_weight", "amount", "square_amount", require_all=False
).as_expr()

Cells = list[pl.DataFrame]  # frames differ in the dtype of `level`


def add_up(cells: pl.LazyFrame, keys: Iterable[str | pl.Expr] = KEYS) -> pl.LazyFrame:
    return cells.group_by(*keys).agg(SUMS.sum())


def stack(cells: Cells) -> Cells:
    """One frame for each dtype of `level`."""
    alike: dict[pl.DataType, Cells] = {}
    for frame in cells:
        if frame.height:
            alike.setdefault(frame.schema["level"], []).append(frame)
    return [pl.concat(frames) for frames in alike.values()]


def merge(cells: Cells) -> Cells:
    return [run(add_up(frame.lazy()), frame.height) for frame in stack(cells)]


def size(cells: Cells) -> int:
    return sum(frame.height for frame in cells)


def run(plan: pl.LazyFrame, rows: int = 0) -> pl.DataFrame:
    """Collect a plan that reads about so many `rows` from memory."""
    return plan.collect(engine=engine_for(rows))


def engine_for(rows: int) -> Literal["in-memory", "streaming"]:
    """The streaming engine groups twice as fast, but takes longer to start."""
    return "streaming" if rows > 100_000 else "in-memory"
