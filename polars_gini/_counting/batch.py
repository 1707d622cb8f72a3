"""A batch of a job's rows, and what the counting of all its features shares."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import polars as pl

from polars_gini._counting import coarsening
from polars_gini._counting.codes import Encoded, code_dtype, encode
from polars_gini._request.job import Job
from polars_gini._request.levels import levels_of
from polars_gini._scoring import arrays
from polars_gini._scoring.arrays import Array, Sums
from polars_gini._scoring.branches import Outcomes

ONLY_ONE = pl.Series([0], dtype=pl.UInt8)  # The groups without `by`; a numeric target's classes.


class RowCodes(NamedTuple):
    outcomes: Outcomes
    group: Array | None  # Each row's position in the groups; None without `by`.
    class_code: Array  # 0 for a row that does not count, else 1 + its position in the classes.
    addends: Sums


class Batch:
    """Rows that are checked and adjusted. The job's backend is settled before any are counted."""

    def __init__(self, rows: pl.DataFrame, job: Job, *, is_whole: bool) -> None:
        self._given = rows
        self._rows: pl.DataFrame | None = None
        self.row_count = rows.height
        self.job = job
        self.is_whole = is_whole  # Whether these are all of the table's rows.
        self.uses_kernels = job.options.backend == "numba"
        self._codes: RowCodes | None = None
        self._outcome_codes: Array | None = None

    @property
    def rows(self) -> pl.DataFrame:
        if self._rows is None:
            rows = self.job.check_values(self._given)
            if self.job.fixed_bins:
                rows = coarsening.with_fixed_bins(self.job.fixed_bins, self.uses_kernels, rows)
            for adjust in self.job.adjustments:
                rows = adjust(rows)
            self._rows = rows
        return self._rows

    def outcomes(self) -> Outcomes:
        """The groups and classes of these rows."""
        if self.uses_kernels or self._codes:
            return self.codes().outcomes
        groups = classes = ONLY_ONE
        if self.job.by:
            groups = levels_of(self.rows["group"].unique())
        if self.job.criterion.has_classes:
            classes = levels_of(self.rows["target"].unique().drop_nulls())
        self.job.check_class_count(len(classes))
        return Outcomes(groups, classes)

    def codes(self) -> RowCodes:
        self._codes = self._codes or self._encode_rows()
        return self._codes

    def outcome_codes(self) -> Array:
        """0 for a row that does not count, else `1 + group * len(classes) + class`."""
        outcomes, group, class_code, _ = self.codes()
        if group is None:
            return class_code
        if self._outcome_codes is None:
            codes = group.astype(code_dtype(outcomes.code_count + len(outcomes.classes)))
            codes *= len(outcomes.classes)
            codes += class_code.astype(codes.dtype, copy=False)
            if self.rows["target"].has_nulls():
                codes *= class_code != 0
            self._outcome_codes = codes
        return self._outcome_codes

    def encode(self, values: pl.Series) -> Encoded:
        return encode(values, self.uses_kernels)

    def _encode_rows(self) -> RowCodes:
        job, target = self.job, self.rows["target"]
        if job.criterion.has_classes:
            class_code, classes = self.encode(target)
            job.check_class_count(len(classes))
        else:
            class_code, classes = target.is_not_null().to_numpy().astype(np.uint8), ONLY_ONE

        group, groups = None, ONLY_ONE
        if job.by:
            group, groups = self.encode(self.rows["group"])
            if self.rows["group"].has_nulls():
                groups = arrays.after_null(groups)
            else:
                group -= 1

        addends = Sums()
        if job.addends:
            columns = self.rows.select(**{k: v.fill_null(0) for k, v in job.addends.items()})
            addends.update((column.name, column.to_numpy()) for column in columns)
        return RowCodes(Outcomes(groups, classes), group, class_code, addends)
