"""Rows of totals that show only in a whole column: subtotals, and a last row with no name."""

from __future__ import annotations

import re
from collections.abc import Set

import numpy as np
import polars as pl

from polars_gini._reading.parts import Part, joined

RECENT_ROWS = 1_000
MIN_ADDENDS = 4  # Fewer may add up to the next value by chance.
ROUNDING = 1e-9

_NUMBERS = pl.selectors.numeric().cast(pl.Float64).fill_null(0)


def subtotal_labels(labels: Set[str]) -> list[str]:
    """Excel follows the rows of Oslo with one of "Oslo Total", and so for every label."""
    twins = [
        word for word in labels if word.endswith(" Total") and word.removesuffix(" Total") in labels
    ]
    named = [word for word in labels if re.fullmatch(r"(?i)sub[- ]?totals?:?", word)]
    return sorted(named + twins if len(twins) > max(len(labels) / 3, 1) else named)


def without_totals(parts: list[Part]) -> tuple[list[Part], bool]:
    """A table's parts, less the last row if that adds up the others, and whether it does."""
    if not (parts and _stands_out(parts[-1]) and _adds_up(joined(parts).select(_NUMBERS))):
        return parts, False
    *earlier, last = parts
    rows = pl.read_parquet(last.path, glob=False).head(-1)
    return [*earlier, Part.write(rows, last.path.with_suffix(".data.parquet"))], True


def _stands_out(last: Part) -> bool:
    """Whether the last row holds the largest of some column's recent values. It saves a pass."""
    recent = pl.scan_parquet(last.path, glob=False).tail(RECENT_ROWS).select(_NUMBERS).collect()
    sizes = np.abs(recent.to_numpy())
    return bool(sizes.size and (sizes[-1] > sizes[:-1].max(axis=0, initial=0)).any())


def _adds_up(numbers: pl.LazyFrame) -> bool:
    """Most columns must agree. A single one convinces only if the sum dwarfs its addends."""
    above = numbers.head(numbers.select(pl.len()).collect().item() - 1)
    plans = [
        numbers.last(),
        above.sum(),
        above.select(pl.all().abs().max()),
        above.select((pl.all() != 0).sum()),
    ]
    last, sums, largest, addends = (
        row.to_numpy()[0].astype(float) for row in pl.collect_all(plans, engine="streaming")
    )
    is_telling = (addends >= MIN_ADDENDS) & (last != 0)
    agrees = is_telling & np.isclose(last, sums, rtol=ROUNDING, atol=0) & np.isfinite(last)
    is_clear = agrees.sum() > 1 or (agrees & (abs(last) >= MIN_ADDENDS * largest)).any()
    return bool(is_clear and agrees.sum() > is_telling.sum() / 2)
