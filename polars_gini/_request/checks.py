"""The dtypes and values that have no answer, and the errors that say so."""

from __future__ import annotations

from typing import NamedTuple

import polars as pl

MAX_CLASSES = 100_000
MAX_COUNT = 1e12


class ValueCheck(NamedTuple):
    """Plans and batches raise in different ways, so a check is a test beside its message."""

    is_bad: pl.Expr
    message: str


def check_groupable(name: str, dtype: pl.DataType) -> None:
    if type(dtype) is pl.Object:
        raise TypeError(
            f"column {name!r} has dtype Object, or another type that Polars cannot hold or group; "
            "convert it to String or a number, or leave it out"
        )


def check_numeric(name: str, dtype: pl.DataType, role: str) -> None:
    if not (dtype.is_numeric() or dtype in (pl.Boolean, pl.Null)):
        raise TypeError(f"{role} must be numbers, but {name!r} is {dtype}; cast it to a number")


def check_numeric_target(name: str, dtype: pl.DataType) -> None:
    check_numeric(name, dtype, "a target for the variance criterion")


def check_scored(score: str, dtype: pl.DataType, target: str, target_dtype: pl.DataType) -> None:
    if not (dtype.is_temporal() or isinstance(dtype, pl.Enum)):
        check_numeric(score, dtype, "a score")
    if not (target_dtype.is_numeric() or target_dtype in (pl.Boolean, pl.Null)):
        raise TypeError(
            f"the target of a Gini score must be Boolean or 0 and 1, but {target!r} is "
            f"{target_dtype}; name the event, as in pl.col({target!r}) == 'yes'"
        )


def may_be_fractional(dtype: pl.DataType) -> bool:
    return dtype.is_float() or dtype.is_decimal()


def bad_weights(weights: pl.Expr, name: str) -> ValueCheck:
    return ValueCheck(
        weights.is_between(0, 1e290).fill_null(False).not_(),
        f"the weights {name!r} hold a negative, missing or infinite value (or one past 1e290); "
        "fill or filter those rows (a weight of 0 leaves a row out)",
    )


def bad_counts(counts: pl.Expr, name: str) -> ValueCheck:
    return ValueCheck(
        (counts.is_between(0, MAX_COUNT) & (counts == counts.floor())).fill_null(False).not_(),
        f"the counts {name!r} hold a negative, missing or fractional value, or one past 10**12; "
        "fill or filter those rows, or pass them as `weights` if they are not numbers of rows",
    )


def fractional_target(target: pl.Expr, name: str) -> ValueCheck:
    return ValueCheck(
        target != target.floor(),
        f"the target {name!r} has fractional values; cast it to String if they are classes, "
        "or use the variance criterion",
    )


def infinite_target(target: pl.Expr, name: str) -> ValueCheck:
    return ValueCheck(
        target.abs() > 1e150,
        f"the target {name!r} holds an infinite value, or one past 1e150, which has no variance; "
        "filter those rows",
    )


def too_many_classes(name: str) -> str:
    return (
        f"the target {name!r} has more than {MAX_CLASSES:,} classes; "
        "merge rare classes, or use the variance criterion if it is a quantity"
    )


def check_not_amounts(name: str, dtype: pl.DataType, class_count: int, lone_classes: int) -> None:
    """Refuse whole numbers that look like prices or counts, given how many occur only once."""
    if dtype.is_numeric() and class_count > 100 and lone_classes > class_count / 10:
        raise ValueError(
            f"the target {name!r} looks like amounts, not classes: {lone_classes:,} of its "
            f'{class_count:,} values occur once; pass criterion="variance", '
            "or cast it to String if they are classes"
        )
