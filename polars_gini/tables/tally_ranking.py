"""Rank the features of a tally."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np
import polars as pl

from polars_gini._counting.counts import counts_of
from polars_gini._execution.measure import split_counts
from polars_gini._request.columns import Selected
from polars_gini._request.features import Feature, Features
from polars_gini._request.job import Job
from polars_gini._request.options import Options, check_choice
from polars_gini._request.planning import check_result_names
from polars_gini._scoring.arrays import Array
from polars_gini._scoring.branches import Outcomes
from polars_gini._scoring.criteria import CRITERIA, criterion_named
from polars_gini._scoring.ordered import Edges
from polars_gini.tables import flags, scores, tally_sums
from polars_gini.tables.ranked import SCHEMA, Described, describe, ranked
from polars_gini.tables.tally_format import NUMBER, TEXT, Scheme
from polars_gini.tables.tally_sums import POOLED_LEVEL, Summed


def rank_tally(
    tally: pl.DataFrame | pl.LazyFrame,
    *,
    by: str | Iterable[str] | None = None,
    criterion: Literal["gini", "entropy"] = "gini",
    min_leaf: int | float = 1,
) -> pl.DataFrame:
    """The ranking of all the rows that a tally stands for.

    It is exact for labels. A number is split at the best of its stored edges.

    Parameters
    ----------
    tally
        The result of `tally`, or several of them concatenated. A LazyFrame is read at once.
    by
        Names of the tally's own `by` columns, or of columns added to it. Others are summed over.
    criterion
        "gini" or "entropy".
    min_leaf
        The fewest rows on either side of a threshold. A float below 0.5 is a share of the rows.

    Returns
    -------
    DataFrame
        The table that `rank_features` gives.

    Raises
    ------
    polars.exceptions.ColumnNotFoundError
        If `by` is not a column of the tally.
    ValueError
        If the tallies of a feature have different bins, the format is newer than this version
        reads, or no row has a class.

    Examples
    --------
    >>> from polars_gini import tally
    >>> monday = tally(pl.DataFrame({"age": [20, 30], "y": [0, 1]}), "y")
    >>> tuesday = tally(pl.DataFrame({"age": [22, 41], "y": [0, 1]}), "y", like=monday)
    >>> rank_tally(pl.concat([monday, tuesday])).select("gain", "rule", "rows").rows()
    [(0.5, 'age <= 25', 4)]
    """
    check_choice("criterion", criterion, [name for name, c in CRITERIA.items() if c.has_classes])
    options = Options(criterion_named(criterion), min_leaf=min_leaf)
    parts = []
    schemes: dict[str, Scheme] = {}
    for summed in tally_sums.summed_parts(tally, by):
        check_result_names(summed.by, SCHEMA)
        parts.append(describe_part(summed, options))
        schemes |= summed.schemes
        job = job_of(summed._replace(schemes=schemes), options)  # That of all parts so far.
    return ranked(parts, job)


def job_of(summed: Summed, options: Options) -> Job:
    """The job whose cells these would be, if each bin's number were a value."""
    features = Features(
        Feature(number, name, pl.Int64(), "multiway" if own.edges is None else "threshold", (name,))
        for number, (name, own) in enumerate(summed.schemes.items())
    )
    target = next((scheme.target for scheme in summed.schemes.values()), "class")
    weights = Selected("weight", pl.Float64()) if "weight" in summed.cells.columns else None
    return Job(features, {}, Selected(target, summed.class_dtype), summed.by, weights, options)


def describe_part(summed: Summed, options: Options) -> Described:
    job, schemes = job_of(summed, options), list(summed.schemes.values())
    cells = summed.cells.drop_nulls("class").drop("label")
    known = summed.outcomes.drop_nulls("class")
    outcomes = Outcomes(known["group"].unique().sort(nulls_last=True), known["class"].unique())
    job.check_class_count(len(outcomes.classes))
    measured = scores.checked(split_counts(job, counts_of(cells, job, outcomes, 0)), job)
    measured = replace(measured, stored_edges=partial(_stored_edges, schemes))
    return describe(measured, *_text_and_ids(summed), np.arange(len(outcomes.groups)))


def _stored_edges(schemes: Sequence[Scheme], feature: Array, edges: Edges) -> pl.DataFrame:
    # Each feature's words end in a null, for a last branch.
    words = pl.Series(
        [[*(scheme.edges or []), None] for scheme in schemes], dtype=pl.List(pl.String)
    )
    lengths = words.list.len().to_numpy().astype(np.int64)
    last = lengths.cumsum().take(feature) - 1
    position = np.where(
        edges.high == edges.next_low, last, last - lengths.take(feature) + 1 + edges.high
    )
    edge = words.explode().gather(position)
    is_number = pl.Series([scheme.kind == NUMBER for scheme in schemes]).gather(feature)
    threshold = pl.when(is_number).then(edge.cast(pl.Float64, strict=False))
    return pl.select(threshold=threshold, edge=edge)


def _text_and_ids(summed: Summed) -> tuple[Array, Array]:
    """By feature, the two flags that rest on more than its split."""
    rows, is_pool = pl.col("rows"), pl.col("level") == POOLED_LEVEL
    text = pl.col("label").str.strip_chars()
    is_number = text.cast(pl.Float64, strict=False).is_not_null()
    levels = summed.cells.filter(pl.col("label").is_not_null() | is_pool)
    levels = levels.group_by("feature", "level", "label").agg(rows.sum())
    found = levels.group_by("feature").agg(
        numbers=rows.filter(is_number).sum() / rows.filter(text != "").sum(),
        # If even the commonest labels are mostly single rows, so are those in the pool.
        is_id=(rows.filter(is_pool).sum() > 0)
        & ((rows == 1).sum() > rows.filter(~is_pool).sum() / 2),
    )
    are_text, are_ids = np.zeros((2, len(summed.schemes)), bool)
    are_text[found["feature"].to_numpy()] = found["numbers"].to_numpy() >= flags.NUMBER_SHARE
    are_ids[found["feature"].to_numpy()] = found["is_id"].to_numpy()
    return are_text & [scheme.kind == TEXT for scheme in summed.schemes.values()], are_ids
