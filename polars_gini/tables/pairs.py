"""Find columns that matter only together."""

from __future__ import annotations

from itertools import combinations
from typing import TypedDict, Unpack, overload

import numpy as np
import polars as pl

from polars_gini._execution.binning import with_numbers_binned
from polars_gini._execution.local import Frame
from polars_gini._execution.measure import measure, with_backend_settled
from polars_gini._execution.passes import Executor
from polars_gini._request.bins import Bins
from polars_gini._request.columns import Column, Columns
from polars_gini._request.features import Feature
from polars_gini._request.job import Job
from polars_gini._request.options import Backend, Options
from polars_gini._request.planning import Splits, check_label_splits
from polars_gini._scoring.criteria import CriterionName, criterion_named
from polars_gini.tables import results, scores
from polars_gini.tables.inputs import planned

MAX_PAIRS = 200_000  # 632 columns

SCHEMA: results.Schema = {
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
    counts: Column | None
    split: Splits
    criterion: CriterionName
    bins: Bins
    backend: Backend
    progress: bool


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
    counts: Column | None = None,
    split: Splits = "auto",
    criterion: CriterionName = "gini",
    bins: Bins = 10,
    backend: Backend = "auto",
    progress: bool = False,
) -> pl.DataFrame | pl.LazyFrame:
    """Rank pairs of columns by what they say about `target` together and not apart.

    Numbers and temporal columns are cut into bins within each group. Missing values are a level.

    Parameters
    ----------
    frame
        A Polars or pandas frame, a pyarrow Table, RecordBatchReader or Dataset, anything with
        `__arrow_c_stream__`, or a path, a glob or a list of paths, which are read as `read_table`
        does. A LazyFrame is read, in batches, on `collect`.
    target
        The classes to predict, or numbers with `criterion="variance"`.
    features
        Names, expressions or selectors. The default is every column that has no other role.
    by
        Rank within each group of these columns.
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
        One row per pair and group, highest `synergy` first. After the `by` columns stand:

        - `feature`, `other`: in the order of the table
        - `gain`, `adjusted_gain`: of the two together
        - `synergy`: that adjusted gain, less each column's own

    Raises
    ------
    polars.exceptions.ColumnNotFoundError
        If a column is not in the table.
    TypeError
        If a column's dtype does not suit its role or its split.
    ValueError
        As `rank_features`, and if there are fewer than two features or over 200,000 pairs.
    OSError
        If a file cannot be read.

    Examples
    --------
    >>> df = pl.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "y": [0, 1, 1, 0]})
    >>> rank_pairs(pl.concat([df] * 25), "y").select("feature", "other", "gain").rows()
    [('a', 'b', 0.5)]
    """
    options = Options(criterion_named(criterion), backend=backend)
    with planned(
        frame,
        target,
        features=features,
        by=by,
        weights=weights,
        counts=counts,
        split=split,
        bins=bins,
        options=options,
        result_columns=SCHEMA,
        progress=progress,
    ) as (table, job):
        check_label_splits(split, "pairs")
        _check_pair_count(job)
        position = {name: index for index, name in enumerate(table.column_dtypes)}
        in_order = sorted(job.features, key=lambda f: position.get(f.name, len(position)))
        return results.computed(frame, table, job.with_features(in_order), _rank, SCHEMA, progress)


def _check_pair_count(job: Job) -> None:
    count = len(job.features) * (len(job.features) - 1) // 2
    if count == 0:
        raise ValueError("pairs need at least two features, and `features` selects one")
    if count > MAX_PAIRS:
        raise ValueError(
            f"{len(job.features):,} features make {count:,} pairs, past the limit of "
            f"{MAX_PAIRS:,}; choose fewer with `features`"
        )


def _rank(job: Job, executor: Executor) -> pl.DataFrame:
    singles = [feature._replace(split="multiway") for feature in job.features]
    joint = [
        Feature(0, "", pl.Null(), "multiway", left.columns + right.columns)
        for left, right in combinations(singles, 2)
    ]
    backend = with_backend_settled(
        executor, job.with_features([*job.features, *joint])
    ).options.backend
    binned = with_numbers_binned(executor, job.with_backend(backend))
    measured = scores.checked(measure(executor, binned.with_features(singles + joint)), job)

    scored, groups = scores.score(measured), scores.counted_groups(measured)
    gain, adjusted_gain, impurity = (
        by_unit.reshape(-1, len(measured.outcomes.groups)).T[groups]
        for by_unit in (scored.gain, scored.adjusted_gain, measured.parents.impurity)
    )
    left, right = np.triu_indices(len(singles), 1)
    synergy = adjusted_gain[:, len(singles) :] - adjusted_gain[:, left] - adjusted_gain[:, right]
    pair = results.best_first(synergy, impurity).ravel()
    group = np.arange(len(groups)).repeat(len(joint))
    names = pl.Series([feature.name for feature in singles], dtype=pl.String)
    table = pl.DataFrame(
        {
            "feature": names.gather(left[pair]),
            "other": names.gather(right[pair]),
            "gain": gain[group, len(singles) + pair],
            "adjusted_gain": adjusted_gain[group, len(singles) + pair],
            "synergy": synergy[group, pair],
        }
    )
    return results.finish(table, measured.outcomes.groups.gather(groups[group]), job, SCHEMA)
