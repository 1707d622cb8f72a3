"""Give an expression one plan for a whole table and another for groups.

Polars does not tell an expression where it stands, so these are hints. Both plans must be right in
every context, and only their speed may differ.
"""

from __future__ import annotations

from collections.abc import Callable

import polars as pl
import polars.selectors as cs

KEY_POSITIONS = 4_000  # A key further to the right goes unseen.

# Inside `agg`, `all()` leaves out the keys, which a position still selects.
_KEYS = cs.by_index(range(KEY_POSITIONS), require_all=False) - cs.all()
_BOOLEAN_IF_KEYS = pl.coalesce(_KEYS.is_null(), pl.lit(None))


def by_context(for_table: Callable[[], pl.Expr], for_groups: Callable[[], pl.Expr]) -> pl.Expr:
    """Build one of the two, once Polars plans."""
    return pl.pipe_with_dtype(
        [_BOOLEAN_IF_KEYS],
        lambda inputs: for_groups() if inputs[0][1] == pl.Boolean else for_table(),
    )


def with_windows(expr: pl.Expr, for_groups: pl.Expr) -> pl.Expr:
    """`expr`, whose own `over` and `rolling` take the plan for groups."""
    vars(expr).update(over=for_groups.over, rolling=for_groups.rolling)
    return expr
