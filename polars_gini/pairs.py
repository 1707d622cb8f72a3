"""Find columns that matter only together."""

from __future__ import annotations

from dataclasses import replace
from itertools import combinations
from typing import TypedDict, Unpack, overload

import polars as pl

from polars_gini import _binning, _tables
from polars_gini._cells import Cells
from polars_gini._columns import ORDERED_SPLITS, Column
from polars_gini._counting.sources import Frame, Source, as_source, opened
from polars_gini._job import Columns, Feature, Job, Splits, plan_job
from polars_gini._measure import measure, score
from polars_gini._options import Backend, CriterionName, Options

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
    joint = [
        Feature(number, "", pl.Null(), "multiway", left.columns + right.columns)
        for number, (left, right) in enumerate(combinations(singles, 2), start=len(singles))
    ]
    numbers = [feature for feature in job.features if feature.split in ORDERED_SPLITS]
    with opened(source, job, rereads=bool(numbers) or job.may_reread) as (source, view):
        expected: Cells = []
        if numbers:
            view, expected = _binning.binned(source, view, job, numbers)
        counted = replace(job, features=(*singles, *joint))
        units = _tables.with_chance(score(measure(source, view, counted).summaries, job), job)

    if expected:
        _binning.check_same_rows(score(expected, job).units, units, numbers)
    return _table(units, job)


def _table(units: pl.DataFrame, job: Job) -> pl.DataFrame:
    """The pairs, whose numbers follow those of the single features, beside their two members."""
    units = units.with_columns(adjusted_gain=_tables.adjusted(pl.col("gain"), pl.col("chance")))
    count, names = len(job.features), pl.lit(pl.Series([f.name for f in job.features]))
    members = pl.DataFrame(
        list(combinations(range(count), 2)), dict.fromkeys("ab", pl.UInt32), orient="row"
    )
    table = units.join(members.with_row_index("feature", offset=count), on="feature")
    synergy = pl.col("adjusted_gain")
    for side in "ab":
        alone = units.select("group", **{side: "feature", f"{side}_alone": "adjusted_gain"})
        table = table.join(alone, on=["group", side], nulls_equal=True)
        synergy -= pl.col(f"{side}_alone")
    table = _tables.ranked(table.with_columns(synergy=synergy), "synergy", job)
    table = table.with_columns(feature=names.gather("a"), other=names.gather("b"))
    return _tables.finish(table, job, SCHEMA)
