"""The features of a job."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from itertools import chain, compress
from typing import NamedTuple

import polars as pl

from polars_gini._request.options import ORDERED_SPLITS, Split

_COMMON_DTYPES = {pl.Float64, pl.Float32, pl.Int64, pl.Int32, pl.Int8, pl.Boolean, pl.String}


class Feature(NamedTuple):
    number: int  # Its place in `Job.features`, and the value of `feature` in cells.
    name: str
    dtype: pl.DataType
    split: Split
    columns: tuple[str, ...]  # Its column in the rows. A pair has two, and no dtype of its own.


class DistinctDtypes(NamedTuple):
    distinct: list[pl.DataType]
    positions: list[int]  # By feature, where its dtype stands in `distinct`.


class Features(tuple[Feature, ...]):
    """There may be a hundred thousand, so what takes a look at each is worked out once."""

    @cached_property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(chain.from_iterable([feature.columns for feature in self])))

    @cached_property
    def ordered(self) -> Features:
        """Those that are split at a threshold or into bins."""
        ordered = Features([feature for feature in self if feature.split in ORDERED_SPLITS])
        return self if len(ordered) == len(self) else ordered

    @cached_property
    def dtypes(self) -> DistinctDtypes:
        # Comparing dtypes is slow, and these are told apart by their class alone.
        keys = [type(f.dtype) if type(f.dtype) in _COMMON_DTYPES else f.dtype for f in self]
        samples = dict(zip(keys, self, strict=True))
        position_of = {key: position for position, key in enumerate(samples)}
        distinct = [feature.dtype for feature in samples.values()]
        return DistinctDtypes(distinct, [position_of[key] for key in keys])

    def with_dtype(self, test: Callable[[pl.DataType], bool]) -> list[Feature]:
        passes = [test(dtype) for dtype in self.dtypes.distinct]
        return list(compress(self, map(passes.__getitem__, self.dtypes.positions)))
