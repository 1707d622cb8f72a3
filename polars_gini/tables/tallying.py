"""Count a table into a tally: cells that can be stored, and added to those of other days."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from polars_gini import _cells
from polars_gini._counting import coarsening
from polars_gini._counting.counts import merge_counts
from polars_gini._execution import binning
from polars_gini._execution.local import Frame
from polars_gini._execution.measure import shares_of, with_backend_settled
from polars_gini._execution.passes import Executor, Pass
from polars_gini._execution.progress import Progress
from polars_gini._request import checks
from polars_gini._request.bins import Bins, ranges_in_words
from polars_gini._request.columns import Column, Columns, Selected
from polars_gini._request.features import Feature
from polars_gini._request.job import Job
from polars_gini._request.levels import level_dtype, without_nan
from polars_gini._request.options import Backend, Options
from polars_gini._request.planning import split_for
from polars_gini._scoring.branches import ranks_of
from polars_gini._scoring.criteria import GINI
from polars_gini.tables import results, tally_format, tally_like, tally_schemes
from polars_gini.tables.inputs import planned
from polars_gini.tables.tally_format import Scheme

DEFAULT_BINS = 256
MAX_UNPOOLED_LABELS = 1_000_000
POOLED_LABEL = "(other)"


def tally(
    frame: Frame,
    target: Column,
    *,
    features: Columns | None = None,
    by: Columns | None = None,
    weights: Column | None = None,
    counts: Column | None = None,
    bins: Bins = DEFAULT_BINS,
    like: pl.DataFrame | pl.LazyFrame | None = None,
    backend: Backend = "auto",
    progress: bool = False,
) -> pl.DataFrame:
    """Count each feature against the classes of `target`, for `rank_tally` and `drift`.

    Tallies add up: `pl.concat` those of several days, and they stand for all those days' rows.
    Numbers and times go into bins, and a column's rarest labels are pooled past 1,000.

    Parameters
    ----------
    frame
        A Polars or pandas frame, a pyarrow Table, RecordBatchReader or Dataset, anything with
        `__arrow_c_stream__`, or a path, a glob or a list of paths, which are read as `read_table`
        does. A LazyFrame is read at once, in batches.
    target
        The classes. Rows without one are kept, with a null `class`.
    features
        Names, expressions or selectors. The default is every column that has no other role.
    by
        Count each group of these columns apart, such as each day.
    weights
        A column of finite weights of 0 or more.
    counts
        A column of whole numbers. Each row stands for that many rows.
    bins
        How many equal-frequency bins a number goes into, a list of edges, or a mapping from names
        to either. A column with no more values than bins gets a bin for each.
    like
        An earlier tally, or several concatenated, whose bins and pools are used so that they all
        add up. They take the place of `bins`. Features and labels that it lacks are fine.
    backend
        "polars" never loads Numba, "numba" always does, and "auto" does once it pays.
    progress
        Whether to draw a progress bar on stderr.

    Returns
    -------
    DataFrame
        One row per group, feature, level and class. After the `by` columns stand:

        - `format`: 1
        - `feature`, and `label`: the label or the bin in words; null for missing values
        - `bin`: its number from 0, and `pooled`: whether the row holds the rare labels
        - `class`, `rows`, and with weights their sums `weight` and `square_weight`
        - `scheme`: the feature's bins or pool as JSON, once for each group and class

    Raises
    ------
    polars.exceptions.ColumnNotFoundError
        If a column is not in the table.
    TypeError
        If a column's dtype does not suit its role.
    ValueError
        If an option, a weight or a count is invalid, the target has fractions, or a feature is of
        another kind in `like`.
    OSError
        If a file cannot be read.

    Examples
    --------
    >>> df = pl.DataFrame({"age": [20, 20, 30], "y": ["no", "no", "yes"]})
    >>> tally(df, "y").select("feature", "label", "class", "rows").rows()
    [('age', '19.5 < age <= 25', 'no', 2), ('age', '25 < age <= 30', 'yes', 1)]
    """
    earlier = tally_like.Earlier.of(like)
    with planned(
        frame,
        target,
        features=features,
        by=by,
        weights=weights,
        counts=counts,
        split="auto",
        bins=bins,
        options=Options(GINI, backend=backend, bins=DEFAULT_BINS),
        result_columns=tally_format.COLUMNS,
        progress=progress,
        **earlier.read_options(),
    ) as (table, asked):
        earlier.check_weights(asked)
        job = _with_every_row(asked)
        given = tally_schemes.given_schemes(job, earlier.schemes, asked.fixed_bins)
        with Progress(progress) as bar:
            counted = table.execute(job, partial(_tally, job, asked.target, given), bar)
    earlier.note_other_spellings(counted)
    return earlier.with_own_dtypes(counted)


def _with_every_row(job: Job) -> Job:
    """The job with each feature as it is stored, and a missing target as one more class."""

    def as_stored(feature: Feature) -> Feature:
        fixed = job.fixed_bins.get(feature.columns[0])
        dtype = fixed.dtype if fixed else feature.dtype
        is_binned = split_for(feature.name, dtype, "auto") == "threshold"
        return feature._replace(dtype=dtype, split="bins" if is_binned else "multiway")

    wrapped = pl.struct(without_nan(job.target.expr, job.target.dtype).alias("class"))
    target = Selected(job.target.name, pl.Struct({"class": job.target.dtype}), wrapped)
    stored = job.with_features(map(as_stored, job.features))
    return replace(stored, target=target, fixed_bins={}, rereads_labels=True)


def _tally(
    job: Job, target: Selected, given: Mapping[str, Scheme], executor: Executor
) -> pl.DataFrame:
    job = with_backend_settled(executor, job)
    unknown = [feature for feature in job.features if feature.name not in given]
    found = {**given, **tally_schemes.fitted_schemes(executor, job, unknown)}
    schemes = {feature.name: found[feature.name] for feature in job.features}
    ways = {
        f.columns[0]: tally_schemes.coarsening_of(schemes[f.name], f.dtype) for f in job.features
    }
    coded = {column: way for column, way in ways.items() if way is not None}
    coarse = job.with_features(feature._replace(split="multiway") for feature in job.features)
    coarse = coarse.with_adjustment(
        partial(coarsening.with_codes, coded, job.options.backend == "numba")
    )

    parts, first_number = [], 0
    for share in shares_of(executor, coarse):
        for number, cells in _count(executor, share, first_number).items():
            feature = job.features[number]
            parts.append(
                _described(
                    cells, feature, schemes[feature.name], is_coded=feature.columns[0] in coded
                )
            )
        first_number += len(share.features)
    if not parts:
        raise ValueError("there are no rows to tally; check the table and any filter")
    return _finished(_in_order(pl.concat(parts), schemes), job, target)


def _count(executor: Executor, job: Job, first_number: int) -> dict[int, pl.DataFrame]:
    """Each feature's cells, with the features numbered from `first_number`."""
    counts, shards = executor.count(
        Pass(job, job.features, binning.count_labelled, partial(merge_counts, job))
    )
    frames = (
        [frame for part in shards.map(list) for frame in part] if shards else counts.multiway_cells
    )
    return {
        number: cells
        for frame in _cells.concat_by_dtype(frames)
        for (number,), cells in frame.with_columns(pl.col("feature") + first_number)
        .partition_by("feature", as_dict=True)
        .items()
    }


def _described(
    cells: pl.DataFrame, feature: Feature, scheme: Scheme, *, is_coded: bool
) -> pl.DataFrame:
    """One feature's cells, with a `label` and a `code` in place of each level."""
    level = cells.drop_in_place("level")
    if not tally_schemes.fits(scheme, feature.dtype) and (level.fill_null(0) > 0).any():
        raise ValueError(
            f"{feature.name!r} is {feature.dtype}, but it is {scheme.kind} in `like`; "
            "cast it to match, or tally the earlier days again with it as labels"
        )
    if is_coded:
        words = [POOLED_LABEL, *(scheme.kept or [])]
        if scheme.edges is not None:
            words = ranges_in_words(feature.name, scheme.edges)
        label, code = pl.Series([None, *words], dtype=pl.String)[level], level
    else:
        if cells.height > MAX_UNPOOLED_LABELS and level.n_unique() > MAX_UNPOOLED_LABELS:
            raise ValueError(
                f"{feature.name!r} has over {MAX_UNPOOLED_LABELS:,} labels, and `like` pools none; "
                "leave it out, or start from a tally of more rows"
            )
        label = coarsening.labels_in_words(level, feature.dtype)
        code = pl.Series(np.zeros(cells.height, np.int64))
    return cells.hstack([label.alias("label"), code.alias("code")])


def _in_order(cells: pl.DataFrame, schemes: Mapping[str, Scheme]) -> pl.DataFrame:
    """All features' rows, with the columns that say what each level is."""
    feature, code = pl.col("feature"), pl.col("code")
    is_binned = pl.lit(pl.Series([scheme.is_binned for scheme in schemes.values()])).gather(feature)
    texts = pl.Series([scheme.to_json() for scheme in schemes.values()])
    described = cells.with_columns(
        bin=pl.when(is_binned & (code > 0)).then(code - 1).cast(pl.UInt16),
        pooled=~is_binned & (code == coarsening.POOL),
    )
    in_order = described.sort(
        "feature", pl.col("label").is_null(), "pooled", "bin", "label", "class"
    )
    is_first = pl.struct("feature", "group", "class").is_first_distinct()
    return in_order.with_columns(
        scheme=pl.lit(texts).gather(pl.when(is_first).then(feature)),
        feature=pl.lit(pl.Series(list(schemes))).gather(feature),
    )


def _finished(table: pl.DataFrame, job: Job, target: Selected) -> pl.DataFrame:
    # A dtype that a later day may share, with other labels or a wider integer.
    dtype = pl.String() if isinstance(target.dtype, pl.Enum) else target.dtype
    if dtype.is_integer() or dtype.is_float() or isinstance(dtype, pl.Categorical):
        dtype = level_dtype(dtype)
    label = pl.col("class").struct.field("class").cast(dtype)
    table = table.with_columns(label, format=pl.lit(tally_format.FORMAT, pl.Int32))
    if checks.may_be_fractional(dtype):
        is_bad, _ = checks.fractional_target(pl.col("class"), target.name)
        if table.select(is_bad.any()).item():
            raise ValueError(
                f"the target {target.name!r} has fractional values, and a tally needs classes"
            )
    if job.by:
        table = table[ranks_of(table["group"]).argsort(kind="stable")]
    schema = {name: table.schema[name] for name in tally_format.COLUMNS if name in table.columns}
    return results.finish(table, table["group"], job, schema)
