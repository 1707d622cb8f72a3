"""What the charts share. Fields have fixed names, since Vega reads dots and brackets as syntax."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

import altair as alt
import polars as pl

from polars_gini._request.levels import as_text
from polars_gini._scoring.wording import MISSING

STRONG, FAINT, FLAGGED, INK = "#2166ac", "#b4bcc4", "#d6760e", "#30363d"
ROW_HEIGHT = 20
MAX_LABEL_LENGTH = 48
NUMBER_LABEL = "replace(format(datum.value, abs(datum.value) >= 1000 ? '.3~s' : '.3~g'), 'G', 'B')"
_CONTROL = r"[\x00-\x1f\x7f-\x9f]"  # These cannot stand in an SVG.


def safe(text: str) -> str:
    return re.sub(_CONTROL, "\ufffd", text)


def number(value: float | None) -> str:
    """Three significant digits, with no exponent where a letter or a few zeros will do."""
    if value is None:
        return ""
    rounded = float(f"{value:.3g}")
    for size, letter in (1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k"):
        if size <= abs(rounded) < 1000 * size:
            return f"{rounded / size:g}{letter}"
    return f"{rounded:.8f}".rstrip("0") if 1e-6 <= abs(rounded) < 1e-4 else f"{rounded:g}"


def groups_in_words(keys: pl.DataFrame) -> pl.Series:
    words = (as_text(key).fill_null(MISSING).alias(str(i)) for i, key in enumerate(keys))
    return pl.DataFrame(list(words)).select(pl.concat_str(pl.all(), separator=", ")).to_series()


def chart_of(rows: pl.DataFrame, **size: Any) -> alt.Chart:
    rows = rows.with_columns(pl.col(pl.String).str.replace_all(_CONTROL, "\ufffd"))
    return alt.Chart(alt.InlineData(rows.to_dicts()), height=alt.Step(ROW_HEIGHT), **size)


def heading(title: str, lines: Sequence[str] = (), size: int = 15) -> alt.Title:
    subtitle = [safe(line) for line in lines if line]
    return alt.Title(
        safe(title),
        subtitle=subtitle,
        anchor="start",
        offset=10,
        fontSize=size,
        subtitleColor="#57606a",
    )


def names_axis(field: str, *, is_shown: bool = True) -> alt.Y:
    """In the order of the field `position`."""
    # A long name keeps both ends, since such names often differ only in the last few letters.
    shortened = "slice(datum.label, 0, 28) + '…' + slice(datum.label, -19)"
    label = f"length(datum.label) > {MAX_LABEL_LENGTH} ? {shortened} : datum.label"
    axis = alt.Axis(
        labelLimit=340, labelExpr=label, labelFontSize=11, ticks=False, domain=False, labelPadding=6
    )
    order = alt.EncodingSortField("position", op="min")
    return alt.Y(f"{field}:N", sort=order, title=None, axis=axis if is_shown else None)


def number_axis(**options: Any) -> alt.Axis:
    return alt.Axis(labelExpr=NUMBER_LABEL, tickCount=5, **options)


def labelled_bars(rows: alt.Chart, bars: alt.Chart, end: str, words: str) -> alt.LayerChart:
    """The bars, each with the field `words` at its `end`."""
    labels = rows.encode(x=f"{end}:Q", text=f"{words}:N")
    mark = partial(labels.mark_text, align="left", dx=5, fontSize=11)
    # No line may strike a figure out.
    halo = mark(stroke="white", strokeWidth=3, strokeJoin="round", aria=False)
    return alt.layer(bars, halo, mark(color=INK))  # type: ignore[return-value]
