"""A checked request, in the names that counting uses."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import polars as pl

from polars_gini._request import checks
from polars_gini._request.bins import FixedBins
from polars_gini._request.columns import (
    Column,
    Selected,
    as_expr,
)
from polars_gini._request.criterion import Criterion
from polars_gini._request.features import Feature, Features
from polars_gini._request.levels import without_nan
from polars_gini._request.options import Backend, Options


@dataclass(frozen=True)
class Job:
    """What to count.

    `select` turns the user's table into *rows* with fixed names, so that no name can clash: `x0`,
    `x1`... for the features, `target`, and `group`, `weight` and `count` where they apply. A row
    that does not count has a null target.
    """

    features: Features
    # What each of the features' columns is in the user's table: a name, or an expression.
    inputs: Mapping[str, Column]
    target: Selected
    by: Sequence[Selected]
    weights: Selected | None
    options: Options
    counts: Selected | None = None
    # By column, the bins that the user gave: their number, or their edges. Where it is edges, a
    # batch holds the bins in place of the values, and the feature is a multiway one of those.
    bin_counts: Mapping[str, int] = field(default_factory=dict)
    fixed_bins: Mapping[str, FixedBins] = field(default_factory=dict)
    # What to do to each batch of rows before it is counted, worked out from an earlier pass.
    adjustments: tuple[Callable[[pl.DataFrame], pl.DataFrame], ...] = ()
    # False where the groups are those of an expression, to each of which the limit applies alone.
    limits_classes: bool = True
    rereads_labels: bool = False

    @property
    def criterion(self) -> Criterion:
        return self.options.criterion

    @cached_property
    def addends(self) -> dict[str, pl.Expr]:
        """What each of the rows adds to its cell. Unless `rows` is among them, it adds 1 there."""
        weight = pl.col("weight") if self.weights else None
        addends = self.criterion.addends(pl.col("target"), weight)
        if not self.counts:
            return addends
        count = pl.col("count")
        return {"rows": count.cast(pl.Int64)} | {k: v * count for k, v in addends.items()}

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
        if self.counts:
            columns["count"] = self.counts.expr.cast(pl.Float64)
            target = pl.when(columns["count"] > 0).then(target)
        keys = [without_nan(key.expr, key.dtype).alias(str(i)) for i, key in enumerate(self.by)]
        if keys:
            columns["group"] = pl.struct(keys) if len(keys) > 1 else keys[0]
        return columns | {"target": target}

    @property
    def may_reread(self) -> bool:
        """Whether the job may take more than one pass."""
        return bool(self.features.ordered) or self.rereads_labels or not self.criterion.has_classes

    def bin_count(self, feature: Feature) -> int:
        """How many equal-frequency bins the feature is cut into; 0 for any other split."""
        if feature.split != "bins":
            return 0
        return self.bin_counts.get(feature.columns[0], self.options.bins)

    def derivations(self) -> list[pl.Expr]:
        """The expressions among the features, the target, `by`, the weights and the counts."""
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
        return [self.target, *self.by, *filter(None, [self.weights, self.counts])]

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
        if self.counts:
            found.append(checks.bad_counts(pl.col("count"), self.counts.name))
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
