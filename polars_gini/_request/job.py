"""A request, checked against a table's schema and put in the names that counting uses."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from polars_gini._request import checks
from polars_gini._request.columns import (
    Column,
    ColumnResolver,
    Columns,
    Schema,
    Selected,
    as_expr,
    unknown_column,
)
from polars_gini._request.criterion import Criterion
from polars_gini._request.features import Feature, Features
from polars_gini._request.levels import without_nan
from polars_gini._request.options import ORDERED_SPLITS, Backend, Options, Split, check_split

Splits = Split | Mapping[str, Split]


@dataclass(frozen=True)
class Job:
    """What to count.

    `select` turns the user's table into *rows* with fixed names, so that no name can clash: `x0`,
    `x1`... for the features, `target`, and `group` and `weight` where they apply. A row that does
    not count has a null target.
    """

    features: Features
    # What each of the features' columns is in the user's table: a name, or an expression.
    inputs: Mapping[str, Column]
    target: Selected
    by: Sequence[Selected]
    weights: Selected | None
    options: Options
    # What to do to each batch of rows before it is counted, worked out from an earlier pass.
    adjustments: tuple[Callable[[pl.DataFrame], pl.DataFrame], ...] = ()
    # False where the groups are those of an expression, to each of which the limit applies alone.
    limits_classes: bool = True

    @property
    def criterion(self) -> Criterion:
        return self.options.criterion

    @cached_property
    def addends(self) -> dict[str, pl.Expr]:
        """What each of the rows adds to its cell, besides 1 to `rows`."""
        return self.criterion.addends(pl.col("target"), pl.col("weight") if self.weights else None)

    @cached_property
    def outcome_columns(self) -> dict[str, pl.Expr]:
        """The rows' columns besides the features."""
        columns = {}
        target = without_nan(self.target.expr, self.target.dtype)
        if not self.criterion.has_classes:
            target = target.cast(pl.Float64)
        if self.weights:
            columns["weight"] = self.weights.expr.cast(pl.Float64)
            target = pl.when(columns["weight"] > 0).then(target)
        keys = [without_nan(key.expr, key.dtype).alias(str(i)) for i, key in enumerate(self.by)]
        if keys:
            columns["group"] = pl.struct(keys) if len(keys) > 1 else keys[0]
        return columns | {"target": target}

    @property
    def may_reread(self) -> bool:
        """Whether the job may take more than one pass."""
        return bool(self.features.ordered) or not self.criterion.has_classes

    def derivations(self) -> list[pl.Expr]:
        """The expressions among the features, the target, `by` and the weights."""
        roles = (role.derivation for role in self._roles())
        return [column for column in (*self.inputs.values(), *roles) if isinstance(column, pl.Expr)]

    def select(self, table: pl.LazyFrame, columns: Iterable[str]) -> pl.LazyFrame:
        """The rows, with these of the features' columns."""
        features = {column: as_expr(self.inputs[column], "features") for column in columns}
        return table.select(**features, **self.outcome_columns)

    def select_in_memory(self, table: pl.DataFrame, columns: Iterable[str]) -> pl.DataFrame:
        """As `select`, but with no expression for a stored column, which is slow to make."""
        inputs = {column: self.inputs[column] for column in columns}
        stored = {column: name for column, name in inputs.items() if isinstance(name, str)}
        derived = {column: inputs[column] for column in inputs.keys() - stored.keys()}
        needed = table
        if not derived and all(role.derivation is None for role in self._roles()):
            needed = table[list({role.name for role in self._roles()})]
        computed = needed.select(**derived, **self.outcome_columns)
        if not stored:
            return computed
        rows = table[list(stored.values())]
        rows.columns = list(stored)
        if computed.height != rows.height:  # Literals alone, which have to be stretched.
            return rows.with_columns(computed)
        return rows.hstack(computed, in_place=True)

    def _roles(self) -> list[Selected]:
        return [self.target, *self.by, *([self.weights] if self.weights else [])]

    def with_features(self, features: Iterable[Feature]) -> Job:
        """The same job for other features, numbered afresh."""
        numbered = (Feature(number, *feature[1:]) for number, feature in enumerate(features))
        return replace(self, features=Features(numbered))

    def with_backend(self, backend: Backend) -> Job:
        return replace(self, options=replace(self.options, backend=backend))

    def with_adjustment(self, adjust: Callable[[pl.DataFrame], pl.DataFrame]) -> Job:
        return replace(self, adjustments=(*self.adjustments, adjust))

    def value_checks(self) -> list[checks.ValueCheck]:
        found = []
        if self.weights:
            found.append(checks.bad_weights(pl.col("weight"), self.weights.name))
        if not self.criterion.has_classes:
            found.append(checks.infinite_target(pl.col("target"), self.target.name))
        elif checks.may_be_fractional(self.target.dtype):
            found.append(checks.fractional_target(pl.col("target"), self.target.name))
        return found

    def check_values(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The same rows, or an error if their values have no answer."""
        for is_bad, message in self.value_checks():
            if rows.select(is_bad.any()).item():
                raise ValueError(message)
        return rows

    def check_class_count(self, count: int) -> None:
        if self.limits_classes and count > checks.MAX_CLASSES:
            raise ValueError(checks.too_many_classes(self.target.name))


def plan_job(
    schema: Schema,
    target: Column,
    *,
    features: Columns | None,
    by: Columns | None,
    weights: Column | None,
    split: Splits,
    options: Options,
    result_columns: Collection[str] = (),
) -> Job:
    """Check a request. No `by` column may be named like one of the `result_columns`."""
    resolver = ColumnResolver(schema)
    outcome = resolver.one(target, "target")
    weight = None if weights is None else resolver.one(weights, "weights")
    keys = [] if by is None else resolver.many(by, "by")
    check_roles(outcome, weight, options.criterion)
    for name in {key.name for key in keys}.intersection(result_columns):
        raise ValueError(
            f"the `by` column {name!r} is named like a column of the result; "
            f"rename it, as in by=pl.col({name!r}).alias('segment')"
        )

    # What the target is made from would predict it. A key or a weight takes only its own column.
    taken = set(resolver.inputs_of(outcome))
    for role in [*keys, weight] if weight else keys:
        is_plain = role.expr.meta.is_column_selection(allow_aliasing=True)
        taken.update(name for name in resolver.inputs_of(role) if is_plain or name == role.name)
    if features is None:
        dtypes = {name: dtype for name, dtype in schema.items() if name not in taken}
        sources: list[Column] = list(dtypes)
    else:
        candidates = resolver.many(features, "features", skipped=taken)
        dtypes = {name: dtype for name, dtype, _ in candidates}
        sources = [name if derivation is None else derivation for name, _, derivation in candidates]
    if not dtypes:
        raise ValueError(
            "there are no features to rank; the table needs a column besides the target, "
            "`by` and `weights`, and `features` must select at least one"
        )

    inputs = {f"x{number}": source for number, source in enumerate(sources)}
    splits, columns = _splits_for(dtypes, split), zip(inputs)
    planned = Features(map(Feature, range(len(inputs)), dtypes, dtypes.values(), splits, columns))
    return Job(planned, inputs, outcome, keys, weight, options)


def check_roles(target: Selected, weights: Selected | None, criterion: Criterion) -> None:
    if not criterion.has_classes:
        checks.check_numeric_target(target.name, target.dtype)
    if weights:
        checks.check_numeric(weights.name, weights.dtype, "weights")


def split_for(name: str, dtype: pl.DataType, split: Split) -> Split:
    """The split that a column gets, with "auto" settled by its dtype."""
    check_split(split)
    checks.check_groupable(name, dtype)
    if split == "auto":
        return "threshold" if dtype.is_numeric() or dtype.is_temporal() else "multiway"
    if split in ORDERED_SPLITS and not _is_ordered(dtype):
        raise TypeError(
            f"split={split!r} needs ordered values, but {name!r} is {dtype}; cast it to a number "
            "or an Enum, or give it split='multiway' or 'subset'"
        )
    return split


def _splits_for(dtypes: Schema, split: Splits) -> list[Split]:
    if isinstance(split, Mapping):
        for name in split.keys() - dtypes.keys():
            raise pl.exceptions.ColumnNotFoundError(unknown_column(name, "split", dtypes))
        return [split_for(name, dtype, split.get(name, "auto")) for name, dtype in dtypes.items()]

    # One split for all columns depends on the kind of dtype alone, so a sample of each will do.
    kinds = list(map(type, dtypes.values()))
    samples = dict(zip(reversed(kinds), reversed(list(dtypes)), strict=True))
    any_is_ordered = any(_is_ordered(dtypes[name]) for name in samples.values())
    by_kind = {}
    for kind, name in samples.items():
        is_passed_over = (
            split in ORDERED_SPLITS and any_is_ordered and not _is_ordered(dtypes[name])
        )
        by_kind[kind] = split_for(name, dtypes[name], "auto" if is_passed_over else split)
    return [by_kind[kind] for kind in kinds]


def _is_ordered(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or dtype.is_temporal() or dtype in (pl.Enum, pl.Boolean)
