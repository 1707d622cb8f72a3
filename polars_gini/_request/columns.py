"""From names, expressions and selectors to the columns that they mean."""

from __future__ import annotations

import difflib
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import polars as pl
import polars.selectors as cs

from polars_gini._request.checks import check_groupable

Column = str | pl.Expr
Columns = Column | Iterable[Column]
Schema = Mapping[str, pl.DataType]


class Selected(NamedTuple):
    """One column of the table, or one that an expression derives from it."""

    name: str
    dtype: pl.DataType
    derivation: pl.Expr | None = None

    @property
    def expr(self) -> pl.Expr:
        return as_expr(self.name, "column") if self.derivation is None else self.derivation


def as_expr(column: Column, role: str) -> pl.Expr:
    """An expression for a column. A name is literal, even `*` or `^a.*$`."""
    if isinstance(column, pl.Expr):
        return column.as_expr() if cs.is_selector(column) else column
    if not isinstance(column, str):
        raise TypeError(
            f"`{role}` takes a column name, an expression or a selector, "
            f"not {type(column).__name__}"
        )
    is_pattern = column == "*" or column.startswith("^")
    return cs.by_name(column).as_expr() if is_pattern else pl.col(column)


def unknown_column(name: str, role: str, known: Collection[str]) -> str:
    """The message for a name that is not in the table, with the closest ones that are."""
    folded = {column.casefold(): column for column in known}
    close = [folded[match] for match in difflib.get_close_matches(name.casefold(), folded)]
    if close:
        hint = f"did you mean {' or '.join(map(repr, close))}?"
    else:
        hint = f"the columns are {', '.join(map(repr, list(known)[:20]))}"
        hint += ", ..." if len(known) > 20 else ""
    return f"no column {name!r} for `{role}`; {hint}"


class ColumnResolver:
    """Resolves columns against one table's schema. A `role` names the argument in errors."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema

    def one(self, column: Column, role: str) -> Selected:
        selected = self.many([column], role)
        if len(selected) != 1:
            raise ValueError(f"`{role}` must be one column, but it selects {len(selected)}")
        return selected[0]

    def many(self, columns: Columns, role: str, skipped: Collection[str] = ()) -> list[Selected]:
        """The columns in order, each once. A selector passes over the `skipped` ones."""
        if isinstance(columns, str) or not isinstance(columns, Iterable):
            columns = [columns]
        found: dict[str, Selected] = {}
        for column in columns:
            for selected in self._expand(column, role, skipped):
                check_groupable(selected.name, selected.dtype)
                earlier = found.setdefault(selected.name, selected)
                if earlier is not selected and not earlier.expr.meta.eq(selected.expr):
                    raise ValueError(f"`{role}` has two columns named {selected.name!r}; alias one")
        return list(found.values())

    def inputs_of(self, selected: Selected) -> list[str]:
        """The table's columns from which a selected one is made."""
        if names := selected.expr.meta.root_names():
            return names
        return [selected.name] if selected.name in self._schema else []

    @cached_property
    def _empty_table(self) -> pl.LazyFrame:
        return pl.LazyFrame(schema=self._schema)

    def _expand(self, column: Column, role: str, skipped: Collection[str]) -> list[Selected]:
        if isinstance(column, str):
            return [self._stored(column, role)]
        expr = as_expr(column, role)
        inputs = [self._stored(name, role) for name in expr.meta.root_names()]
        if expr.meta.is_column():
            return inputs

        outputs = self._empty_table.select(expr).collect_schema()
        if not expr.meta.has_multiple_outputs():
            return [Selected(name, dtype, expr) for name, dtype in outputs.items()]
        if expr.meta.is_column_selection():
            return [Selected(*output) for output in outputs.items() if output[0] not in skipped]
        kept = self._outputs_without(expr, skipped)
        return [
            Selected(name, dtype, pl.struct(expr).struct[index])
            for index, (name, dtype) in enumerate(outputs.items())
            if name in kept and name not in skipped
        ]

    def _stored(self, name: str, role: str) -> Selected:
        if name not in self._schema:
            raise pl.exceptions.ColumnNotFoundError(unknown_column(name, role, self._schema))
        return Selected(name, self._schema[name])

    def _outputs_without(self, expr: pl.Expr, skipped: Collection[str]) -> pl.Schema:
        """Outputs may be renamed, so see which remain if the table lacks the skipped columns."""
        unneeded = set(skipped).difference(expr.meta.root_names())
        # This fails if the expression names a skipped column outright.
        with suppress(pl.exceptions.ColumnNotFoundError):
            return self._empty_table.drop(cs.by_name(unneeded)).select(expr).collect_schema()
        return self._empty_table.select(expr).collect_schema()
