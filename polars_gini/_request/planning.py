"""Check a request against a table's schema, and make a job of it."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

import polars as pl

from polars_gini._request import checks
from polars_gini._request.bins import Bins, checked_bins, edges_suit, fixed_bins
from polars_gini._request.columns import (
    Column,
    ColumnResolver,
    Columns,
    Schema,
    Selected,
    unknown_column,
)
from polars_gini._request.criterion import Criterion
from polars_gini._request.features import Feature, Features
from polars_gini._request.job import Job
from polars_gini._request.options import ORDERED_SPLITS, Options, Split, check_split

Splits = Split | Mapping[str, Split]


def plan_job(
    schema: Schema,
    target: Column,
    *,
    features: Columns | None,
    by: Columns | None,
    weights: Column | None,
    split: Splits,
    options: Options,
    counts: Column | None = None,
    bins: Bins = 10,
    result_columns: Collection[str] = (),
) -> Job:
    """Check a request. No `by` column may be named like one of the `result_columns`."""
    resolver = ColumnResolver(schema)
    outcome = resolver.one(target, "target")
    weight = None if weights is None else resolver.one(weights, "weights")
    count = None if counts is None else resolver.one(counts, "counts")
    if count:
        checks.check_numeric(count.name, count.dtype, "counts")
    keys = [] if by is None else resolver.many(by, "by")
    check_roles(outcome, weight, options.criterion)
    check_result_names(keys, result_columns)

    # What the target is made from would predict it. A key or a weight takes only its own column.
    taken = set(resolver.inputs_of(outcome))
    for role in [*keys, *filter(None, [weight, count])]:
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
            "`by`, `weights` and `counts`, and `features` must select at least one"
        )

    inputs = {f"x{number}": source for number, source in enumerate(sources)}
    splits = _splits_for(dtypes, split)
    columns = [(column,) for column in inputs]
    planned = Features(map(Feature, range(len(inputs)), dtypes, dtypes.values(), splits, columns))
    return _with_bins(Job(planned, inputs, outcome, keys, weight, options, count), bins, split)


def _with_bins(job: Job, bins: Bins, split: Splits) -> Job:
    """Edges, or a column's name in a mapping, ask for bins wherever `split` is left to "auto"."""
    by_name = (
        {feature.name: feature for feature in job.features} if not isinstance(bins, int) else {}
    )
    if isinstance(bins, Mapping):
        if unknown := bins.keys() - by_name.keys():
            raise pl.exceptions.ColumnNotFoundError(unknown_column(min(unknown), "bins", by_name))
        wanted = {name: checked_bins(own) for name, own in bins.items()}
    elif isinstance(shared := checked_bins(bins), int):
        return replace(job, options=replace(job.options, bins=shared))
    else:
        suited = [name for name, feature in by_name.items() if edges_suit(shared, feature.dtype)]
        wanted = dict.fromkeys(suited or by_name, shared)

    bin_counts, fixed = {}, {}
    for name, own in wanted.items():
        feature = by_name[name]
        if (split.get(name, "auto") if isinstance(split, Mapping) else split) not in (
            "auto",
            "bins",
        ):
            continue
        if isinstance(own, int):
            by_name[name] = feature._replace(split=split_for(name, feature.dtype, "bins"))
            bin_counts[feature.columns[0]] = own
        elif edges_suit(own, feature.dtype):
            given = fixed[feature.columns[0]] = fixed_bins(own, feature.dtype)
            by_name[name] = feature._replace(dtype=given.as_labels(name), split="multiway")
        else:
            raise TypeError(f"the edge {own[0]!r} does not suit {name!r}, which is {feature.dtype}")
    return replace(
        job, features=Features(by_name.values()), bin_counts=bin_counts, fixed_bins=fixed
    )


def check_result_names(by: Iterable[Selected], result_columns: Collection[str]) -> None:
    if clashes := {key.name for key in by}.intersection(result_columns):
        name = min(clashes)
        raise ValueError(
            f"the `by` column {name!r} is named like a column of the result; "
            f"rename it, as in by=pl.col({name!r}).alias('segment')"
        )


def check_roles(target: Selected, weights: Selected | None, criterion: Criterion) -> None:
    if not criterion.has_classes:
        checks.check_numeric_target(target.name, target.dtype)
    if weights:
        checks.check_numeric(weights.name, weights.dtype, "weights")


def check_label_splits(split: Splits, purpose: str) -> None:
    """Refuse the two-way splits, where columns are joined as labels."""
    for kind in {split} if isinstance(split, str) else set(split.values()):
        if kind in ("threshold", "subset"):
            raise ValueError(
                f"`split` for {purpose} must be 'auto', 'multiway' or 'bins', not {kind!r}"
            )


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
        if unknown := split.keys() - dtypes.keys():
            raise pl.exceptions.ColumnNotFoundError(unknown_column(min(unknown), "split", dtypes))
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
