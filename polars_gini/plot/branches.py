"""Draw a branch table."""

from __future__ import annotations

from typing import TYPE_CHECKING

import polars as pl

if TYPE_CHECKING:
    import altair as alt

MAX_PANELS = 100


def plot_branches(
    table: pl.DataFrame | pl.LazyFrame, *, target: str | None = None, title: str | None = None
) -> alt.VConcatChart:
    """An Altair chart of each branch's size and outcome, with a panel for each feature and group.

    The outcome is the event rate if the table was made with `positive`, and else the shares of the
    classes, or the mean. A panel shows up to 30 branches, the largest.

    Parameters
    ----------
    table
        The result of `branch_table`.
    target
        The target's name, for the title. A branch table does not hold it.
    title
        A title in place of the usual one.

    Returns
    -------
    altair.VConcatChart
        It shows in a notebook, and its `save` method writes PNG, SVG or HTML.

    Raises
    ------
    ValueError
        If `table` is another kind of table, or would need over 100 panels.

    Examples
    --------
    >>> from polars_gini import branch_table
    >>> df = pl.DataFrame({"x": list("aabb"), "z": [1, 2, 1, 2], "y": [0, 0, 1, 1]})
    >>> len(plot_branches(branch_table(df, ["x", "z"], "y", positive=1)).vconcat)
    2
    """
    from polars_gini.plot import branch_charts

    branches = table.lazy().collect()
    outcome = next((name for name in branch_charts.OUTCOMES if name in branches.columns), None)
    if outcome is None or not {"branch", "rows", "share"}.issubset(branches.columns):
        raise ValueError("`table` is not a table of branches; pass the result of `branch_table`")
    keys = branches.columns[: branches.columns.index("branch")]
    panels = branches.partition_by(keys, maintain_order=True) if keys else [branches]
    if len(panels) > MAX_PANELS:
        raise ValueError(
            f"the table would need {len(panels):,} panels, and the limit is {MAX_PANELS}; filter it"
        )
    title = title or f"{target or 'The target'} in each branch"
    return branch_charts.stacked(panels, keys, outcome, title)
