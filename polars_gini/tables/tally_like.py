"""What a new tally takes from an earlier one, besides its bins, so that the two concatenate."""

from __future__ import annotations

import logging
from typing import Any, NamedTuple

import polars as pl

from polars_gini._request.job import Job
from polars_gini.tables import tally_format
from polars_gini.tables.tally_format import LABEL, TEXT, Scheme


class Earlier(NamedTuple):
    schemes: dict[str, Scheme]
    dtypes: dict[str, pl.DataType]
    rows: pl.LazyFrame | None  # None if there is no earlier tally.

    @classmethod
    def of(cls, like: pl.DataFrame | pl.LazyFrame | None) -> Earlier:
        if like is None:
            return cls({}, {}, None)
        rows = tally_format.as_tally(like, "like")
        return cls(tally_format.schemes_of(rows), dict(rows.collect_schema()), rows)

    def read_options(self) -> dict[str, Any]:
        """One day's labels may all look like numbers, and its numbers may all be NA."""
        labels = [name for name, scheme in self.schemes.items() if scheme.kind == TEXT]
        labels += [name for name in self._keys() if self.dtypes[name] == pl.String]
        numbers = [name for name, scheme in self.schemes.items() if scheme.is_binned]
        if self.schemes:
            targets = labels if self.dtypes["class"] == pl.String else numbers
            targets.append(next(iter(self.schemes.values())).target)
        return {
            "known_labels": tuple(labels),
            "known_numbers": tuple(numbers),
            "known_booleans": self._booleans(),
        }

    def check_weights(self, job: Job) -> None:
        if self.dtypes and ("weight" in self.dtypes) != bool(job.weights):
            raise ValueError(
                "only one of this tally and `like` has weights, so they would not add up"
            )

    def with_own_dtypes(self, counted: pl.DataFrame) -> pl.DataFrame:
        """A day may have no outcomes yet, or whole floats in place of integers."""
        for name in [
            name
            for name in ("class", *self._keys())
            if name in self.dtypes and name in counted.schema
        ]:
            values, dtype = counted[name], self.dtypes[name]
            if dtype in (values.dtype, pl.Null):
                continue
            if (cast := _without_loss(values, dtype)) is not None:
                counted = counted.with_columns(cast.alias(name))
            elif name == "class":
                raise ValueError(
                    f"the classes are {values.dtype}, but {dtype} in `like`; cast the target"
                )
        return counted

    def note_other_spellings(self, counted: pl.DataFrame) -> None:
        """A label that comes back in another letter case would look like drift."""
        if self.rows is None:
            return
        old, new = (
            rows.filter(pl.col("bin").is_null()).select("feature", "label").unique()
            for rows in (self.rows, counted.lazy())
        )
        added = new.join(old, ["feature", "label"], "anti", nulls_equal=True).collect()
        if added.is_empty():
            return
        folded = [pl.col("feature"), pl.col("label").str.to_lowercase()]
        twins = added.join(old.collect(), on=folded)["feature", "label", "label_right"]
        for name, label, earlier in twins.sort(pl.all()).unique("feature", keep="first").rows():
            logging.getLogger("polars_gini").warning(
                f"{name!r} has the label {label!r}, and the earlier tallies have {earlier!r}; "
                "they are counted apart"
            )

    def _booleans(self) -> tuple[str, ...]:
        """A scheme does not tell them from categories, but their labels do."""
        names = [name for name, scheme in self.schemes.items() if scheme.kind == LABEL]
        if names and self.rows is not None:
            is_boolean = pl.col("feature").is_in(names) & pl.col("label").is_in(["true", "false"])
            found = self.rows.filter(is_boolean).select("feature").unique().collect()
            names = found["feature"].to_list()
        return (*names, *(name for name in self._keys() if self.dtypes[name] == pl.Boolean))

    def _keys(self) -> list[str]:
        return [name for name in self.dtypes if name not in tally_format.COLUMNS]


def _without_loss(values: pl.Series, dtype: pl.DataType) -> pl.Series | None:
    if not values.count():
        return pl.Series(dtype=dtype).clear(len(values))
    if not all(kind.is_numeric() or kind == pl.Boolean for kind in (dtype, values.dtype)):
        return None
    cast = values.alias("").cast(dtype, strict=False)
    return cast if cast.cast(values.dtype).equals(values) else None
