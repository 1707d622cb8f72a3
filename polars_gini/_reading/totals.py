"""A last row of totals that no word gives away, as a spreadsheet's AutoSum leaves one."""

from __future__ import annotations

import numpy as np
import polars as pl

from polars_gini._reading.parts import Part, joined

RECENT_ROWS = 1_000
MIN_ADDENDS = 4  # Fewer may add up to the next value by chance.
ROUNDING = 1e-9

_NUMBERS = pl.selectors.numeric().cast(pl.Float64)
_LABELS = pl.selectors.string(include_categorical=True) | pl.selectors.boolean()


def without_totals(parts: list[Part], notes: list[str]) -> list[Part]:
    """A table's parts, less the last row if that adds up the others."""
    if not (parts and _stands_out(parts[-1]) and _adds_up(joined(parts).select(_NUMBERS))):
        return parts
    notes.append("the last row adds up the others, and is skipped")
    *earlier, last = parts
    rows = pl.read_parquet(last.path, glob=False).head(-1)
    return [*earlier, Part.write(rows, last.path.with_suffix(".data.parquet"))]


def _stands_out(last: Part) -> bool:
    """Whether the last row has a number larger than the recent ones, and none of their labels."""
    recent = pl.scan_parquet(last.path, glob=False).tail(RECENT_ROWS).collect()
    sizes = np.nan_to_num(np.abs(recent.select(_NUMBERS).to_numpy()))
    if not (sizes.size and (sizes[-1] > sizes[:-1].max(axis=0, initial=0)).any()):
        return False
    return not any((labels[:-1] == labels[-1:]).any() for labels in recent.select(_LABELS))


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
    is_telling = (addends >= MIN_ADDENDS) & np.isfinite(last)
    agrees = is_telling & np.isclose(last, sums, rtol=ROUNDING, atol=0)
    is_clear = agrees.sum() > 1 or (agrees & (abs(last) >= MIN_ADDENDS * largest)).any()
    return bool(is_clear and agrees.sum() > is_telling.sum() / 2)
