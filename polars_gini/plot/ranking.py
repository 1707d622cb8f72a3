"""Draw a ranking, a selection, or a table of drift."""

from __future__ import annotations

from typing import TYPE_CHECKING

import polars as pl

from polars_gini._request.options import check_choice, check_whole

if TYPE_CHECKING:
    import altair as alt


def plot_ranking(
    ranking: pl.DataFrame | pl.LazyFrame,
    top: int | None = 20,
    *,
    target: str | None = None,
    title: str | None = None,
    value: str | None = None,
) -> alt.LayerChart:
    """An Altair chart of the `top` features of a ranking, a selection or a drift table.

    Each bar is a feature's adjusted gain, coloured by whether it is significant or flagged. Beside
    it stand its value, how much of the raw gain is chance if that is 5% or more, and its flags. A
    ranking made with `by`, and a drift table, give a heat map of those with the highest mean. A
    selection gives bars of the added gains.

    Parameters
    ----------
    ranking
        The result of `rank_features`, `rank_tally`, `select_features` or `drift`.
    top
        How many features to draw. None draws all.
    target
        The target's name, for the title. A ranking does not hold it.
    title
        A title in place of the usual one.
    value
        The column that a heat map shows. The default is "adjusted_gain", or "psi" for drift.

    Returns
    -------
    altair.LayerChart
        It shows in a notebook, and its `save` method writes PNG, SVG or HTML.

    Raises
    ------
    ValueError
        If `ranking` is another kind of table, or an option is invalid.

    Examples
    --------
    >>> from polars_gini import rank_features
    >>> ranking = rank_features(pl.DataFrame({"x": list("aabb"), "y": [0, 0, 1, 1]}), "y")
    >>> plot_ranking(ranking, target="y").title.text
    'What each feature says about y'
    """
    from polars_gini.plot import ranking_charts as charts

    if top is not None:
        check_whole("top", top, 1)
    table, subject = ranking.lazy().collect(), target or "the target"
    if {"feature", "selected", "added_gain"}.issubset(table.columns):
        check_choice("value", value or "added_gain", ["added_gain"])
        return charts.bars(table, top, title or f"What each feature adds about {subject}")
    is_drift = {"feature", "psi", "iv"}.issubset(table.columns)
    if not is_drift and (absent := {"feature", "gain", "adjusted_gain"}.difference(table.columns)):
        raise ValueError(f"`ranking` lacks {sorted(absent)}; pass the result of `rank_features`")
    if "other" in table.columns and "synergy" in table.columns:
        raise ValueError("`ranking` is a table of pairs; pass the result of `rank_features`")

    keys = charts.keys_of(table, "feature" if is_drift else "rank")
    usual_title = f"What each feature says about {subject}"
    if not keys:
        if is_drift or value not in (None, "adjusted_gain"):
            raise ValueError("a heat map needs the `by` columns, ahead of the others")
        return charts.bars(table, top, title or usual_title)
    value = value or ("psi" if is_drift else "adjusted_gain")
    check_choice("value", value, [name for name, dtype in table.schema.items() if dtype.is_float()])
    if value == "psi":
        usual_title = "How far each feature has moved"
    return charts.heat_map(table, keys, value, top, title or usual_title)
