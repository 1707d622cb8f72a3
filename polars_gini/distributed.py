"""Rank Parquet files on a Dask cluster. Needs the extra `dask`.

Workers read their own pieces of the files and return cells, which merge as a tree. The passes and
the search are those of a single machine.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from operator import getitem
from os import PathLike, fspath
from typing import TYPE_CHECKING, Any, Unpack

import polars as pl

from polars_gini import _cells
from polars_gini._columns import Column
from polars_gini._counting import pile
from polars_gini._counting.faults import READ_ERRORS, naming_files, unreadable
from polars_gini._counting.pile import Summarise
from polars_gini._counting.sources import Count, Start, View, batches
from polars_gini._counting.tally import Tally, merge
from polars_gini._job import Job
from polars_gini.ranking import RankOptions, rank_features

if TYPE_CHECKING:
    from distributed import Client, Future

__all__ = ["rank_files", "scan_files"]

Paths = str | PathLike[str] | Sequence[str | PathLike[str]]

FEWEST_PIECE_ROWS, MOST_PIECE_ROWS = 1 << 16, 1 << 22
FAN = 8  # tallies that one task merges, and shards that one task deals


def rank_files(
    paths: Paths,
    target: Column,
    *,
    client: Client,
    hive_partitioning: bool | None = None,
    storage_options: dict[str, Any] | None = None,
    **options: Unpack[RankOptions],
) -> pl.DataFrame:
    """`rank_features` on Parquet files, counted by the workers of a Dask `client`.

    `paths`, `hive_partitioning` and `storage_options` go to `pl.scan_parquet`. Every worker must
    see the files under those paths; the caller need not.
    """
    files = scan_files(
        paths, client=client, hive_partitioning=hive_partitioning, storage_options=storage_options
    )
    return rank_features(files, target, **options)


def scan_files(
    paths: Paths,
    *,
    client: Client,
    hive_partitioning: bool | None = None,
    storage_options: dict[str, Any] | None = None,
) -> Files:
    """Files on a cluster, as a `frame` for `rank_features`, `rank_pairs` or `branch_table`."""
    names = fspath(paths) if isinstance(paths, str | PathLike) else [fspath(path) for path in paths]
    listing = client.submit(_list_files, names, hive_partitioning, storage_options, pure=False)
    schema, files = listing.result()
    threads = max(sum(client.nthreads().values()), 1)
    step = -(-sum(file.rows for file in files) // (2 * threads))
    step = min(max(step, FEWEST_PIECE_ROWS), MOST_PIECE_ROWS)
    pieces = [
        replace(file, start=start, rows=min(step, file.rows - start))
        for file in files
        for start in range(0, file.rows, step)
    ]
    return Files(client, schema, pieces)


@dataclass(frozen=True)
class _Piece:
    path: str
    start: int
    rows: int
    scan_options: dict[str, Any]

    @contextmanager
    def read(self, view: View) -> Iterator[Iterator[pl.DataFrame]]:
        try:
            scan = pl.scan_parquet(self.path, glob=False, **self.scan_options)
            yield batches(view(scan.slice(self.start, self.rows)))
        except READ_ERRORS as error:
            raise unreadable(self.path, error) from error


@dataclass(frozen=True)
class Files:
    """Parquet files that a cluster reads. `scan_files` makes one."""

    client: Client
    schema: pl.Schema
    pieces: list[_Piece]

    def collect_schema(self) -> pl.Schema:
        return self.schema

    def check(self, job: Job) -> None:
        """Each worker sees some of the rows, so a column may not be made from several."""
        for name, column in job.named_columns():
            if not _is_row_by_row(column):
                raise ValueError(
                    f"the expression {name!r} may depend on other rows, which a worker lacks; "
                    "write it to the files first"
                )

    def run_pass(self, view: View, start: Start, summarise: Summarise) -> tuple[Tally, Count]:
        if not self.pieces:
            nothing = view(self.schema.to_frame(eager=False)).collect()
            count = start(nothing, True)
            return _summarised(count(nothing), summarise), count
        futures: list[Future] = []

        def submit(task: Callable[..., object], *arguments: object) -> Future:
            # Not pure: a result kept from before a file was rewritten must not be reused.
            futures.append(self.client.submit(task, *arguments, pure=False))
            return futures[-1]

        shared = submit(_start, self.pieces[0], view, start)
        shared_view = submit(lambda: view)
        trees = [[submit(_count, piece, shared_view, shared) for piece in self.pieces]]
        finished: list[Future] = []
        try:
            while trees:
                # Letting go of a future lets Dask free its result, or cancel it if the job fails.
                futures.clear()
                finished += [
                    submit(_summarised, *tree, summarise) for tree in trees if len(tree) == 1
                ]
                trees = self._merge_once([tree for tree in trees if len(tree) > 1], submit)
            parts: list[Tally] = self.client.gather(finished)
            total = merge([replace(part, loose=[]) for part in parts])
            return replace(total, loose=[s for part in parts for s in part.loose]), shared.result()
        except BaseException:
            self.client.cancel([*futures, *finished, *(f for tree in trees for f in tree)])
            raise

    def _merge_once(
        self, trees: list[list[Future]], submit: Callable[..., Future]
    ) -> list[list[Future]]:
        """One level of merging. Where cells do not shrink, as an id's, the tree forks by shard."""
        sizes = self.client.gather([[submit(_loose_size, f) for f in tree] for tree in trees])
        merged = []
        for tree, own in zip(trees, sizes, strict=True):
            forks = [tree]
            if sum(sorted(own)[-FAN:]) > pile.MOST_CELLS:
                dealt = [submit(Tally.shard, future, FAN, len(tree)) for future in tree]
                forks = [[submit(getitem, shards, i) for shards in dealt] for i in range(FAN)]
            merged += [
                [submit(merge, fork[i : i + FAN]) for i in range(0, len(fork), FAN)]
                for fork in forks
            ]
        return merged


def _is_row_by_row(column: pl.Expr) -> bool:
    if column.meta.is_column_selection(allow_aliasing=True):
        return True
    with suppress(pl.exceptions.PolarsError):  # it holds a selector or a Python function
        return column.meta.is_row_separable()
    return False


def _list_files(
    paths: str | list[str], hive_partitioning: bool | None, storage_options: dict[str, Any] | None
) -> tuple[pl.Schema, list[_Piece]]:
    """The schema, and each file that has rows, from the files' footers."""
    column = "\0path"
    scan = pl.scan_parquet(
        paths,
        hive_partitioning=hive_partitioning,
        storage_options=storage_options,
        include_file_paths=column,
    )
    with naming_files(scan):
        schema = scan.drop(column).collect_schema()
        runs = scan.select(pl.col(column).rle()).collect().to_series().struct.unnest()
    if runs.is_empty():
        return schema, []

    # Every file must agree with the whole, in its columns and in its folders' keys.
    stored = pl.scan_parquet(runs["value"][0], glob=False, storage_options=storage_options)
    options: dict[str, Any] = {
        "schema": stored.collect_schema(),
        "storage_options": storage_options,
    }
    if options["schema"].keys() != schema.keys():
        keys = [
            folder.partition("=")[0] for folder in runs["value"][0].split("/")[:-1] if "=" in folder
        ]
        hive_schema = {key: schema.get(key, pl.String) for key in keys}
        options |= {"hive_partitioning": True, "hive_schema": hive_schema}
    return schema, [
        _Piece(path, 0, rows, options) for path, rows in runs.select("value", "len").rows()
    ]


def _start(piece: _Piece, view: View, start: Start) -> Count:
    with piece.read(view) as stream:
        return start(next(stream), False)


def _count(piece: _Piece, view: View, count: Count) -> Tally:
    with piece.read(view) as stream:
        return pile.pile_up(map(count, stream), None)


def _loose_size(tally: Tally) -> int:
    return _cells.size(tally.loose)


def _summarised(tally: Tally, summarise: Summarise) -> Tally:
    return replace(tally, loose=summarise(tally.loose))
