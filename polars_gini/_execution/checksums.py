"""Tell whether two passes saw the same rows, in whatever order and batches."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from functools import reduce

import numpy as np
import polars as pl

from polars_gini._counting import threads
from polars_gini._request.job import Job
from polars_gini._request.levels import levels_of

Checksums = dict[str, int]  # By column. That of `target` covers the group and the weight too.


class SourceChangedError(RuntimeError):
    def __init__(self, *_: object) -> None:
        super().__init__(
            "the source gave different rows on a later pass, so there is no exact answer; "
            "keep its files unchanged during the job, seed any sampling, or collect it first"
        )


def checksums_of(rows: pl.DataFrame, job: Job, columns: Collection[str]) -> Checksums:
    """For the outcomes and each of these columns, Σ hash(value)·hash(outcome), modulo 2**64."""
    hashes = (_hashes(rows[name], seed) for seed, name in enumerate(job.outcome_columns, start=1))
    salts = reduce(np.bitwise_xor, hashes) | np.uint64(1)  # Odd, so that no bit of a value is lost.

    def checksum(name: str) -> int:
        values = rows[name]
        if job.options.backend == "numba" and _always_has_keys(values.dtype):
            from polars_gini._counting.kernels import blocks, buffers, numbers

            narrow = buffers.readable(values)
            assert narrow is not None
            (column,) = buffers.buffers_of([narrow])
            return int(numbers.checksum_keys(column, salts, blocks.new_scratch()))
        return int(np.einsum("i,i", _hashes(values, 0), salts))

    names = [name for name in rows.columns if name in columns]
    by_column = dict(zip(names, threads.by_column(checksum, names, rows.height), strict=True))
    return by_column | {"target": int(salts.sum())}


def add_checksums(parts: Iterable[Checksums]) -> Checksums:
    total: Checksums = {}
    for part in parts:
        for name, checksum in part.items():
            total[name] = (total.get(name, 0) + checksum) % 2**64
    return total


def confirm(seen: Checksums, latest: Checksums) -> None:
    """Compare a pass with the earlier ones, and add its new columns to `seen`."""
    if any(seen.setdefault(name, checksum) != checksum for name, checksum in latest.items()):
        raise SourceChangedError


def _always_has_keys(dtype: pl.DataType) -> bool:
    is_wide = isinstance(dtype, pl.Decimal | pl.Int128 | pl.UInt128)
    return (dtype.is_numeric() or dtype.is_temporal()) and not is_wide


def _hashes(values: pl.Series, seed: int) -> np.typing.NDArray[np.uint64]:
    is_coded = values.dtype.is_nested() or isinstance(values.dtype, pl.Categorical)
    return (levels_of(values) if is_coded else values).hash(seed).to_numpy()
