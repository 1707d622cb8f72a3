"""A request, checked against a table's schema and put in the names that counting uses."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import polars as pl

from polars_gini import _columns
from polars_gini._columns import ORDERED_SPLITS, Column, as_expr, without_nan
from polars_gini._options import Options, Split, unknown_column

Columns = Column | Iterable[Column]
Splits = Split | Mapping[str, Split]


class Selected(NamedTuple):
    name: str
    dtype: pl.DataType
    expr: pl.Expr


class Feature(NamedTuple):
    number: int  # the value of `feature` in cells
    name: str
    dtype: pl.DataType
    split: Split
    columns: tuple[str, ...]  # its column in the rows; a pair has two, and no dtype of its own


@dataclass(frozen=True)
class Job:
    """What to count.

    `select` turns the user's table into rows with fixed names, so that no name can clash: `x0`,
    `x1`... for the features, `target`, and `group` and `weight` where they apply. A row that does
    not count has a null target.
    """

    features: tuple[Feature, ...]
    target: Selected
    by: tuple[Selected, ...]
    weights: Selected | None
    options: Options
    selection: tuple[pl.Expr, ...]

    def select(self, frame: pl.LazyFrame) -> pl.LazyFrame:
        return frame.select(self.selection)

    def columns(self, features: Iterable[Feature]) -> list[str]:
        """The columns of the rows that counting these features needs."""
        shared = ["target", *["group"] * bool(self.by), *["weight"] * bool(self.weights)]
        return shared + list(dict.fromkeys(name for f in features for name in f.columns))

    def named_columns(self) -> list[tuple[str, pl.Expr]]:
        """Each column as the user gave it."""
        roles = [self.target, *self.by, *filter(None, [self.weights])]
        features = [(f.name, self.selection[int(f.columns[0][1:])]) for f in self.features]
        return features + [(role.name, role.expr) for role in roles]

    def named_after(self, feature: str, target: str, weights: str) -> Job:
        """The same job of one feature, with the names that its errors should give."""
        return replace(
            self,
            features=(self.features[0]._replace(name=feature),),
            target=self.target._replace(name=target),
            weights=self.weights and self.weights._replace(name=weights),
        )

    @property
    def may_reread(self) -> bool:
        ordered = any(feature.split in ORDERED_SPLITS for feature in self.features)
        return (ordered and self.options.backend != "polars") or not self.options.has_classes

    def check(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Refuse a batch of rows whose values have no answer."""
        faults = []
        if self.weights:
            faults.append(_columns.bad_weights(rows["weight"], self.weights.name))
        if not self.options.has_classes:
            faults.append(_columns.infinite_target(rows["target"], self.target.name))
        elif _columns.may_be_continuous(self.target.dtype):
            faults.append(_columns.continuous_target(rows["target"], self.target.name))
        for is_bad, message in faults:
            if is_bad.any():
                raise ValueError(message)
        return rows

    def check_classes(self, count: int) -> None:
        if count > _columns.MAX_CLASSES:
            raise ValueError(_columns.too_many_classes(self.target.name))


def plan_job(
    schema: pl.Schema,
    target: Column,
    *,
    features: Columns | None,
    by: Columns | None,
    weights: Column | None,
    split: Splits,
    options: Options,
    reserved: Iterable[str] = (),
) -> Job:
    """Check a request. `reserved` names the output's columns, which `by` may not use."""
    outcome = _select_one(schema, target, "target")
    weight = None if weights is None else _select_one(schema, weights, "weights")
    keys = [] if by is None else _select(schema, by, "by")
    for name in {key.name for key in keys}.intersection(reserved):
        raise ValueError(
            f"the `by` column {name!r} is named like a column of the result; "
            f"rename it, as in by=pl.col({name!r}).alias('segment')"
        )

    # What the target is made from would predict it. A key or a weight takes only its own column.
    taken = set(_sources(schema, outcome))
    for role in [*keys, *filter(None, [weight])]:
        is_plain = role.expr.meta.is_column_selection(allow_aliasing=True)
        taken.update(name for name in _sources(schema, role) if is_plain or name == role.name)
    if features is None:
        features = [name for name in schema if name not in taken]
    candidates = _select(schema, features, "features", spare=taken)
    if not candidates:
        raise ValueError(
            "there are no features to rank; the table needs a column besides the target, "
            "`by` and `weights`, and `features` must select at least one"
        )

    names = dict.fromkeys(candidate.name for candidate in candidates)
    splits = split if isinstance(split, Mapping) else _where_it_suits(split, candidates)
    for name in splits.keys() - names.keys():
        raise pl.exceptions.ColumnNotFoundError(unknown_column(name, "split", names))
    planned = tuple(
        Feature(
            i, name, dtype, _columns.split_for(name, dtype, splits.get(name, "auto")), (f"x{i}",)
        )
        for i, (name, dtype, _) in enumerate(candidates)
    )
    selection = [candidate.expr.alias(f"x{i}") for i, candidate in enumerate(candidates)]
    selection += _shared_columns(outcome, keys, weight, options)
    return Job(planned, outcome, tuple(keys), weight, options, tuple(selection))


def _where_it_suits(split: Split, candidates: list[Selected]) -> dict[str, Split]:
    """A split for all columns. One that needs an order passes over those that have none."""
    suited = [c for c in candidates if split not in ORDERED_SPLITS or _columns.is_ordered(c.dtype)]
    return {candidate.name: split for candidate in suited or candidates}


def _shared_columns(
    target: Selected, keys: list[Selected], weights: Selected | None, options: Options
) -> list[pl.Expr]:
    columns = []
    outcome = without_nan(target.expr, target.dtype)
    if not options.has_classes:
        _columns.check_numeric_target(target.name, target.dtype)
        outcome = outcome.cast(pl.Float64)
    if weights:
        _columns.check_numeric(weights.name, weights.dtype, "weights")
        columns.append(weights.expr.cast(pl.Float64).alias("weight"))
        outcome = pl.when(columns[0] > 0).then(outcome)
    if keys:
        parts = [without_nan(key.expr, key.dtype).alias(f"{i}") for i, key in enumerate(keys)]
        columns.append((pl.struct(parts) if len(parts) > 1 else parts[0]).alias("group"))
    return [*columns, outcome.alias("target")]


def _select(
    schema: pl.Schema, columns: Columns, role: str, spare: Iterable[str] = ()
) -> list[Selected]:
    """Expand names, expressions and selectors. A selector passes over the `spare` columns."""
    is_many = isinstance(columns, Iterable) and not isinstance(columns, str)
    found: dict[str, Selected] = {}
    for column in columns if is_many else [columns]:  # type: ignore[union-attr]
        for selected in _expand(schema, column, role, set(spare)):  # type: ignore[arg-type]
            _columns.check_groupable(selected.name, selected.dtype)
            earlier = found.setdefault(selected.name, selected)
            if earlier is not selected and not earlier.expr.meta.eq(selected.expr):
                raise ValueError(f"`{role}` has two columns named {selected.name!r}; alias one")
    return list(found.values())


def _expand(schema: pl.Schema, column: Column, role: str, spare: set[str]) -> list[Selected]:
    expr = as_expr(column, role)
    for name in [column] if isinstance(column, str) else expr.meta.root_names():
        if name not in schema:
            raise pl.exceptions.ColumnNotFoundError(unknown_column(name, role, schema))
    if isinstance(column, str):
        return [Selected(column, schema[column], expr)]

    outputs = pl.LazyFrame(schema=schema).select(expr).collect_schema()
    if not expr.meta.has_multiple_outputs():
        return [Selected(name, dtype, expr) for name, dtype in outputs.items()]
    if expr.meta.is_column_selection():
        parts = [as_expr(name, role) for name in outputs]
    else:
        parts = [pl.struct(expr).struct[index] for index in range(len(outputs))]
    expanded = map(Selected, outputs.names(), outputs.dtypes(), parts)
    # Outputs may be renamed, so see which of them remain without the spare columns.
    needed = set(expr.meta.root_names())
    rest = {name: dtype for name, dtype in schema.items() if name not in spare or name in needed}
    with suppress(pl.exceptions.ColumnNotFoundError):  # it names a spare column outright
        outputs = pl.LazyFrame(schema=rest).select(expr).collect_schema()
    return [s for s in expanded if s.name in outputs and s.name not in spare]


def _select_one(schema: pl.Schema, column: Column, role: str) -> Selected:
    selected = _select(schema, [column], role)
    if len(selected) != 1:
        raise ValueError(f"`{role}` must be one column, but it selects {len(selected)}")
    return selected[0]


def _sources(schema: pl.Schema, selected: Selected) -> list[str]:
    """The columns of the table from which a target, a key or the weights are made."""
    return selected.expr.meta.root_names() or [selected.name] * (selected.name in schema)
