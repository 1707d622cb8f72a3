"""Grouping and summing in NumPy, which starts a hundred times sooner than a Polars plan."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

Array = NDArray[Any]
Record = TypeVar("Record", bound=tuple[Any, ...])

STACK_SIZE = 1 << 16  # Values that are worked on at once, so that they stay in the cache.
FEW_VALUES = 2_000  # Python numbers so many strings before a Polars plan has started.


def keep_freed_memory() -> None:
    """Stop glibc from handing each stack's arrays back to the system, only to fault them in again.

    It keeps twice as much freed memory as the largest block that it has seen freed, up to 32 MiB
    (see mallopt(3)). This block is never touched, so it costs nothing, on other systems too.
    """
    np.empty(16 << 20, np.uint8)


keep_freed_memory()


class Sums(dict[str, Array]):
    """Arrays of one shape, named as the sums of cells are. Their last axis runs over the cells."""

    @classmethod
    def of(cls, rows: Array, addends: Mapping[str, Array]) -> Sums:
        """The sums of so many of a batch's rows. With `counts`, an addend is the true `rows`."""
        if "rows" in addends:
            return cls(addends, rows=addends["rows"].astype(np.int64, copy=False))
        return cls(rows=rows, **addends)

    @property
    def rows(self) -> Array:
        return self["rows"]

    @property
    def is_weighted(self) -> bool:
        return "weight" in self

    @property
    def weight(self) -> Array:
        return self.get("weight", self.rows)

    @property
    def square_weight(self) -> Array:
        return self.get("square_weight", self.rows)

    @property
    def amount(self) -> Array:
        """The `amount` of `Criterion.purity`."""
        return self.get("amount", self.weight)

    def map(self, function: Callable[[Array], Array]) -> Sums:
        return Sums({name: function(values) for name, values in self.items()})

    def take(self, positions: Array) -> Sums:
        return self.map(lambda values: values.take(positions, axis=-1))

    def where(self, is_kept: Array) -> Sums:
        """The sums with the other entries set to 0."""
        return self.map(lambda values: values * is_kept)

    def add_up(self, ids: Array, id_count: int) -> Sums:
        """The sums for each id."""
        return self.map(lambda values: add_up(ids, values, id_count))


def add_up(ids: Array, values: Array, id_count: int) -> Array:
    totals = np.zeros(id_count, np.float64 if values.dtype.kind == "f" else np.int64)
    np.add.at(totals, ids, values.astype(totals.dtype, copy=False))
    return totals


def largest(ids: Array, values: Array, id_count: int) -> Array:
    """The largest value for each id, and at least 0."""
    maxima = np.zeros(id_count, values.dtype)
    np.maximum.at(maxima, ids, values)
    return maxima


def concat(records: Sequence[Record]) -> Record:
    """Join named tuples of arrays and `Sums`, field by field."""
    if len(records) == 1:
        return records[0]

    def join(parts: Sequence[Any]) -> Array | Sums:
        if isinstance(parts[0], Sums):
            return Sums({name: np.concatenate([p[name] for p in parts], -1) for name in parts[0]})
        return np.concatenate(parts)

    return type(records[0])(*map(join, zip(*records, strict=True)))


def take(record: Record, positions: Array) -> Record:
    """Some entries of a named tuple of arrays and `Sums`."""
    return type(record)(*(field.take(positions) for field in record))


class Distinct(NamedTuple):
    """The distinct combinations of some keys, numbered in sorted order."""

    ids: Array  # For each entry.
    examples: Array  # For each id, an entry that has it.

    @property
    def size(self) -> int:
        return len(self.examples)


def distinct(*keys: Array) -> Distinct:
    """Number the distinct combinations of keys, which are integers of 0 or more."""
    packed, bound = keys[0].astype(np.int64, copy=False), _bound(keys[0])
    for key in keys[1:]:
        key_bound = _bound(key)
        if bound * key_bound >= 2**63:
            packed, key = distinct(packed).ids, distinct(key).ids
            bound, key_bound = _bound(packed), _bound(key)
        packed, bound = packed * key_bound + key, bound * key_bound

    if bound <= 32 * len(packed) + 1024:
        is_used = np.zeros(bound, bool)
        is_used[packed] = True
        used = np.flatnonzero(is_used)
        id_of = np.empty(bound, np.int64)
        id_of[used] = np.arange(len(used))
        ids = id_of.take(packed)
    else:
        used, ids = np.unique(packed, return_inverse=True)
    examples = np.empty(len(used), np.int64)
    examples[ids] = np.arange(len(ids))
    return Distinct(ids, examples)


def _bound(key: Array) -> int:
    return int(key.max(initial=0)) + 1


def expand_runs(starts: Array, lengths: Array) -> tuple[Array, Array]:
    """For runs of consecutive numbers: the run that each number lies in, and the number."""
    run = np.repeat(np.arange(len(lengths)), lengths)
    return run, np.arange(len(run)) + (starts - lengths.cumsum() + lengths).take(run)


class Padded(NamedTuple):
    """Some runs of an array, laid out as the rows of a matrix."""

    runs: Array
    positions: Array  # By run and step. Padding repeats the run's last position.
    is_padding: Array


def padded_runs(lengths: Array, width: int = 1) -> Iterator[Padded]:
    """Stack adjoining runs of these lengths, alike ones together. A step has `width` values."""
    starts = lengths.cumsum() - lengths
    order = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
    done = 0
    while done < len(order):
        longest = lengths[order[done]]
        runs = order[done : done + max(STACK_SIZE // (longest * width), 1)]
        if len(runs) * longest * width > STACK_SIZE // 8:
            runs = runs[2 * lengths[runs] > longest]
        steps, last = np.arange(longest), lengths[runs, None] - 1
        yield Padded(runs, starts[runs, None] + np.minimum(steps, last), steps > last)
        done += len(runs)


def gather(values: pl.Series, positions: Array) -> pl.Series:
    """`Series.gather` for positions of 0 or more, without the plan that it starts for each call."""
    return values[pl.Series(positions.astype(np.uint32, copy=False))]


def after_null(values: pl.Series) -> pl.Series:
    """The values after one null, again without a plan."""
    return pl.concat([pl.Series(values.name, [None], values.dtype), values])


def number_values(values: pl.Series) -> Distinct:
    """Number the distinct values of a Series of levels, null among them, in no set order."""
    if (numbers := _whole_numbers(values)) is not None:
        return distinct(numbers)
    if len(values) <= FEW_VALUES and isinstance(values.dtype, pl.String):
        ids: dict[str | None, int] = {}
        numbered = [ids.setdefault(value, len(ids)) for value in values.to_list()]
        return distinct(np.array(numbered, np.int64))
    first_row = pl.col("index").first().over("value")
    return distinct(values.to_frame("value").with_row_index().select(first_row)["index"].to_numpy())


def tell_apart(values: pl.Series) -> Array:
    """As the ids of `number_values`, but there may be gaps between them."""
    numbers = _whole_numbers(values)
    if numbers is None or _bound(numbers) > len(values):
        return number_values(values).ids
    return numbers


def _whole_numbers(values: pl.Series) -> Array | None:
    """Integers of 0 or more as they are or, if there are nulls, 1 higher with 0 for those."""
    if not values.dtype.is_integer() or values.dtype in (pl.Int128, pl.UInt64, pl.UInt128):
        return None
    filled = values.fill_null(0) if values.has_nulls() else values
    numbers = filled.to_numpy().astype(np.int64, copy=False)
    if numbers.min(initial=0) < 0 or numbers.max(initial=0) >= 2**62:
        return None
    return numbers + values.is_not_null().to_numpy() if values.has_nulls() else numbers


def positions_in(known: pl.Series, values: pl.Series) -> Array:
    """Where each of `values` stands in `known`, which are distinct; -1 if it does not."""
    if len(known) == len(values) and known.equals(values):
        return np.arange(len(values))
    ids = tell_apart(pl.concat([known, values]))
    position_of = np.full(_bound(ids), -1)
    position_of[ids[: len(known)]] = np.arange(len(known))
    return position_of.take(ids[len(known) :])
