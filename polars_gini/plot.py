"""Draw a ranking. Needs the extra `plot`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import polars as pl

from polars_gini._request.levels import as_text
from polars_gini._request.options import check_whole
from polars_gini.tables.ranking import SCHEMA

if TYPE_CHECKING:
    import altair as alt

_PARTS = {"adjusted gain": "#2166ac", "due to chance": "#c4c9cf"}
_LABEL_WIDTH = 320  # pixels
_CONTROL = r"[\x00-\x1f\x7f-\x9f]"  # these cannot stand in an SVG


def plot_ranking(ranking: pl.DataFrame | pl.LazyFrame, top: int | None = 20) -> alt.Chart:
    """An Altair chart of the `top` features of a ranking, or of all with `top=None`.

    Each bar is a feature's gain, with the part due to chance set apart. A ranking made with `by`
    gives a heat map of the adjusted gain, for the features with the highest mean over the groups.

    Parameters
    ----------
    ranking
        The result of `rank_features`.
    top
        How many features to draw.

    Returns
    -------
    altair.Chart
        It shows in a notebook, and its `save` method writes PNG, SVG or HTML.

    Raises
    ------
    ValueError
        If `ranking` is another kind of table, or `top` is below 1.

    Examples
    --------
    >>> from polars_gini import rank_features
    >>> ranking = rank_features(pl.DataFrame({"x": list("aabb"), "y": [0, 0, 1, 1]}), "y")
    >>> plot_ranking(ranking).mark
    'bar'
    """
    if top is not None:
        check_whole("top", top, 1)
    table = ranking.lazy().collect()
    if absent := {"feature", "gain", "adjusted_gain"}.difference(table.columns):
        raise ValueError(f"`ranking` lacks {sorted(absent)}; pass the result of `rank_features`")
    if "other" in table.columns and "synergy" in table.columns:
        raise ValueError("`ranking` is a table of pairs; pass the result of `rank_features`")
    keys = table.columns[: table.columns.index("rank")] if "rank" in table.columns else []
    # Fixed field names: Vega reads dots, brackets and colons in a name as syntax.
    rows = table.select(
        pl.col("feature").str.replace_all(_CONTROL, "\ufffd"),
        *(name for name in ("gain", "adjusted_gain", "p_value") if name in table.columns),
    )
    if keys := [key for key in keys if key not in SCHEMA]:
        words = pl.DataFrame(
            {str(i): as_text(table[key]).fill_null("(missing)") for i, key in enumerate(keys)}
        )
        group = words.select(
            group=pl.concat_str(pl.all(), separator=", ").str.replace_all(_CONTROL, "\ufffd")
        )
        return _heat_map(rows.hstack(group), ", ".join(map(repr, keys)).replace("'", ""), top)
    return _bars(rows if top is None else rows.head(top))


def _bars(rows: pl.DataFrame) -> alt.Chart:
    import altair as alt

    real = pl.col("adjusted_gain").clip(0)
    parts = pl.concat(
        rows.with_row_index("position").with_columns(part=pl.lit(part), start=start, end=end)
        for part, start, end in zip(
            _PARTS, (pl.lit(0.0), real), (real, pl.col("gain")), strict=True
        )
    )
    colours = alt.Scale(domain=list(_PARTS), range=list(_PARTS.values()))
    # An id's gain, all of it chance, would squeeze the real bars against the axis.
    room = 1.5 * max(rows["adjusted_gain"], default=0)
    title, scale = "gain", alt.Scale()
    if 0 < room < max(rows["gain"]):
        title, scale = "gain (longer bars are cut off)", alt.Scale(domain=[0, room], clamp=True)
    chart = alt.Chart(alt.InlineData(parts.to_dicts()), width=420, height=alt.Step(18))
    return chart.mark_bar().encode(  # type: ignore[no-any-return]
        alt.X("start:Q", title=title, scale=scale, axis=alt.Axis(orient="top", tickCount=6)),
        alt.X2("end:Q"),
        _feature_axis(),
        alt.Color("part:N", scale=colours, legend=alt.Legend(title=None, orient="top")),
        tooltip=_tooltips(rows),
    )


def _heat_map(rows: pl.DataFrame, title: str, top: int | None) -> alt.Chart:
    import altair as alt

    means = rows.group_by("feature", maintain_order=True).agg(pl.mean("adjusted_gain"))
    order = means.sort("adjusted_gain", descending=True, maintain_order=True)[:top]
    cells = rows.join(
        order.select("feature").with_row_index("position"), "feature", maintain_order="left"
    )
    width = min(max(720 // max(rows["group"].n_unique(), 1), 12), 48)
    chart = alt.Chart(alt.InlineData(cells.to_dicts()), width=alt.Step(width), height=alt.Step(18))
    colours = alt.Scale(scheme="blues", domainMin=0, clamp=True)
    return chart.mark_rect().encode(  # type: ignore[no-any-return]
        alt.X("group:N", sort=None, title=title, axis=alt.Axis(orient="top", labelAngle=-45)),
        _feature_axis(),
        alt.Color("adjusted_gain:Q", title="adjusted gain", scale=colours),
        tooltip=[alt.Tooltip("group:N"), *_tooltips(rows)],
    )


def _feature_axis() -> alt.Y:
    import altair as alt

    # A long name keeps both ends, since such names often differ only in the last few letters.
    shortened = "slice(datum.label, 0, 28) + '…' + slice(datum.label, -19)"
    label = f"length(datum.label) > 48 ? {shortened} : datum.label"
    axis = alt.Axis(
        labelLimit=_LABEL_WIDTH, labelExpr=label, ticks=False, domain=False, labelPadding=6
    )
    return alt.Y(
        "feature:N", sort=alt.EncodingSortField("position", op="min"), title=None, axis=axis
    )


def _tooltips(rows: pl.DataFrame) -> list[alt.Tooltip]:
    import altair as alt

    numbers = [name for name, dtype in rows.schema.items() if dtype.is_float()]
    return [
        alt.Tooltip("feature:N"),
        *(alt.Tooltip(f"{name}:Q", format=".4~g") for name in numbers),
    ]
