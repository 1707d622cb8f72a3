"""Find columns that matter only together."""

from __future__ import annotations

from dataclasses import replace
from itertools import combinations
from typing import TypedDict, Unpack, overload

import polars as pl

from polars_gini import _tables
from polars_gini._cells import Cells
from polars_gini._columns import ORDERED_SPLITS, Column, to_level
from polars_gini._counting.sources import Frame, Source, View, as_source, opened
from polars_gini._counting.tally import source_changed
from polars_gini._job import Columns, Feature, Job, Splits, plan_job
from polars_gini._measure import measure, score
from polars_gini._options import Backend, CriterionName, Options
from polars_gini._scoring import rules

MAX_PAIRS = 200_000  # 632 columns

SCHEMA: _tables.Schema = {
    "feature": pl.String(),
    "other": pl.String(),
    "gain": pl.Float64(),
    "adjusted_gain": pl.Float64(),
    "synergy": pl.Float64(),
}


class PairOptions(TypedDict, total=False):
    """The keyword arguments of `rank_pairs`."""

    features: Columns | None
    by: Columns | None
    weights: Column | None
    split: Splits
    criterion: CriterionName
    bins: int
    backend: Backend


@overload
def rank_pairs(  # type: ignore[overload-overlap]
    frame: pl.LazyFrame, target: Column, **options: Unpack[PairOptions]
) -> pl.LazyFrame: ...
@overload
def rank_pairs(frame: object, target: Column, **options: Unpack[PairOptions]) -> pl.DataFrame: ...
def rank_pairs(
    frame: Frame,
    target: Column,
    *,
    features: Columns | None = None,
    by: Columns | None = None,
    weights: Column | None = None,
    split: Splits = "auto",
    criterion: CriterionName = "gini",
    bins: int = 10,
    backend: Backend = "auto",
) -> pl.DataFrame | pl.LazyFrame:
    """Rank pairs of columns by what they say about `target` together and not apart.

    Numbers and temporal columns are cut into `bins` equal-frequency bins, unless `split` makes
    them "multiway", and missing values are a level. The other options are those of `rank_features`.

    The columns are `feature` and `other`, in the order of the table, their joint `gain` and
    `adjusted_gain`, and `synergy`, which sorts the result: the pair's adjusted gain less that of
    each column alone.

    Examples
    --------
    >>> df = pl.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "y": [0, 1, 1, 0]})
    >>> rank_pairs(pl.concat([df] * 25), "y").select("feature", "other", "gain").rows()
    [('a', 'b', 0.5)]
    """
    source = as_source(frame)
    schema = source.collect_schema()
    options = Options(criterion, "branch", backend, bins)
    job = plan_job(
        schema,
        target,
        features=features,
        by=by,
        weights=weights,
        split=split,
        options=options,
        reserved=SCHEMA,
    )
    _check_pairs(job, split)
    position = {name: index for index, name in enumerate(schema)}
    in_order = sorted(job.features, key=lambda f: position.get(f.name, len(position)))
    job = replace(job, features=tuple(f._replace(number=i) for i, f in enumerate(in_order)))
    return _tables.like(frame, lambda: _rank(source, job), job, SCHEMA)


def _check_pairs(job: Job, split: Splits) -> None:
    for kind in {split} if isinstance(split, str) else set(split.values()):
        if kind in ("threshold", "subset"):
            raise ValueError(
                f"`split` for pairs must be 'auto', 'multiway' or 'bins', not {kind!r}"
            )
    count = len(job.features) * (len(job.features) - 1) // 2
    if count == 0:
        raise ValueError("pairs need at least two features, and `features` selects one")
    if count > MAX_PAIRS:
        raise ValueError(
            f"{len(job.features):,} features make {count:,} pairs, past the limit of "
            f"{MAX_PAIRS:,}; choose fewer with `features`"
        )


def _rank(source: Source, job: Job) -> pl.DataFrame:
    singles = [
        f._replace(split="multiway", dtype=pl.UInt16() if f.split in ORDERED_SPLITS else f.dtype)
        for f in job.features
    ]
    pairs = list(combinations(singles, 2))
    joint = [
        Feature(number, "", pl.Null(), "multiway", left.columns + right.columns)
        for number, (left, right) in enumerate(pairs, start=len(singles))
    ]
    numbers = [feature for feature in job.features if feature.split in ORDERED_SPLITS]
    with opened(source, job, rereads=bool(numbers) or job.may_reread) as (source, view):
        expected: Cells = []
        if numbers:
            view, expected = _binned(source, view, job, numbers)
        counted = replace(job, features=(*singles, *joint))
        units = _tables.with_chance(score(measure(source, view, counted).summaries, job), job)

    if expected:
        _check_same_rows(score(expected, job).units, units, numbers)
    units = units.with_columns(adjusted_gain=_tables.adjusted(pl.col("gain"), pl.col("chance")))
    members = pl.DataFrame(
        [
            (pair.number, a.number, b.number, a.name, b.name)
            for pair, (a, b) in zip(joint, pairs, strict=True)
        ],
        schema={
            "feature": pl.UInt32,
            "a": pl.UInt32,
            "b": pl.UInt32,
            "name": pl.String,
            "other": pl.String,
        },
        orient="row",
    )
    table = units.join(members, on="feature")
    for side in "ab":
        alone = units.select(
            "group", pl.col("feature").alias(side), pl.col("adjusted_gain").alias(f"{side}_alone")
        )
        table = table.join(alone, on=["group", side], nulls_equal=True)
    table = table.with_columns(
        synergy=pl.col("adjusted_gain") - pl.col("a_alone") - pl.col("b_alone")
    )
    return _tables.finish(
        _tables.ranked(table, "synergy", job).with_columns(feature="name"), job, SCHEMA
    )


def _binned(source: Source, view: View, job: Job, numbers: list[Feature]) -> tuple[View, Cells]:
    """A view in which each number is replaced by its bin within its group, and their summaries."""
    binned = tuple(f._replace(number=i, split="bins") for i, f in enumerate(numbers))
    summaries, branches, _ = measure(source, view, replace(job, features=binned))
    if not branches:
        return view, []
    groups = pl.concat([cells["group"] for cells in branches]).unique()
    edges = _edges(branches, groups)

    def with_bins(frame: pl.LazyFrame) -> pl.LazyFrame:
        rows = view(frame)
        own = pl.lit(0)
        if job.by:
            group = to_level(pl.col("group"), rows.collect_schema()["group"])
            own = group.replace_strict(groups, range(len(groups)), default=0)
        bins = {}
        for feature in binned:
            level = to_level(pl.col(feature.columns[0]), feature.dtype)
            uppers = [
                pl.lit(edge).get(0) if not job.by else pl.lit(edge).gather(pl.col("own"))
                for edge in edges.get(feature.number, [])
            ]
            passed = pl.sum_horizontal(
                pl.lit(0, pl.UInt16), *((level > upper).cast(pl.UInt16) for upper in uppers)
            )
            bins[feature.columns[0]] = pl.when(level.is_not_null()).then(passed)
        return rows.with_columns(own=own).with_columns(**bins).drop("own")

    return with_bins, summaries


def _check_same_rows(before: pl.DataFrame, after: pl.DataFrame, numbers: list[Feature]) -> None:
    """The pass that made the bins and the pass that counted them must agree on their gains."""
    after = after.filter(pl.col("feature").is_in([feature.number for feature in numbers]))
    is_same = before["rows"].equals(after["rows"])
    if not is_same or (abs(before["gain"] - after["gain"]) > 1e-9 * before["impurity"]).any():
        raise source_changed()


def _edges(branches: Cells, groups: pl.Series) -> dict[int, list[pl.Series]]:
    """For each feature, the highest value of its first bin in each of `groups`, its second..."""
    edges: dict[int, list[pl.Series]] = {}
    for cells in branches:
        lists = (
            rules.outline(cells)
            .filter(pl.col("next").is_not_null())
            .group_by("feature", "group")
            .agg("high")
        )
        for (number,), own in lists.partition_by("feature", as_dict=True).items():
            highs = groups.to_frame().join(
                own, "group", "left", nulls_equal=True, maintain_order="left"
            )["high"]
            longest = own.select(pl.col("high").list.len().max()).item()
            edges[number] = [highs.list.get(i, null_on_oob=True) for i in range(longest)]
    return edges
