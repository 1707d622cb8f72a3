"""Select features that say much about a target, and little that the others have said."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import TypedDict, Unpack, overload

import polars as pl

from polars_gini._counting import coarsening
from polars_gini._counting.batch import Batch
from polars_gini._counting.counts import Counts, merge_counts
from polars_gini._execution import binning, centring
from polars_gini._execution.local import Frame
from polars_gini._execution.measure import Measured, split_counts, with_backend_settled
from polars_gini._execution.passes import Executor
from polars_gini._request.bins import Bins
from polars_gini._request.columns import Column, Columns, Selected, unknown_column
from polars_gini._request.features import Feature, Features
from polars_gini._request.job import Job
from polars_gini._request.options import Backend, Options, check_whole
from polars_gini._request.planning import Splits, check_label_splits
from polars_gini._scoring.arrays import Array
from polars_gini._scoring.criteria import CriterionName, criterion_named
from polars_gini.tables import results, scores
from polars_gini.tables.inputs import planned

# A label with fewer rows than either is pooled with the other rare ones.
MIN_LABEL_ROWS, MIN_LABEL_SHARE = 20, 0.005
USUAL_STEPS = 5  # For the choice of a backend.

SCHEMA: results.Schema = {
    "rank": pl.Int64(),
    "feature": pl.String(),
    "selected": pl.Boolean(),
    "added_gain": pl.Float64(),
    "adjusted_gain": pl.Float64(),
    "redundant_with": pl.String(),
}


class SelectOptions(TypedDict, total=False):
    """The keyword arguments of `select_features`."""

    k: int | None
    keep: str | Iterable[str]
    features: Columns | None
    weights: Column | None
    counts: Column | None
    split: Splits
    criterion: CriterionName
    bins: Bins
    backend: Backend
    progress: bool


@overload
def select_features(  # type: ignore[overload-overlap]
    frame: pl.LazyFrame, target: Column, **options: Unpack[SelectOptions]
) -> pl.LazyFrame: ...
@overload
def select_features(
    frame: object, target: Column, **options: Unpack[SelectOptions]
) -> pl.DataFrame: ...
def select_features(
    frame: Frame,
    target: Column,
    *,
    k: int | None = None,
    keep: str | Iterable[str] = (),
    features: Columns | None = None,
    weights: Column | None = None,
    counts: Column | None = None,
    split: Splits = "auto",
    criterion: CriterionName = "gini",
    bins: Bins = 10,
    backend: Backend = "auto",
    progress: bool = False,
) -> pl.DataFrame | pl.LazyFrame:
    """Choose features one by one, each time the one that adds most to those chosen before it.

    A feature is scored by the least that it adds to any one chosen feature, less chance. Numbers
    are cut into bins, and missing values are a level. Labels with under 20 rows or 0.5% of the rows
    are pooled, unless they have a tenth of them. A feature that adds more than chance would goes
    before any that does not. The logger "polars_gini" warns if a possible leak is chosen.

    Parameters
    ----------
    frame
        A Polars or pandas frame, a pyarrow Table, RecordBatchReader or Dataset, anything with
        `__arrow_c_stream__`, or a path, a glob or a list of paths, which are read as `read_table`
        does. A LazyFrame is read, in batches, on `collect`.
    target
        The classes to predict, or numbers with `criterion="variance"`.
    k
        How many features to select, `keep` included. Without it, the selection stops when nothing
        adds more than chance would.
    keep
        Names of features to start from, in this order.
    features
        Names, expressions or selectors. The default is every column that has no other role.
    weights
        A column of finite weights of 0 or more.
    counts
        A column of whole numbers. Each row stands for that many rows.
    split
        "auto", "bins", or "multiway" to take numbers as labels. A mapping sets it column by column.
    criterion
        "gini", "entropy" or "variance".
    bins
        How many equal-frequency bins a number is cut into, a list of edges, or a mapping from
        names to either.
    backend
        "polars" never loads Numba, "numba" always does, and "auto" does once it pays.
    progress
        Whether to draw a progress bar on stderr.

    Returns
    -------
    DataFrame, or LazyFrame if `frame` is one
        One row per feature, the selected ones first and in order:

        - `rank`, `feature`, `selected`
        - `added_gain`: what it adds to the features chosen before it, less chance
        - `adjusted_gain`: its own, alone, on the same bins
        - `redundant_with`: the chosen feature that takes most of its gain away, if over half

    Raises
    ------
    polars.exceptions.ColumnNotFoundError
        If a column is not in the table, or a name in `keep` is not a feature.
    TypeError
        If a column's dtype does not suit its role or its split.
    ValueError
        As `rank_features`, and if `k` is less than the length of `keep`.
    OSError
        If a file cannot be read.

    Examples
    --------
    >>> df = pl.DataFrame({"a": [0, 0, 1, 1], "copy": [0, 0, 1, 1], "b": [0, 1, 0, 1]})
    >>> df = pl.concat([df.with_columns(y=pl.col("a") & pl.col("b"))] * 25)
    >>> select_features(df, "y").select("feature", "selected", "redundant_with").rows()
    [('a', True, None), ('b', True, None), ('copy', False, 'a')]
    """
    options = Options(criterion_named(criterion), backend=backend)
    with planned(
        frame,
        target,
        features=features,
        by=None,
        weights=weights,
        counts=counts,
        split=split,
        bins=bins,
        options=options,
        progress=progress,
    ) as (table, job):
        check_label_splits(split, "selection")
        work = partial(_select, k, _positions(keep, k, job))
        return results.computed(
            frame, table, replace(job, rereads_labels=True), work, SCHEMA, progress
        )


def _positions(keep: str | Iterable[str], k: int | None, job: Job) -> list[int]:
    names = list(dict.fromkeys([keep] if isinstance(keep, str) else keep))
    if k is not None:
        check_whole("k", k, 0)
        if k < len(names):
            raise ValueError(f"`k` is {k}, but `keep` alone has {len(names)} features")
    position_of = {feature.name: feature.number for feature in job.features}
    for name in names:
        if name not in position_of:
            raise pl.exceptions.ColumnNotFoundError(unknown_column(str(name), "keep", position_of))
    return [position_of[name] for name in names]


def _select(k: int | None, keep: list[int], job: Job, executor: Executor) -> pl.DataFrame:
    from polars_gini.tables import greedy  # SciPy takes a while to import.

    job = with_backend_settled(executor, job, min(k or USUAL_STEPS, len(job.features)))
    kept = executor.keep(_coarsened(executor, job))
    of_codes = replace(job, fixed_bins={})

    def count_within(candidates: Array, chosen: int | None) -> Measured:
        own = as_labels_within(of_codes, candidates, chosen)
        column = None if chosen is None else job.features[chosen].columns[0]
        counts = kept.run(partial(_count, own, column), partial(merge_counts, own))
        measured = split_counts(own, counts)
        return measured if measured and chosen is not None else scores.checked(measured, job)

    return greedy.choose(count_within, [feature.name for feature in job.features], k, keep)


def as_labels_within(job: Job, candidates: Array, chosen: int | None) -> Job:
    """The job for some features' codes, in groups if a feature has been chosen."""
    # `with_features` would build each of a vocabulary's features a second time, at every step.
    features = (job.features[number] for number in candidates.tolist())
    labels = (Feature(n, f.name, f.dtype, "multiway", f.columns) for n, f in enumerate(features))
    own = replace(job, features=Features(labels))
    return own if chosen is None else replace(own, by=[Selected("group", pl.UInt16())])


def _count(job: Job, group: str | None, rows: pl.DataFrame) -> Counts:
    if group:
        rows = rows.hstack([rows[group].alias("group")])
    return binning.count_labelled(Batch(rows, job, is_whole=False))


def labels_of(job: Job) -> list[Feature]:
    """The features whose rare levels are pooled."""
    return [f for f in job.features if f.split == "multiway" and f.columns[0] not in job.fixed_bins]


def fewest_rows(row_count: int) -> float:
    """What a label needs to stay apart. In a short table a tenth will do, or none would stay."""
    return max(min(MIN_LABEL_ROWS, row_count / 10), MIN_LABEL_SHARE * row_count, 2)


def _coarsened(executor: Executor, job: Job) -> Job:
    """The job whose rows hold a few codes for each feature, and a numeric target less its mean."""
    labels = labels_of(job)
    pools = {}
    common = binning.find_common_levels(executor, job, labels, round(1 / MIN_LABEL_SHARE))
    for feature in labels:
        levels, rows, row_count = common[feature.columns[0]]
        kept = coarsening.labels_in_words(
            levels.filter(rows >= fewest_rows(row_count)), feature.dtype
        )
        pools[feature.columns[0]] = coarsening.Pool(kept)

    coarse = binning.with_numbers_binned(executor, job)
    coarse = coarse.with_adjustment(
        partial(coarsening.with_codes, pools, job.options.backend == "numba")
    )
    if job.criterion.has_classes:
        return coarse
    centres = centring.find_centres(executor, job)
    return coarse.with_adjustment(partial(centring.subtract_centres, centres))
