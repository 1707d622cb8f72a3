"""Guess where an expression stands, so that it can take the plan that is fastest there.

Polars does not say, so these are only hints. Every plan must give the right answer anywhere.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal

import polars as pl
import polars.selectors as cs

# "groups" are those of `agg`, "partitions" those of `over`, and "windows" may overlap.
Context = Literal["table", "groups", "partitions", "windows"]

KEY_POSITIONS = 4_000  # A key further to the right goes unseen.

# Inside `agg`, `all()` leaves out the keys, which a position still selects.
_KEYS = cs.by_index(range(KEY_POSITIONS), require_all=False) - cs.all()


def guessed_from_keys(plan_for: Callable[[Context], pl.Expr]) -> pl.Expr:
    """The plan for the context that the keys suggest, once Polars plans."""

    def choose(inputs: list[tuple[pl.Expr, pl.DataType]]) -> pl.Expr:
        ((_, packed),) = inputs
        assert isinstance(packed, pl.Struct)
        keys = packed.fields[1:]
        if any(key.dtype.is_temporal() for key in keys):  # As the index of `rolling` mostly is.
            return plan_for("windows")
        return plan_for("groups" if keys else "table")

    return pl.pipe_with_dtype([pl.struct(pl.lit(0), _KEYS.name.prefix("key "))], choose)


def told_by_methods(plan_for: Callable[[Context | None], pl.Expr]) -> pl.Expr:
    """The plan for an unknown context, whose `over` and `rolling` take the plans for theirs.

    They are set on this one object, so any other method but `alias` gives a plain expression.
    """

    def over(*arguments: Any, **options: Any) -> pl.Expr:
        return plan_for("partitions").over(*arguments, **options)

    def rolling(*arguments: Any, **options: Any) -> pl.Expr:
        return plan_for("windows").rolling(*arguments, **options)

    def alias(name: str) -> pl.Expr:
        return told_by_methods(lambda context: plan_for(context).alias(name))

    expr = plan_for(None)
    vars(expr).update(over=over, rolling=rolling, alias=alias)
    return expr
