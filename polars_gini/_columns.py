"""What a column's dtype and values mean: how it splits, what is missing, what is refused."""

from __future__ import annotations

from typing import Any, TypeVar

import polars as pl
import polars.selectors as cs

from polars_gini._options import Split, check_split

Column = str | pl.Expr
Values = TypeVar("Values", pl.Expr, pl.Series)

MAX_CLASSES = 100_000
ORDERED_SPLITS = ("threshold", "bins")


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


def split_for(name: str, dtype: pl.DataType, split: Split) -> Split:
    """The split that a column gets, with "auto" settled by its dtype."""
    check_split(split)
    check_groupable(name, dtype)
    if split == "auto":
        return "threshold" if dtype.is_numeric() or dtype.is_temporal() else "multiway"
    if split in ORDERED_SPLITS and not is_ordered(dtype):
        raise TypeError(
            f"split={split!r} needs ordered values, but {name!r} is {dtype}; cast it to a number "
            "or an Enum, or give it split='multiway' or 'subset'"
        )
    return split


def is_ordered(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or dtype.is_temporal() or dtype in (pl.Enum, pl.Boolean)


def check_groupable(name: str, dtype: pl.DataType) -> None:
    if dtype == pl.Object:
        raise TypeError(
            f"column {name!r} has dtype Object, which cannot be grouped; "
            "convert it to String or leave it out"
        )


def check_numeric(name: str, dtype: pl.DataType, role: str) -> None:
    if not (dtype.is_numeric() or dtype in (pl.Boolean, pl.Null)):
        raise TypeError(f"{role} must be numbers, but {name!r} is {dtype}; cast it to a number")


def check_numeric_target(name: str, dtype: pl.DataType) -> None:
    check_numeric(name, dtype, "a target for the variance criterion")


def without_nan(column: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """Write every missing value as null, in the fields of a struct too."""
    if isinstance(dtype, pl.BaseExtension):
        return without_nan(column.ext.storage(), _instance(dtype.ext_storage()))
    if dtype.is_float():
        return column.fill_nan(None)
    if isinstance(dtype, pl.Struct):
        fields = [(column.struct[index], field) for index, field in enumerate(dtype.fields)]
        cleaned = [without_nan(values, _instance(field.dtype)) for values, field in fields]
        if any(new is not old for new, (old, _) in zip(cleaned, fields, strict=True)):
            return column.struct.with_fields(cleaned)
    return column


def _instance(dtype: Any) -> pl.DataType:
    return dtype if isinstance(dtype, pl.DataType) else dtype()


def level_dtype(dtype: pl.DataType) -> pl.DataType:
    """The dtype in which cells hold a column's values.

    It is lossless, keeps the order, and means the same in every process. Most dtypes share one of
    three, so that the cells of thousands of columns fit in a few frames.
    """
    if isinstance(dtype, pl.BaseExtension):
        return level_dtype(_instance(dtype.ext_storage()))
    if dtype.is_float():
        return pl.Float64()
    if dtype in (pl.Categorical, pl.Null):
        return pl.String()
    if dtype in (pl.Decimal, pl.Int128):
        return pl.Int128()
    if dtype in (pl.UInt64, pl.UInt128):
        return dtype
    if dtype.is_integer() or dtype.is_temporal() or dtype in (pl.Enum, pl.Boolean):
        return pl.Int64()
    return dtype


def to_level(column: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    stored = level_dtype(dtype)
    column = without_nan(column, dtype)
    if stored.is_float():
        return pl.when(column == 0).then(0.0).otherwise(column.cast(stored))  # -0.0 is 0.0
    return (column.to_physical() if stored.is_integer() else column).cast(stored)


def from_level(level: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """Undo `to_level`."""
    if isinstance(dtype, pl.BaseExtension):
        return from_level(level, _instance(dtype.ext_storage()))
    if isinstance(dtype, pl.Enum):
        return pl.lit(dtype.categories).gather(level).cast(dtype)
    if isinstance(dtype, pl.Decimal):
        digits = level.abs().cast(pl.String).str.zfill(dtype.scale + 1)
        whole = digits.str.head(digits.str.len_bytes() - dtype.scale)
        sign = pl.when(level < 0).then(pl.lit("-")).otherwise(pl.lit(""))
        return (sign + whole + "." + digits.str.tail(dtype.scale)).cast(dtype)
    return level.cast(dtype)


def as_text(values: pl.Series) -> pl.Series:
    """Values of any dtype as people would write them."""
    values = values.alias("")  # Polars' own methods read a name like `^a.*$` as a pattern
    if values.dtype in (pl.Time, pl.Duration):
        return values.dt.to_string("%T%.f" if values.dtype == pl.Time else "polars")
    if values.dtype.is_nested() or values.dtype == pl.Binary:
        return pl.Series([None if v is None else str(v) for v in values.to_list()], dtype=pl.String)
    return values.cast(pl.String)


# Each fault below is a test and its message. Plans raise it one way, batches another.


def bad_weights(weights: Values, name: str) -> tuple[Values, str]:
    is_bad = weights.is_between(0, 1e290).fill_null(False).not_()
    return is_bad, (
        f"the weights {name!r} hold a negative, missing or infinite value (or one past 1e290); "
        "fill or filter those rows (a weight of 0 leaves a row out)"
    )


def may_be_continuous(dtype: pl.DataType) -> bool:
    return dtype.is_float() or dtype.is_decimal()


def continuous_target(target: Values, name: str) -> tuple[Values, str]:
    return target != target.floor(), (
        f"the target {name!r} has fractional values; cast it to String if they are classes, "
        "or use the variance criterion"
    )


def infinite_target(target: Values, name: str) -> tuple[Values, str]:
    return target.abs() > 1e150, (
        f"the target {name!r} holds an infinite value, or one past 1e150, which has no variance; "
        "filter those rows"
    )


def too_many_classes(name: str) -> str:
    return (
        f"the target {name!r} has more than {MAX_CLASSES:,} classes; "
        "merge rare classes, or use the variance criterion if it is a quantity"
    )
