"""The panels behind `plot_branches`."""

from __future__ import annotations

from collections.abc import Sequence

import altair as alt
import polars as pl

from polars_gini._request.levels import as_text
from polars_gini.plot import style

OUTCOMES = {"rate": "event rate", "mean": "mean", "class_shares": "share of each class"}
MAX_BRANCHES = 30


def stacked(
    panels: Sequence[pl.DataFrame], keys: list[str], outcome: str, title: str
) -> alt.VConcatChart:
    drawn = [_largest(panel) for panel in panels]
    scale = alt.Scale(domain=[0, 1])
    if outcome != "class_shares":  # One scale, so that panels can be compared.
        values = [0, *pl.concat(drawn)[outcome]]
        scale = alt.Scale(domain=[min(values), max(values) + 0.18 * (max(values) - min(values))])
    charts = (
        _panel(whole, own, keys, outcome, scale) for whole, own in zip(panels, drawn, strict=True)
    )
    note = (
        "" if outcome == "class_shares" else f"The dashed line is the overall {OUTCOMES[outcome]}."
    )
    return alt.vconcat(*charts, title=style.heading(title, [note]), spacing=22)


def _largest(panel: pl.DataFrame) -> pl.DataFrame:
    return panel.filter(pl.col("share").rank("ordinal", descending=True) <= MAX_BRANCHES)


def _panel(
    whole: pl.DataFrame, drawn: pl.DataFrame, keys: list[str], outcome: str, scale: alt.Scale
) -> alt.HConcatChart:
    branch = pl.col("branch").str.replace_all(r"(:\d\d)\.0+\b", "$1")  # Whole seconds.
    rows = drawn.select(branch, "share", "rows", outcome).with_row_index("position")
    sizes = [
        f"{share:.0%} ({style.number(count)})" for share, count in rows["share", "rows"].rows()
    ]
    base = style.chart_of(
        rows.select("position", "branch", "share", words=pl.Series(sizes)), width=150
    )
    base = base.encode(style.names_axis("branch"))
    axis = alt.Axis(format="%", tickCount=2, grid=False)
    size = alt.X("share:Q", title="share (rows)", scale=alt.Scale(domain=[0, 1]), axis=axis)
    left = style.labelled_bars(
        base, base.mark_bar(color=style.FAINT).encode(size), "share", "words"
    )
    if outcome == "class_shares":
        right = _class_shares(rows)
    else:
        right = _values(rows, outcome, float((whole[outcome] * whole["share"]).sum()), scale)

    facts = [f"{whole['rows'].sum():,} rows"]
    if "iv" in whole.columns and not whole["iv"].has_nulls():
        facts.append(f"information value {style.number(float(whole['iv'].sum()))}")
    if drawn.height < whole.height:
        facts.append(f"the {drawn.height} largest of {whole.height:,} branches")
    name = style.groups_in_words(whole[keys].head(1))[0] if keys else ""
    title = style.heading(name or " ", [", ".join(facts)], 13)
    title.frame = "group"  # With "flush", this lines panels up whatever their labels' lengths.
    return alt.hconcat(left, right, title=title, spacing=90, bounds="flush")


def _values(rows: pl.DataFrame, outcome: str, overall: float, scale: alt.Scale) -> alt.LayerChart:
    is_rate = outcome == "rate"
    words = [f"{style.number(100 * x)}%" if is_rate else style.number(x) for x in rows[outcome]]
    value = pl.col(outcome)
    rows = rows.select("position", "branch", value=value, end=value.clip(0), words=pl.Series(words))
    base = style.chart_of(rows, width=300).encode(style.names_axis("branch", is_shown=False))
    axis = alt.Axis(format="~%", tickCount=5) if is_rate else style.number_axis()
    length = alt.X("value:Q", title=OUTCOMES[outcome], scale=scale, axis=axis)
    bars = style.labelled_bars(
        base, base.mark_bar(color=style.STRONG).encode(length), "end", "words"
    )
    line = alt.Chart(alt.InlineData([{"value": overall}])).mark_rule(
        strokeDash=[3, 3], color=style.INK
    )
    return alt.layer(line.encode(x="value:Q"), bars)  # type: ignore[return-value]


def _class_shares(rows: pl.DataFrame) -> alt.LayerChart:
    shares = (
        rows.select("position", "branch", "class_shares")
        .explode("class_shares")
        .unnest("class_shares")
    )
    shares = shares.with_columns(as_text(shares["class"]).alias("class"))
    bars = (
        style.chart_of(shares, width=300)
        .mark_bar()
        .encode(
            alt.X(
                "share:Q",
                title=OUTCOMES["class_shares"],
                scale=alt.Scale(domain=[0, 1]),
                axis=alt.Axis(format="%"),
            ),
            style.names_axis("branch", is_shown=False),
            alt.Color("class:N", title=None),
            tooltip=["branch:N", "class:N", alt.Tooltip("share:Q", format=".1%")],
        )
    )
    return alt.layer(bars)  # type: ignore[return-value]
