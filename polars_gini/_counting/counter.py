"""Choose a backend for each feature, and run the passes that it takes to count them."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

import polars as pl

from polars_gini import _cells
from polars_gini._cells import Cells
from polars_gini._columns import ORDERED_SPLITS
from polars_gini._counting import plans
from polars_gini._counting.pile import Summarise
from polars_gini._counting.sources import Count, Local, Source, View, spooled
from polars_gini._counting.tally import NarrowingUnfit, RoundingDiffers, Tally, source_changed
from polars_gini._job import Feature, Job

if TYPE_CHECKING:
    from polars_gini._counting.kernels.batch import Batch
    from polars_gini._counting.narrowing.passes import FirstPass, Found, LaterPass

# Rough costs in nanoseconds: loading the kernels, and what Polars takes beyond them for a value.
LOADING_COST, LABEL_COST, ORDERED_COST = 400_000_000, 8, 400
MOST_NARROWED_CLASSES = 256  # with more, bounding takes longer than sorting

_forgone = 0  # what this process would have saved so far with the kernels


@dataclass(frozen=True)
class Request:
    job: Job
    keep_levels: bool = False  # give every feature's cells, not only their summaries
    few_levels: int = 0  # see narrowing's `Rules`
    unfit: frozenset[int] = frozenset()  # features that narrowing cannot serve


def count(source: Source, view: View, request: Request, summarise: Summarise) -> Tally:
    """The summaries of the multiway features, as `loose`, and the cells of the others."""
    job = request.job
    try:
        start = partial(_Counter.start, request)
        tally, counter = source.run_pass(_only(view, job, job.features), start, summarise)
        assert isinstance(counter, _Counter)
        if counter.first is None:
            return tally

        from polars_gini._counting.narrowing.search import narrow

        read_again = partial(_read_again, source, view, counter)
        cells = narrow(counter.first, tally.search, job, read_again, request.few_levels)
        return Tally(tally.loose, tally.bound + _cells.stack(cells))
    except RoundingDiffers:
        if not isinstance(source, Local):
            raise source_changed() from None
        with spooled(source, view) as (copy, whole):
            return count(copy, whole, request, summarise)
    except NarrowingUnfit as refusal:
        unfit = request.unfit.union(feature.number for feature in refusal.args or job.features)
    return count(source, view, replace(request, unfit=unfit), summarise)


@dataclass
class _Counter:
    """Counts each batch of the first pass."""

    request: Request
    uses_kernels: bool
    is_whole: bool
    first: FirstPass | None = None
    batch: Batch | None = field(default=None, repr=False)  # kept if it holds every row

    @classmethod
    def start(cls, request: Request, rows: pl.DataFrame, is_whole: bool) -> _Counter:
        job = request.job
        ordered = [
            f for f in job.features if f.split in ORDERED_SPLITS and f.number not in request.unfit
        ]
        # Without the kernels, the cells of a long ordered column would grow with its rows.
        counter = cls(
            request, _uses_kernels(job, rows.height if is_whole or not ordered else None), is_whole
        )
        if counter.uses_kernels and ordered:
            from polars_gini._counting.narrowing.passes import FirstPass

            batch = counter.encode(job.check(rows))
            # Small groups keep nearly all their cells, so narrowing them only takes time.
            has_small_groups = (
                is_whole and job.by and rows.height < 4 * request.few_levels * len(batch.groups)
            )
            if len(batch.classes) <= MOST_NARROWED_CLASSES and not has_small_groups:
                counter.first = FirstPass.fit(batch, ordered, is_whole=is_whole)
        return counter

    def encode(self, rows: pl.DataFrame) -> Batch:
        from polars_gini._counting.kernels.batch import Batch

        batch = self.batch or Batch(rows, self.request.job)
        self.batch = batch if self.is_whole else None
        return batch

    def __call__(self, rows: pl.DataFrame) -> Tally:
        job = self.request.job
        job.check(rows)
        if not (
            self.uses_kernels or self.is_whole
        ):  # either backend's cells merge with the other's
            self.uses_kernels = _uses_kernels(job, rows.height)
        batch = self.encode(rows) if self.uses_kernels else None
        narrowed = {feature.number for feature in self.first.features} if self.first else set()
        loose: list[Feature] = []
        bound: list[Feature] = []
        for feature in job.features:
            if feature.number not in narrowed:
                is_loose = feature.split == "multiway" and not self.request.keep_levels
                (loose if is_loose else bound).append(feature)
        return Tally(
            self._cells(rows, batch, loose, named=not self.is_whole),
            self._cells(rows, batch, bound, named=True),
            self.first.count(batch) if self.first and batch else None,
        )

    def _cells(
        self, rows: pl.DataFrame, batch: Batch | None, features: Sequence[Feature], *, named: bool
    ) -> Cells:
        cells: Cells = []
        if batch and features:
            from polars_gini._counting.kernels import labels

            cells, features = labels.count(batch, features, named=named)
        if features:
            lazy = plans.count(rows.lazy(), features, self.request.job)
            cells += pl.collect_all(lazy, engine=_cells.engine_for(rows.height))
        return _cells.stack(cells)


def _uses_kernels(job: Job, rows: int | None) -> bool:
    """For "auto": once they are loaded, or once going without has cost as much as loading them."""
    global _forgone
    if job.options.backend != "auto":
        return job.options.backend == "numba"
    if rows is None or "polars_gini._counting.kernels.batch" in sys.modules:
        return True
    costs = (ORDERED_COST if f.split in ORDERED_SPLITS else LABEL_COST for f in job.features)
    _forgone += rows * sum(costs)
    return _forgone >= LOADING_COST


def _read_again(source: Source, view: View, counter: _Counter, later: LaterPass) -> Found:
    if counter.batch:
        return later.count(counter.batch)
    job = counter.request.job
    features = [later.first.features[index] for index in later.indices]
    count_batch = partial(_count_later, job, later)
    tally, _ = source.run_pass(_only(view, job, features), always(count_batch), list)
    return tally.search  # type: ignore[no-any-return]


def _count_later(job: Job, later: LaterPass, rows: pl.DataFrame) -> Tally:
    from polars_gini._counting.kernels.batch import Batch

    return Tally(search=later.count(Batch(rows, job)))


def always(count_batch: Count) -> Callable[[pl.DataFrame, bool], Count]:
    """A start that needs no look at the first batch."""
    return lambda rows, is_whole: count_batch


def _only(view: View, job: Job, features: Sequence[Feature]) -> View:
    columns = job.columns(features)
    if len(columns) == len(job.selection):
        return view
    return lambda frame: view(frame).select(columns)
