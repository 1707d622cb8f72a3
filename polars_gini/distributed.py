"""Rank Parquet files on a Dask cluster. Needs the extra `dask`.

Workers read their own pieces of the files and return cells, which merge as a tree. The passes and
the search are those of a single machine.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from os import PathLike, fspath
from typing import TYPE_CHECKING, Any, Unpack

import polars as pl

from polars_gini._execution import pieces
from polars_gini._execution.cluster import ClusterExecutor, check_row_by_row
from polars_gini._execution.local import as_input
from polars_gini._execution.passes import Executor, Result
from polars_gini._execution.progress import Progress
from polars_gini._request.columns import Column
from polars_gini._request.job import Job
from polars_gini.tables.inputs import Paths
from polars_gini.tables.ranking import RankOptions, rank_features

if TYPE_CHECKING:
    from distributed import Client

__all__ = ["rank_files", "scan_files"]


def rank_files(
    paths: Paths,
    target: Column,
    *,
    client: Client,
    hive_partitioning: bool | None = None,
    storage_options: dict[str, Any] | None = None,
    **options: Unpack[RankOptions],
) -> pl.DataFrame:
    """`rank_features` on Parquet files, counted by the workers of a Dask cluster.

    Parameters
    ----------
    paths
        Files, folders, globs or URLs. They mean the table that `pl.scan_parquet` gives. Every
        worker must see the files under these paths; the caller need not.
    target
        The column to predict.
    client
        The connection to the cluster.
    hive_partitioning, storage_options
        As in `pl.scan_parquet`.
    **options
        Those of `rank_features`. Expressions must work row by row.

    Returns
    -------
    DataFrame
        The table that `rank_features` gives.

    Raises
    ------
    OSError
        If a file cannot be read.
    RuntimeError
        If the files change between two passes of the job.
    TypeError, ValueError
        As `rank_features`, and for an expression that could differ from worker to worker.

    Examples
    --------
    >>> from distributed import Client
    >>> with Client("tcp://scheduler:8786") as client:  # doctest: +SKIP
    ...     ranking = rank_files("s3://bucket/events/", "churned", client=client)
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
    """Files on a cluster, as the `frame` of any function that takes one.

    Parameters
    ----------
    paths
        Files, folders, globs or URLs. They mean the table that `pl.scan_parquet` gives. Every
        worker must see the files under these paths; the caller need not.
    client
        The connection to the cluster.
    hive_partitioning, storage_options
        As in `pl.scan_parquet`.

    Returns
    -------
    Files
        It holds the schema. Each job lists and reads the files as they are then.

    Raises
    ------
    OSError
        If the schema cannot be read.

    Examples
    --------
    >>> from polars_gini import branch_table
    >>> files = scan_files("s3://bucket/events/", client=client)  # doctest: +SKIP
    >>> branch_table(files, "plan", "churned")  # doctest: +SKIP
    """
    names = [fspath(paths)] if isinstance(paths, str | PathLike) else [fspath(p) for p in paths]
    dataset = pieces.Dataset(names, hive_partitioning, storage_options)
    return Files(client, dataset, client.submit(dataset.schema, pure=False).result())


@dataclass(frozen=True)
class Files:
    """Parquet files that a cluster reads. `scan_files` makes one."""

    client: Client = field(repr=False)
    dataset: pieces.Dataset
    column_dtypes: pl.Schema

    def collect_schema(self) -> pl.Schema:
        """The names and dtypes of the columns."""
        return self.column_dtypes

    def execute(self, job: Job, work: Callable[[Executor], Result], progress: Progress) -> Result:
        check_row_by_row(job, self.column_dtypes)
        threads = max(sum(self.client.nthreads().values()), 1)
        listed = self.client.submit(self.dataset.cut_into_pieces, threads, pure=False).result()
        if not listed:
            return as_input(self.column_dtypes.to_frame()).execute(job, work, progress)
        with closing(ClusterExecutor(self.client, listed, job, progress)) as executor:
            return work(executor)
