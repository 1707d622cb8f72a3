"""The stored form of a tally. docs/tallies.md describes it; a change needs a new `FORMAT`."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import NamedTuple

import polars as pl

FORMAT = 1
WEIGHT_COLUMNS = ("weight", "square_weight")  # Only with weights.
COLUMNS = (
    "format",
    "feature",
    "label",
    "bin",
    "pooled",
    "class",
    "rows",
    *WEIGHT_COLUMNS,
    "scheme",
)
NUMBER, TEXT, LABEL = "number", "text", "label"  # Any other kind is the name of a temporal dtype.


class Scheme(NamedTuple):
    """How one feature's values become cells. Tallies add up where their schemes agree."""

    target: str
    kind: str | None = None  # None while the feature has had no value.
    edges: list[str] | None = None  # Of the bins, in words. For numbers, these define them.
    cuts: list[int] | None = None  # For times: the edges in the dtype's own unit.
    kept: list[str] | None = None  # The labels that stay apart, if the others are pooled.

    @property
    def is_binned(self) -> bool:
        return self.edges is not None

    def to_json(self) -> str:
        fields = {name: value for name, value in self._asdict().items() if value is not None}
        return json.dumps(fields, ensure_ascii=False, separators=(",", ":"))


def kind_of(dtype: pl.DataType) -> str:
    if dtype.is_numeric() or dtype.is_temporal():
        return NUMBER if dtype.is_numeric() else str(dtype)
    return TEXT if dtype == pl.String else LABEL


def are_alike(kind: str | None, other: str | None) -> bool:
    return kind == other or {kind, other} == {TEXT, LABEL}


def as_tally(table: object, role: str = "tally") -> pl.LazyFrame:
    """The table, or an error if it is not a tally that this version can read."""
    if not isinstance(table, pl.DataFrame | pl.LazyFrame):
        raise TypeError(
            f"`{role}` must be a Polars frame that `tally` made, not {type(table).__name__}; "
            "for files, use pl.scan_parquet(paths)"
        )
    rows, names = table.lazy(), table.collect_schema().names()
    if "format" in names and table.collect_schema()["format"].is_integer():
        newest = rows.select(pl.max("format")).collect().item()
        if (newest or FORMAT) > FORMAT:
            raise ValueError(
                f"`{role}` has format {newest}, and this version of polars_gini reads format "
                f"{FORMAT}; upgrade it"
            )
    if absent := [name for name in COLUMNS if name not in (*names, *WEIGHT_COLUMNS)]:
        raise ValueError(f"`{role}` lacks the columns {absent}; pass the result of `tally`")
    return rows


def schemes_of(tally: pl.LazyFrame) -> dict[str, Scheme]:
    """By feature, in their order: the scheme under which all of its rows add up."""
    stated = tally.select("feature", "scheme").drop_nulls().unique(maintain_order=True).collect()
    by_feature: dict[str, list[Scheme]] = {}
    for name, text in stated.iter_rows():
        by_feature.setdefault(name, []).append(Scheme(**json.loads(text)))
    if len(targets := {scheme.target for own in by_feature.values() for scheme in own}) > 1:
        raise ValueError(f"the tallies have different targets: {sorted(targets)}")
    return {name: _shared(name, own) for name, own in by_feature.items()}


def _shared(name: str, schemes: Iterable[Scheme]) -> Scheme:
    shared, *others = sorted(schemes, key=lambda own: (own.kind is None, own.kept is None))
    for other in others:
        if other.kind is None:
            continue
        if not are_alike(shared.kind, other.kind):
            cause = f"it is {shared.kind} in one and {other.kind} in another"
        elif (shared.edges, shared.cuts) != (other.edges, other.cuts):
            cause = "its bins differ"
        elif other.kept not in (None, shared.kept):  # Labels that are apart can still be pooled.
            cause = "its pooled labels differ"
        else:
            continue
        raise ValueError(
            f"the tallies of {name!r} do not add up, since {cause}; "
            "make each new tally with `like=` the earlier ones"
        )
    return shared
