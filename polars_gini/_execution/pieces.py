"""Cut a set of Parquet files into pieces that workers read alone."""

from __future__ import annotations

import glob
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl
import polars.selectors as cs

from polars_gini._execution.faults import READ_ERRORS, naming_files, unreadable
from polars_gini._execution.sources import Batches, batches_of
from polars_gini._request.job import Job

MIN_PIECE_ROWS, MAX_PIECE_ROWS = 1 << 16, 1 << 22
_PATH = "\0path"


@dataclass(frozen=True)
class Piece:
    path: str
    stored_schema: pl.Schema
    keys: pl.DataFrame  # One row: the hive keys of the file's folders.
    storage_options: dict[str, Any] | None = field(repr=False)
    start: int = 0
    length: int | None = None  # None for a file's last piece, which takes all that is left.

    def batches(self, job: Job, columns: Sequence[str]) -> Batches:
        try:
            stored = pl.scan_parquet(
                self.path,
                glob=False,
                hive_partitioning=False,
                schema=self.stored_schema,
                storage_options=self.storage_options,
            )
            keys = (pl.lit(key[0], key.dtype).alias(key.name) for key in self.keys)
            table = stored.slice(self.start, self.length).with_columns(keys)
            yield from batches_of(job.select(table, columns))
        except pl.exceptions.InvalidOperationError:
            raise  # It comes from the user's expression, and not from the file.
        except READ_ERRORS as error:
            raise unreadable(self.path, error) from error


@dataclass(frozen=True)
class Dataset:
    """The arguments of `pl.scan_parquet`. Its methods run on a worker."""

    paths: list[str]
    hive_partitioning: bool | None
    storage_options: dict[str, Any] | None = field(repr=False)  # It may hold secrets.

    def schema(self) -> pl.Schema:
        scan = self._scan(self.paths, self.hive_partitioning)
        with naming_files(scan):
            return scan.collect_schema()

    def cut_into_pieces(self, thread_count: int) -> list[Piece]:
        files = self._list_files()
        step = -(-sum(rows for _, rows in files) // (2 * thread_count))
        step = min(max(step, MIN_PIECE_ROWS), MAX_PIECE_ROWS)
        return [
            replace(file, start=start, length=step if start + step < rows else None)
            for file, rows in files
            for start in range(0, rows, step)
        ]

    def _scan(
        self, paths: list[str], hive_partitioning: bool | None, **options: Any
    ) -> pl.LazyFrame:
        return pl.scan_parquet(
            paths[0] if len(paths) == 1 else paths,
            hive_partitioning=hive_partitioning,
            storage_options=self.storage_options,
            **options,
        )

    def _list_files(self) -> list[tuple[Piece, int]]:
        """Each file that has rows, and their number, from the files' footers."""
        # Told that the files store no real column, Polars shows which ones it takes from folders.
        keyed = self._scan(self.paths, self.hive_partitioning, schema={_PATH: pl.Null})
        schema = self.schema()
        keys = {name: schema[name] for name in keyed.collect_schema() if name != _PATH}

        # Runs of one file's rows would merge if two of the paths led to it.
        are_files = all(
            path.endswith(".parquet") and not glob.has_magic(path) for path in self.paths
        )
        if len(self.paths) == 1 or (are_files and len(set(self.paths)) == len(self.paths)):
            scans = [self._scan(self.paths, self.hive_partitioning, include_file_paths=_PATH)]
        else:
            hive = {"hive_schema": keys} if keys else {}
            scans = [
                self._scan([p], bool(keys), include_file_paths=_PATH, **hive) for p in self.paths
            ]

        runs = []
        for scan in scans:
            with naming_files(scan):
                row_keys = pl.struct(_PATH, cs.by_name(keys))
                runs.append(scan.select(row_keys.rle()).collect(engine="streaming").to_series())
        lengths, files = pl.concat(runs).struct.unnest()
        if files.is_empty():
            return []
        table = files.struct.unnest()
        stored = self._scan([table[_PATH][0]], False, glob=False).collect_schema()
        return [
            (Piece(path, stored, table[index].drop(_PATH), self.storage_options), rows)
            for index, (path, rows) in enumerate(zip(table[_PATH], lengths, strict=True))
        ]
