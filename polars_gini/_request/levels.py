"""Levels: a column's values in the form in which cells hold them."""

from __future__ import annotations

import polars as pl
from polars.datatypes import DataTypeClass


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


def level_dtype(dtype: pl.DataType) -> pl.DataType:
    """The dtype of a column's levels.

    It is lossless, keeps the order, and means the same in every process. Most dtypes share one of
    three, so that the cells of thousands of columns fit in a few frames.
    """
    if isinstance(dtype, pl.BaseExtension):
        return level_dtype(_instance(dtype.ext_storage()))
    if dtype.is_float():
        return pl.Float64()
    if isinstance(dtype, pl.Null):
        return pl.String()
    if isinstance(dtype, pl.Decimal | pl.Int128):
        return pl.Int128()
    if isinstance(dtype, pl.UInt64 | pl.UInt128):
        return dtype
    if dtype.is_integer() or dtype.is_temporal() or isinstance(dtype, pl.Enum | pl.Boolean):
        return pl.Int64()
    return _without_categoricals(dtype)


def to_level(column: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    stored = level_dtype(dtype)
    column = without_nan(column, dtype)
    if stored.is_float():
        return pl.when(column == 0).then(0.0).otherwise(column.cast(stored))  # -0.0 is 0.0.
    return (column.to_physical() if stored.is_integer() else column).cast(stored)


def levels_of(values: pl.Series) -> pl.Series:
    """`to_level`, for a Series."""
    dtype = values.dtype
    if isinstance(dtype, pl.String | pl.Int64):
        return values
    if dtype.is_integer() or isinstance(dtype, pl.Boolean | pl.Enum):  # These need no plan.
        codes = values.to_physical() if isinstance(dtype, pl.Enum) else values
        return codes.cast(level_dtype(dtype))
    return values.to_frame("level").select(to_level(pl.col("level"), dtype)).to_series()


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


def values_of(levels: pl.Series, dtype: pl.DataType) -> pl.Series:
    """`from_level`, for a Series."""
    if isinstance(dtype, pl.BaseExtension | pl.Enum | pl.Decimal):
        return levels.to_frame("level").select(from_level(pl.col("level"), dtype)).to_series()
    return levels.cast(dtype)


def as_text(values: pl.Series) -> pl.Series:
    """Values of any dtype as people would write them."""
    values = values.alias("")  # Polars' own methods read a name like `^a.*$` as a pattern.
    if values.dtype in (pl.Time, pl.Duration):
        return values.dt.to_string("%T%.f" if values.dtype == pl.Time else "polars")
    if values.dtype.is_nested() or values.dtype == pl.Binary:
        return pl.Series([None if v is None else str(v) for v in values.to_list()], dtype=pl.String)
    return values.cast(pl.String)


def _without_categoricals(dtype: pl.DataType) -> pl.DataType:
    """Each process numbers a Categorical's values in its own way, so levels hold the strings."""
    if isinstance(dtype, pl.Categorical):
        return pl.String()
    if isinstance(dtype, pl.List):
        return pl.List(_without_categoricals(_instance(dtype.inner)))
    if isinstance(dtype, pl.Array):
        return pl.Array(_without_categoricals(_instance(dtype.inner)), dtype.size)
    if isinstance(dtype, pl.Struct):
        return pl.Struct({name: _without_categoricals(_instance(field)) for name, field in dtype})
    return dtype


def _instance(dtype: pl.DataType | DataTypeClass) -> pl.DataType:
    return dtype if isinstance(dtype, pl.DataType) else dtype()
