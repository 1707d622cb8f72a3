"""Run a job: count its cells, split them, and score them."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import polars as pl

from polars_gini._cells import Cells
from polars_gini._counting import counter
from polars_gini._counting.centring import centred
from polars_gini._counting.sources import Source, View
from polars_gini._job import Job
from polars_gini._scoring import gains, splits
from polars_gini._scoring.gains import Scores


class Measured(NamedTuple):
    summaries: Cells  # none if no row counts
    branches: Cells  # the cells, with their `branch`, of the features whose levels were kept
    centres: pl.DataFrame | None  # what was taken off a numeric target, by group


def measure(
    source: Source, view: View, job: Job, *, keep_levels: bool = False, few_levels: int = 0
) -> Measured:
    centres = None
    if not job.options.has_classes:
        view, centres = centred(source, view, job)
    summarise = partial(gains.summarise_all, options=job.options)
    tally = counter.count(source, view, counter.Request(job, keep_levels, few_levels), summarise)
    branches = [splits.assign_branches(cells, job.features, job.options) for cells in tally.bound]
    return Measured(tally.loose + summarise(branches), branches, centres)


def score(summaries: Cells, job: Job) -> Scores:
    if not any(summary.height for summary in summaries):
        weighing = " or a weight of zero" * bool(job.weights)
        raise ValueError(
            f"there are no usable rows: the table is empty, or every row has a missing "
            f"{job.target.name!r}{weighing}; check the target and any filter"
        )
    summary = pl.concat(summaries)
    job.check_classes(summary.filter(pl.col("size").is_null())["class"].n_unique())
    return gains.score(summary, job.options)
