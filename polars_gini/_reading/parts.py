"""Keep converted batches on disk, and join them under the plainest dtypes that hold them all."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import polars as pl


@dataclass
class Part:
    """A converted batch on disk."""

    path: Path
    schema: pl.Schema
    plainer: dict[str, pl.DataType]  # the dtype that would hold each column without loss

    @classmethod
    def write(cls, batch: pl.DataFrame, path: Path) -> Part:
        batch.write_parquet(path, compression="uncompressed", statistics=False)
        return cls(path, batch.schema, {s.name: _plainest(s) for s in batch})


def _plainest(values: pl.Series) -> pl.DataType:
    """Whole numbers are integers, and moments at midnight are dates."""
    plain = {pl.Float64: pl.Int64(), pl.Datetime: pl.Date()}.get(type(values.dtype))
    if plain is None:
        return values.dtype
    for part in values.head(16), values:  # the first few usually settle it
        if not part.cast(plain, strict=False).cast(values.dtype).equals(part):
            return values.dtype
    return plain


def joined(parts: list[Part]) -> pl.LazyFrame:
    runs = groupby(parts, lambda part: part.schema)
    scans = [pl.scan_parquet([part.path for part in run], glob=False) for _, run in runs]
    common = pl.concat(
        [pl.DataFrame(schema=part.plainer) for part in parts], how="vertical_relaxed"
    )
    return pl.concat(scans, how="vertical_relaxed").cast(common.schema)
