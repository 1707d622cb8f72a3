"""The bars and the heat map behind `plot_ranking`."""

from __future__ import annotations

from typing import Any

import altair as alt
import polars as pl

from polars_gini.plot import style
from polars_gini.tables.ranked import SCHEMA, SIGNIFICANCE

_SIGNIFICANT, _DOUBTFUL = f"significant (q ≤ {SIGNIFICANCE})", "not significant"
_COLOURS = {
    _SIGNIFICANT: style.STRONG,
    "flagged": style.FLAGGED,
    _DOUBTFUL: style.FAINT,
    "adjusted gain": style.STRONG,
    "selected": style.STRONG,
    "not selected": style.FAINT,
}
_MEANINGS = {
    "adjusted_gain": "Adjusted gain: the gain less what chance would give",
    "added_gain": "Added gain: what it adds to those selected above it, less chance",
    "psi": "Population stability index against the reference: over 0.25 is a large shift",
    "iv": "Information value",
}
LARGE_SHIFT = 0.25
MAX_LABELLED_GROUPS = 16
MAX_LISTED_FLAGS = 6


def keys_of(table: pl.DataFrame, first_own: str) -> list[str]:
    """The `by` columns, which stand ahead of the table's own."""
    ahead = table.columns[: table.columns.index(first_own)] if first_own in table.columns else []
    return [name for name in ahead if name not in SCHEMA]


def bars(ranking: pl.DataFrame, top: int | None, title: str) -> alt.LayerChart:
    value = "added_gain" if "added_gain" in ranking.columns else "adjusted_gain"
    entries = [
        {
            "position": position,
            "feature": row["feature"],
            value: row[value],
            "length": max(row[value], 0.0),
            "verdict": _verdict(row),
            "words": "  ·  ".join([style.number(row[value]), *_remarks(row)]),
        }
        for position, row in enumerate(ranking[:top].iter_rows(named=True))
    ]
    verdicts = [name for name in _COLOURS if any(entry["verdict"] == name for entry in entries)]
    colours = alt.Scale(domain=verdicts, range=[_COLOURS[name] for name in verdicts])
    rows = style.chart_of(pl.DataFrame(entries), width=380).encode(style.names_axis("feature"))
    drawn = rows.mark_bar().encode(
        alt.X("length:Q", title=value.replace("_", " "), axis=style.number_axis(grid=False)),
        alt.Color("verdict:N", scale=colours, legend=alt.Legend(title=None, orient="bottom")),
        tooltip=["feature:N", "words:N", "verdict:N"],
    )
    counted = f"{ranking['rows'].max():,} rows. " if "rows" in ranking.columns and entries else ""  # type: ignore[str-bytes-safe]
    lines = [counted + _shown(len(entries), ranking.height), _MEANINGS[value]]
    chart = style.labelled_bars(rows, drawn, "length", "words")
    return chart.properties(title=style.heading(title, lines), view=alt.ViewBackground(stroke=None))


def _verdict(row: dict[str, Any]) -> str:
    if "selected" in row:
        return "selected" if row["selected"] else "not selected"
    if row.get("q_value") is None:
        return "adjusted gain"
    if row["q_value"] > SIGNIFICANCE:
        return _DOUBTFUL
    return "flagged" if row.get("flags") else _SIGNIFICANT


def _remarks(row: dict[str, Any]) -> list[str]:
    if "added_gain" in row:
        return [f"overlaps {row['redundant_with']}"] if row.get("redundant_with") else []
    notes = [_DOUBTFUL] if _verdict(row) == _DOUBTFUL else []
    if row["gain"] > 0 and row["adjusted_gain"] < 0.95 * row["gain"]:
        chance = min(1 - row["adjusted_gain"] / row["gain"], 1)
        notes.append(f"{chance:.0%} of its raw gain is chance")
    return [*notes, *(row.get("flags") or [])]


def _shown(count: int, total: int) -> str:
    return f"The top {count:,} of {total:,} features." if count < total else ""


def heat_map(
    table: pl.DataFrame, keys: list[str], value: str, top: int | None, title: str
) -> alt.LayerChart:
    is_doubtful = pl.col("q_value") > SIGNIFICANCE if "q_value" in table.columns else pl.lit(False)
    flags = pl.col("flags") if "flags" in table.columns else pl.lit([], pl.List(pl.String))
    cells = table.select(
        "feature",
        value=value,
        is_doubtful=is_doubtful,
        mark=pl.when(flags.list.len() > 0).then(pl.lit("*")).otherwise(pl.lit("")),
        group=style.groups_in_words(table[keys]),
    )
    means = cells.group_by("feature", maintain_order=True).agg(pl.mean("value"))
    order = means.sort("value", descending=True, nulls_last=True, maintain_order=True)[:top]
    cells = cells.join(
        order.select("feature").with_row_index("position"), "feature", maintain_order="left"
    )
    highest = max(*cells["value"].drop_nulls(), LARGE_SHIFT if value == "psi" else 1e-300, 0)
    if value == "psi":  # One huge shift must not wash out the large ones.
        highest = min(highest, 2 * LARGE_SHIFT)
    cells = cells.with_columns(
        words=pl.Series(map(style.number, cells["value"].round_sig_figs(2)), dtype=pl.String)
        + cells["mark"],
        is_dark=(pl.col("value") > highest / 2) & ~pl.col("is_doubtful"),
    )

    group_count = cells["group"].n_unique()
    width = 56 if group_count <= MAX_LABELLED_GROUPS else max(900 // group_count, 12)
    axis = alt.Axis(orient="top", labelAngle=-45, ticks=False, domain=False)
    rows = style.chart_of(cells, width=alt.Step(width)).encode(
        alt.X("group:N", sort=None, title=style.safe(", ".join(keys)), axis=axis),
        style.names_axis("feature"),
    )
    scale = alt.Scale(
        scheme="oranges" if value == "psi" else "blues", domain=[0, highest], clamp=True
    )
    legend = alt.Legend(title=value.replace("_", " "), labelExpr=style.NUMBER_LABEL)
    shade = alt.Color("value:Q", scale=scale, legend=legend)
    layers = [
        rows.mark_rect(stroke="white").encode(
            color=alt.condition("datum.is_doubtful", alt.value("#e4e4e4"), shade),
            tooltip=["feature:N", "group:N", "words:N"],
        )
    ]
    if group_count <= MAX_LABELLED_GROUPS:
        ink = alt.condition("datum.is_dark", alt.value("white"), alt.value(style.INK))
        layers.append(rows.mark_text(fontSize=10).encode(text="words:N", color=ink))

    counted = ""
    if "rows" in table.columns:
        by_group = (
            table.select("rows", group=style.groups_in_words(table[keys])).group_by("group").max()
        )
        counted = f"{by_group['rows'].sum():,} rows. "
    grey = ". Grey is not significant" if cells["is_doubtful"].any() else ""
    lines = [counted + _shown(order.height, means.height), _MEANINGS.get(value, value) + grey]
    if "flags" in table.columns:
        drawn = table.filter(pl.col("feature").is_in(order["feature"].implode()))
        flagged = (
            drawn["feature", "flags"].explode("flags").drop_nulls().unique(maintain_order=True)
        )
        lines += [f"* {name}: {flag}" for name, flag in flagged.head(MAX_LISTED_FLAGS).rows()]
    return alt.layer(*layers, title=style.heading(title, lines))  # type: ignore[return-value]
