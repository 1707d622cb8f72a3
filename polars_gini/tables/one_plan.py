"""A ranking of multiway features as one plan, which Polars can show and run by itself."""

from __future__ import annotations

import numpy as np
import polars as pl

from polars_gini._counting import plans
from polars_gini._counting.counts import Counts
from polars_gini._execution.measure import split_counts
from polars_gini._execution.passes import FIRST_ROWS
from polars_gini._request.job import Job
from polars_gini._scoring.branches import Outcomes
from polars_gini.tables import flags, results, scores
from polars_gini.tables.ranked import SCHEMA, describe, ranked


def fits_one_plan(job: Job) -> bool:
    is_multiway = all(feature.split == "multiway" for feature in job.features)
    return (
        job.options.backend == "polars" and is_multiway and not (job.may_reread or job.fixed_bins)
    )


def as_one_plan(frame: pl.LazyFrame, job: Job) -> pl.LazyFrame:
    rows = job.select(frame, job.features.columns)
    first_rows = rows.head(FIRST_ROWS)
    if job.value_checks():
        rows = rows.map_batches(job.check_values, streamable=True)
    # Numbers stand in for the levels, so that the cells of all dtypes fit in one frame.
    level = pl.col("level").rank("dense").cast(pl.Int64)
    cells = pl.concat(
        part.with_columns(level) for part in plans.count(rows.cache(), job.features, job)
    )

    def finish(packed: pl.DataFrame) -> pl.DataFrame:
        cells, first_rows = (column[0].struct.unnest() for column in packed)
        outcomes = Outcomes(cells["group"].unique(), cells["class"].unique())
        job.check_class_count(len(outcomes.classes))
        counts = Counts(outcomes, 0, multiway_cells=[cells] if cells.height else [])
        measured = scores.checked(split_counts(job, counts), job)
        are_text = flags.numbers_as_text(first_rows, job)
        return ranked([describe(measured, are_text, np.zeros_like(are_text))], job)

    whole = pl.struct(pl.all()).implode()
    packed = pl.concat(
        [cells.select(cells=whole), first_rows.select(first_rows=whole)], how="horizontal"
    )
    return packed.map_batches(finish, schema=results.with_by(job, SCHEMA))
