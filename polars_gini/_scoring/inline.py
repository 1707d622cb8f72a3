"""Multiway scores as plain Polars expressions, with no Python at run time."""

from __future__ import annotations

from typing import Literal

import polars as pl

from polars_gini._request import checks
from polars_gini._request.columns import Selected
from polars_gini._request.criterion import Criterion
from polars_gini._request.levels import without_nan
from polars_gini._request.options import Options

Score = Literal["gain", "remainder"]

_FIELD = pl.element().struct.field
_SIDES: tuple[Literal["left", "right"], ...] = ("left", "right")


def impurity(column: Selected, weights: Selected | None, criterion: Criterion) -> pl.Expr:
    values = without_nan(column.expr, column.dtype)
    if weights is None:
        assert criterion.impurity_of_values is not None
        return pl.when(values.count() > 0).then(criterion.impurity_of_values(values))

    weight, label = _FIELD("weight"), _FIELD("class")
    purity = _total_purity(criterion, weight, weight, [], [label])
    value = pl.when(_varies(label)).then(criterion.total_impurity(purity, None) / weight.sum())
    rows = pl.struct(values.alias("class"), weight=checked_weights(weights)).implode()
    usable = rows.list.filter(label.is_not_null() & (weight > 0))
    return _aggregate(usable, value.otherwise(0.0))


def multiway(
    feature: Selected, target: Selected, weights: Selected | None, options: Options, result: Score
) -> pl.Expr:
    """The `result` of a multiway split: its "gain" or its "remainder"."""
    level, label = without_nan(feature.expr, feature.dtype), without_nan(target.expr, target.dtype)
    if weights is None and options.criterion.has_classes:
        key, level, label = _cell_key(level, feature.dtype, label, target.dtype)
        score = _score(level, label, _FIELD("count"), target, options, result, are_cells=True)
        cells = pl.struct(pl.field("key"), pl.field("count")).implode()
        # The streaming engine runs `value_counts` in bounded memory unless it lies directly under
        # `implode`, and inside `agg` it cannot plan `first` over fields; hence this shape. The
        # casts restore dtypes that are lost when there are no groups at all.
        counts = key.alias("key").value_counts(parallel=True)
        counts = counts.cast(pl.struct_with_fields({"key": pl.dtype_of(key), "count": pl.Float64}))
        scored = counts.struct.with_fields(
            score=_aggregate(cells.list.filter(label.is_not_null()), score)
        )
        first = scored.get(0, null_on_oob=True).cast(pl.Struct({"score": pl.Float64}), strict=False)
        return first.struct.field("score")

    weight = checked_weights(weights) if weights else pl.lit(1.0)
    if not options.criterion.has_classes:
        label = pl.when(weight > 0).then(label.cast(pl.Float64))
        # Values near 1e9 would lose their differences in the squares.
        centre = label.median()
        if weights:  # Most of the weight may lie far from most of the rows.
            centre = (label * (weight / (weight * label.is_not_null()).sum())).sum()
        label = label - centre + refuse(*checks.infinite_target(label, target.name))
    rows = pl.struct(level.alias("level"), label.alias("class"), weight=weight).implode()
    level, label, weight = _FIELD("level"), _FIELD("class"), _FIELD("weight")
    score = _score(level, label, weight, target, options, result, are_cells=False)
    return _aggregate(rows.list.filter(label.is_not_null() & (weight > 0)), score)


def inequality(column: Selected, weights: Selected | None) -> pl.Expr:
    """The Gini coefficient: each gap between neighbours parts the weight below from that above."""
    message = f"{column.name!r} holds a negative or infinite value, which has no Gini coefficient"
    value, weight = _FIELD("value"), _FIELD("weight")
    share = weight / weight.sum()
    gaps = value.diff() * share.cum_sum().shift() * share.cum_sum(reverse=True)
    mean = (share * value).sum()
    score = pl.when(mean > 0).then(gaps.sum() / mean).otherwise(0.0)
    score += refuse((value < 0) | value.is_infinite(), message)
    rows = pl.struct(value=column.expr, weight=checked_weights(weights) if weights else pl.lit(1.0))
    usable = rows.implode().list.filter(value.is_not_null() & (weight > 0))
    return _aggregate(usable.list.sort(), score)


def separation(score: Selected, target: Selected, weights: Selected | None) -> pl.Expr:
    """2·AUC - 1: for a random event, the share of non-events below it less the share above it."""
    outcome = without_nan(target.expr, target.dtype)
    if target.dtype != pl.Boolean:
        outcome = outcome.cast(pl.Float64)
        message = f"the target {target.name!r} of a Gini score holds a value besides 0 and 1"
        outcome = outcome > refuse((outcome != 0) & (outcome != 1), message)
    values = without_nan(score.expr, score.dtype).to_physical()
    values = values.cast(pl.UInt8) if score.dtype in (pl.Boolean, pl.Null) else values
    columns = [values.alias("value"), outcome.alias("event")]

    value, is_event, weight = _FIELD("value"), _FIELD("event"), _FIELD("weight")
    events, others = (value.filter(side) for side in (is_event, ~is_event))
    if weights:
        columns.append(checked_weights(weights).alias("weight"))
    usable = pl.struct(columns).implode().list.filter(value.is_not_null() & is_event.is_not_null())
    if weights is None:
        # Sorting is a step of its own, since each use of an expression would run it again.
        in_order = pl.concat([others.sort(), events.sort()])
        usable = usable.list.eval(pl.struct(value=in_order, event=is_event.sort()))
        below, up_to = (others.search_sorted(events, side) for side in _SIDES)
        pairs = events.len().cast(pl.Float64) * others.len()
        excess = below.cast(pl.Float64).sum() + up_to.cast(pl.Float64).sum() - pairs
        gini = excess / pairs
    else:
        usable = usable.list.filter(weight > 0).list.eval(pl.element().sort_by(value))
        of_events, of_others = (w / w.sum() for w in map(weight.filter, (is_event, ~is_event)))
        reached = pl.concat([pl.lit(0.0), of_others.cum_sum()])
        below, up_to = (reached.gather(others.search_sorted(events, side)) for side in _SIDES)
        gini = (of_events * (below + up_to - 1)).sum().clip(-1, 1)
    return _aggregate(usable, pl.when(is_event.any() & ~is_event.all()).then(gini))


def checked_weights(weights: Selected) -> pl.Expr:
    checks.check_numeric(weights.name, weights.dtype, "weights")
    weight = weights.expr.cast(pl.Float64)
    return weight + refuse(*checks.bad_weights(weight, weights.name))


def refuse(is_bad: pl.Expr, message: str) -> pl.Expr:
    """Zero, or an error that quotes the message: a plan can raise only by failing a cast."""
    return pl.when(is_bad.any()).then(pl.lit(message)).otherwise(pl.lit("0")).cast(pl.Float64)


def _aggregate(entries: pl.Expr, score: pl.Expr) -> pl.Expr:
    """The score of an imploded list, or null if that is empty."""
    return as_scalar(entries.list.agg(pl.when(pl.len() > 0).then(score)))


def as_scalar(of_list: pl.Expr) -> pl.Expr:
    """Beside longer columns, the streaming engine would copy a list to every row and work on each
    copy. Ending in an aggregation makes it do the work first."""
    return of_list.first()


def _cell_key(
    level: pl.Expr, level_dtype: pl.DataType, label: pl.Expr, label_dtype: pl.DataType
) -> tuple[pl.Expr, pl.Expr, pl.Expr]:
    """One key for a cell, and how to get its level and class back."""
    key, first, second = _FIELD("key"), _as_code(level, level_dtype), _as_code(label, label_dtype)
    if first is None or second is None:
        struct = pl.struct(level.alias("level"), label.alias("class"))
        return struct, key.struct.field("level"), key.struct.field("class")
    # Polars counts one integer several times faster than a struct.
    (level, levels), (label, labels) = first, second
    width = pl.UInt32 if (levels + 1) * (labels + 1) < 2**32 else pl.UInt64
    packed = level.cast(width).fill_null(levels) * (labels + 1) + label.cast(width).fill_null(
        labels
    )
    level, label = key // (labels + 1), key % (labels + 1)
    return packed, pl.when(level < levels).then(level), pl.when(label < labels).then(label)


def _as_code(column: pl.Expr, dtype: pl.DataType) -> tuple[pl.Expr, int] | None:
    """The column as integers from 0, and a bound on them, if its dtype gives one."""
    if dtype == pl.Boolean:
        return column, 2
    if isinstance(dtype, pl.Enum):
        return column.to_physical(), len(dtype.categories)
    if dtype == pl.Categorical:
        return column.to_physical(), 2**32 - 2
    for bits, signed, unsigned in (8, pl.Int8, pl.UInt8), (16, pl.Int16, pl.UInt16):
        if dtype in (signed, unsigned):
            return column.cast(unsigned, wrap_numerical=True), 2**bits
    return None


def _score(
    level: pl.Expr,
    label: pl.Expr,
    weight: pl.Expr,
    target: Selected,
    options: Options,
    result: Score,
    *,
    are_cells: bool,
) -> pl.Expr:
    """An aggregation over the usable rows of one group, or over its cells."""
    criterion, total = options.criterion, weight.sum()
    amount, classes = (weight, [label]) if criterion.has_classes else (weight * label, [])
    is_used = level.is_not_null() if options.nulls == "drop" else None
    before = _total_purity(
        criterion, amount, weight, [] if is_used is None else [is_used], classes, is_used
    )
    after = _total_purity(
        criterion, amount, weight, [level], None if are_cells else classes, is_used
    )
    varies = [_varies(x if is_used is None else x.filter(is_used)) for x in (level, label)]
    score = pl.when(*varies).then(((after - before) / total).clip(0)).otherwise(0.0)
    if result == "remainder":
        whole = _total_purity(criterion, amount, weight, [], classes)
        squares = None if criterion.has_classes else (amount * label).sum()
        parent = criterion.total_impurity(whole, squares) / total
        score = pl.when(_varies(label)).then((parent - score).clip(0)).otherwise(0.0)

    if options.criterion.has_classes and checks.may_be_fractional(target.dtype):
        score += refuse(*checks.fractional_target(label, target.name))
    code = _as_code(target.expr, target.dtype)
    if options.criterion.has_classes and (code is None or code[1] > checks.MAX_CLASSES):
        score += refuse(label.n_unique() > checks.MAX_CLASSES, checks.too_many_classes(target.name))
    return score


def _varies(values: pl.Expr) -> pl.Expr:
    return values.n_unique() > 1


def _total_purity(
    criterion: Criterion,
    amount: pl.Expr,
    weight: pl.Expr,
    branch: list[pl.Expr],
    classes: list[pl.Expr] | None,
    is_used: pl.Expr | None = None,
) -> pl.Expr:
    """The purity of all branches. `classes` is None if each entry is a whole cell already."""

    def within(values: pl.Expr, keys: list[pl.Expr]) -> pl.Expr:
        named = [key.alias(str(index)) for index, key in enumerate(keys)]
        return values.sum().over(named) if keys else values.sum()

    def purity(of_class: pl.Expr) -> pl.Expr:
        size = within(weight, branch)
        return criterion.purity(of_class, size - of_class if criterion.has_classes else size)

    if classes is None:
        parts = purity(amount)
    else:
        # Each row brings its share of its cell's purity.
        cell = branch + classes
        parts = purity(within(amount, cell)) * (weight / within(weight, cell))
    return (parts if is_used is None else parts.filter(is_used)).sum()
