"""Run a job's passes on a Dask cluster: a task for each piece, whose results merge as a tree."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import reduce
from operator import getitem
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

import polars as pl

from polars_gini import _cells
from polars_gini._cells import Cells
from polars_gini._counting.batch import Batch
from polars_gini._counting.counts import Counts
from polars_gini._execution import checksums, sources, spill
from polars_gini._execution.checksums import Checksums
from polars_gini._execution.passes import FIRST_ROWS, KeptRows, Pass, Result, Shards
from polars_gini._execution.pieces import Piece
from polars_gini._execution.progress import Progress
from polars_gini._request.columns import Schema
from polars_gini._request.job import Job

if TYPE_CHECKING:
    from distributed import Client, Future

FAN = 8  # Results that one task merges, and shards that one task deals.


def check_row_by_row(job: Job, schema: Schema) -> None:
    """Refuse an expression that could give one row different values on different workers."""
    for derivation in job.derivations():
        if derivation.meta.is_column_selection(allow_aliasing=True):
            continue
        name = derivation.meta.output_name(raise_if_undetermined=False) or str(derivation)
        if not _is_row_separable(derivation):
            raise ValueError(
                f"the expression {name!r} may depend on other rows, which a worker lacks; "
                "write it to the files first"
            )
        steps = str(derivation).lower()
        inputs = " ".join(str(schema[column]) for column in derivation.meta.root_names()).lower()
        if "physical" in steps and "categorical" in steps + inputs:
            raise ValueError(
                f"the expression {name!r} takes the codes of a Categorical, which each worker "
                "numbers in its own way; use its labels, or cast it to an Enum"
            )


def _is_row_separable(expr: pl.Expr) -> bool:
    with suppress(pl.exceptions.PolarsError):  # It holds a selector or a Python function.
        return expr.meta.is_row_separable()
    return False


class ClusterExecutor:
    def __init__(
        self, client: Client, pieces: Sequence[Piece], job: Job, progress: Progress
    ) -> None:
        self._progress = progress
        self.max_columns = sources.MAX_STREAMED_COLUMNS
        self._client = client
        self._pieces = pieces
        self._reread_columns = set(job.features.ordered.columns)
        self._checksums: Checksums = {}
        self._first_rows: tuple[set[str], Future] | None = None
        # Weak, since letting go of a future lets Dask free its result.
        self._futures: WeakSet[Future] = WeakSet()

    def peek(self, job: Job, look: Callable[[Batch], Result]) -> Result:
        columns = job.features.columns
        if self._first_rows is None or not self._first_rows[0].issuperset(columns):
            pieces = self._pieces
            self._first_rows = set(columns), self.submit(lambda: _first_rows(pieces, job, columns))
        task = self.submit(lambda rows: look(Batch(rows, job, is_whole=False)), self._first_rows[1])
        return task.result()  # type: ignore[no-any-return]

    def run(self, pass_: Pass[Result]) -> Result:
        shared, tree = self._start(pass_)
        while len(tree) > 1:
            tree = self._merged(shared, tree)
        return tree[0].result()  # type: ignore[no-any-return]

    def keep(self, job: Job) -> KeptRows:
        _, pieces = self._start(Pass(job, job.features, _rows_of, _concat_lists))
        return _KeptOnWorkers(self, [self.submit(_as_bytes, piece) for piece in pieces])

    def count(self, pass_: Pass[Counts]) -> tuple[Counts, Shards | None]:
        shared, tree = self._start(pass_)
        trees, roots = [tree], []
        while trees:
            roots += [tree[0] for tree in trees if len(tree) == 1]
            forks = self._forked([tree for tree in trees if len(tree) > 1])
            trees = [self._merged(shared, fork) for fork in forks]
        totals = self._client.gather(
            [self.submit(Counts.with_levels_pooled, root) for root in roots]
        )
        return pass_.merge(totals), _WorkerShards(self, roots)

    def submit(self, task: Callable[..., object], *arguments: object) -> Future:
        # Not pure: a result kept from before a file was rewritten must not be reused.
        future = self._client.submit(task, *arguments, pure=False)
        self._futures.add(future)
        return future

    def close(self) -> None:
        self._client.cancel(list(self._futures))

    def _start(self, pass_: Pass[Any]) -> tuple[Future, list[Future]]:
        """The pass on a worker, and its result for each piece."""
        columns = self._reread_columns
        shared = self.submit(lambda: (pass_, columns))
        tasks = [self.submit(_count_piece, piece, shared) for piece in self._pieces]
        results = [self.submit(getitem, task, 0) for task in tasks]
        self._progress.start_pass()
        seen = []
        for report in [self.submit(getitem, task, 1) for task in tasks]:
            own, row_count = report.result()
            seen.append(own)
            self._progress.advance(row_count)
        checksums.confirm(self._checksums, checksums.add_checksums(seen))
        return shared, results

    def _merged(self, shared: Future, tree: list[Future]) -> list[Future]:
        return [self.submit(_merge, shared, tree[i : i + FAN]) for i in range(0, len(tree), FAN)]

    def _forked(self, trees: list[list[Future]]) -> list[list[Future]]:
        """Where cells do not shrink as they merge, as an id's do not, a tree forks by shard."""
        sizes = self._client.gather([[self.submit(_cell_count, f) for f in tree] for tree in trees])
        forks = []
        for tree, own in zip(trees, sizes, strict=True):
            if sum(sorted(own)[-FAN:]) > 2 * spill.MAX_CELLS:
                dealt = [self.submit(_deal, future, len(tree)) for future in tree]
                forks += [[self.submit(getitem, shards, i) for shards in dealt] for i in range(FAN)]
            else:
                forks.append(tree)
        return forks


@dataclass(frozen=True)
class _WorkerShards:
    executor: ClusterExecutor
    roots: list[Future]

    def map(self, function: Callable[[Cells], Result]) -> list[Result]:
        def apply(counts: Counts) -> list[Result]:
            return [function(counts.multiway_cells)] if counts.multiway_cells else []

        tasks = [self.executor.submit(apply, root) for root in self.roots]
        return [result for task in tasks for result in task.result()]


@dataclass(frozen=True)
class _KeptOnWorkers:
    """Each piece's rows as bytes, whose size Dask knows, so that it can spill them."""

    executor: ClusterExecutor
    pieces: list[Future]

    def run(
        self, count: Callable[[pl.DataFrame], Result], merge: Callable[[Sequence[Result]], Result]
    ) -> Result:
        def count_piece(batches: list[bytes]) -> Result:
            return merge([count(pl.read_ipc_stream(batch)) for batch in batches])

        tree = [self.executor.submit(count_piece, piece) for piece in self.pieces]
        while len(tree) > 1:
            tree = [
                self.executor.submit(merge, tree[i : i + FAN]) for i in range(0, len(tree), FAN)
            ]
        return tree[0].result()  # type: ignore[no-any-return]


def _as_bytes(batches: list[pl.DataFrame]) -> list[bytes]:
    return [rows.write_ipc_stream(None).getvalue() for rows in sources.joined(batches)]


def _first_rows(pieces: Sequence[Piece], job: Job, columns: list[str]) -> pl.DataFrame:
    parts: list[pl.DataFrame] = []
    for piece in pieces:
        with closing(piece.batches(job, columns)) as stream:
            for rows in stream:
                parts.append(rows)
                if sum(map(len, parts)) >= FIRST_ROWS:
                    return pl.concat(parts)
    return pl.concat(parts)


def _count_piece(
    piece: Piece, shared: tuple[Pass[Result], set[str]]
) -> tuple[Result, tuple[Checksums, int]]:
    """The pass's result, beside the checksums and the number of the rows."""
    pass_, reread_columns = shared
    seen, heights = [], []

    def count(rows: pl.DataFrame) -> Result:
        seen.append(checksums.checksums_of(rows, pass_.job, reread_columns))
        heights.append(rows.height)
        return pass_.count(Batch(rows, pass_.job, is_whole=False))

    results = map(count, piece.batches(pass_.job, pass_.features.columns))
    total = reduce(lambda earlier, result: pass_.merge([earlier, result]), results)
    return total, (checksums.add_checksums(seen), sum(heights))


def _rows_of(batch: Batch) -> list[pl.DataFrame]:
    return [batch.rows]


def _concat_lists(parts: Sequence[list[pl.DataFrame]]) -> list[pl.DataFrame]:
    return [rows for part in parts for rows in part]


def _merge(shared: tuple[Pass[Result], set[str]], results: Sequence[Result]) -> Result:
    return shared[0].merge(results)


def _cell_count(counts: Counts) -> int:
    return _cells.count(counts.multiway_cells)


def _deal(counts: Counts, seed: int) -> list[Counts]:
    """Deal out the multiway cells. All else goes with the first shard."""
    first, *others = _cells.deal(counts.multiway_cells, FAN, seed)
    rest = [Counts(counts.outcomes, 0, multiway_cells=cells) for cells in others]
    return [replace(counts, multiway_cells=first), *rest]
