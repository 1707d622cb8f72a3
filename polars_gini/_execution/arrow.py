"""Arrow tables, datasets and streams as sources. Only the columns that a job uses are converted."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl
import pyarrow as pa
from polars.io.plugins import register_io_source

from polars_gini._execution.sources import Batches, batches_of
from polars_gini._request.checks import check_groupable
from polars_gini._request.columns import Schema
from polars_gini._request.job import Job


@dataclass(frozen=True)
class ArrowSource:
    arrow_schema: pa.Schema
    read: Callable[[list[str]], Iterable[pa.RecordBatch | pa.Table]]  # Takes the columns' names.
    is_in_memory: bool = False
    is_one_shot: bool = False

    @cached_property
    def schema(self) -> Schema:
        """A column that Polars cannot hold is Object, which is refused only if it is used."""
        dtypes = {kind: dtype_of(kind) for kind in set(self.arrow_schema.types)}
        return {
            # The metadata may make a dictionary an Enum.
            field.name: _convert(field)
            if field.metadata and dtypes[field.type] != pl.Object
            else dtypes[field.type]
            for field in self.arrow_schema
        }

    def batches(self, job: Job, columns: Sequence[str]) -> Batches:
        for derivation in job.derivations():
            for name in derivation.meta.root_names():
                check_groupable(name, self.schema[name])
        usable = {name: dtype for name, dtype in self.schema.items() if dtype != pl.Object}

        def scan(names: list[str] | None, *_: object) -> Iterator[pl.DataFrame]:
            for part in self.read(list(usable) if names is None else names):
                yield pl.DataFrame(pl.from_arrow(part, rechunk=False))

        rows = job.select(register_io_source(scan, schema=usable), columns)
        if self.is_in_memory:
            yield rows.collect(engine="in-memory")
        else:
            yield from batches_of(rows)


def table_source(table: pa.Table | pa.RecordBatch) -> ArrowSource:
    return ArrowSource(table.schema, lambda names: [table.select(names)], is_in_memory=True)


def dataset_source(dataset: Any) -> ArrowSource:
    def read(names: list[str]) -> Iterable[pa.RecordBatch]:
        # By default Arrow decodes 16 batches of 4 files ahead.
        return dataset.to_batches(columns=names, batch_readahead=2, fragment_readahead=1)  # type: ignore[no-any-return]

    return ArrowSource(dataset.schema, read)


def stream_source(stream: object) -> ArrowSource:
    reader = pa.RecordBatchReader.from_stream(stream)
    return ArrowSource(
        reader.schema, lambda names: (batch.select(names) for batch in reader), is_one_shot=True
    )


def dtype_of(kind: pa.DataType) -> pl.DataType:
    if _makes_polars_panic(kind):
        return pl.Object()
    try:
        return _convert(pa.field("", kind))
    except (pl.exceptions.PolarsError, pa.ArrowException, TypeError, ValueError):
        return pl.Object()


def _convert(field: pa.Field) -> pl.DataType:
    empty = pa.Table.from_arrays([pa.nulls(0, field.type)], schema=pa.schema([field]))
    return pl.DataFrame(pl.from_arrow(empty)).dtypes[0]


def _makes_polars_panic(kind: pa.DataType) -> bool:
    """Such types have to be known beforehand, since a panic prints to stderr even if caught."""
    types = pa.types
    if isinstance(kind, pa.BaseExtensionType):
        return _makes_polars_panic(kind.storage_type)
    if types.is_dictionary(kind):
        return _makes_polars_panic(kind.value_type)
    if types.is_decimal(kind):
        return bool(types.is_decimal256(kind) or not 0 <= kind.scale <= kind.precision)
    tests = types.is_run_end_encoded, types.is_list_view, types.is_large_list_view
    if any(is_kind(kind) for is_kind in (*tests, types.is_union, types.is_interval)):
        return True
    return any(_makes_polars_panic(kind.field(index).type) for index in range(kind.num_fields))
