"""Turn the flags into the arguments of a library call on the inputs, and say what was read."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import click
import polars as pl

from polars_gini import branch_table
from polars_gini._execution.local import Frame
from polars_gini._reading.files import as_codes, cleaned
from polars_gini._reading.options import case_clash
from polars_gini._request.bins import edges_suit
from polars_gini._request.columns import Column, as_expr
from polars_gini._request.levels import without_nan
from polars_gini._request.options import ORDERED_SPLITS
from polars_gini._request.planning import split_for
from polars_gini.cli import terminal
from polars_gini.cli.inputs import open_input
from polars_gini.cli.settings import Settings, by_column, parse_bins

MAX_LISTED_CLASSES = 8


class Call(NamedTuple):
    frame: Frame
    schema: pl.Schema
    settings: Settings  # With the columns resolved.

    def column(self, name: str) -> pl.Expr:
        if self.schema[name] == pl.String:
            return self.as_labels(name)
        return cleaned(name, self.schema[name], self.settings)

    def as_labels(self, name: str) -> pl.Expr:
        """As `column`, with text for any column that --categorical names."""
        values = cleaned(name, self.schema[name], self.settings)
        return as_codes(values, self.schema[name]) if name in self.settings.categorical else values

    @property
    def target(self) -> pl.Expr:
        name = str(self.settings.target)
        if self.settings.has_classes:
            return self.as_labels(name)
        return cleaned(name, self.schema[name], self.settings)

    @property
    def features(self) -> list[Column]:
        return [self.column(name) for name in self.settings.features]

    @property
    def by(self) -> list[Column]:
        return [self.column(name) for name in self.settings.by]

    def shared(self) -> dict[str, Any]:
        """The options that every table function takes."""
        options = {name: getattr(self.settings, name) for name in ("weights", "counts", "backend")}
        return options | {"progress": sys.stderr.isatty()}

    def splits_and_bins(self, *, is_always_binned: bool = False) -> dict[str, Any]:
        """A column's own --split and --bins, or else the general ones if they suit it."""
        kinds, splits = by_column(self.settings.split), {}
        given = {name: parse_bins(text) for name, text in by_column(self.settings.bins).items()}
        general, general_bins, bins = kinds.get(None, "auto"), given.get(None), {}
        for name in self.settings.features:
            dtype, is_code = self.schema[name], name in self.settings.categorical
            usual = "multiway" if is_code else split_for(name, dtype, "auto")
            if dtype == pl.Null:  # It has no values to split.
                continue
            if name in given or (
                isinstance(general_bins, list) and not is_code and edges_suit(general_bins, dtype)
            ):
                usual, bins[name] = "bins", given.get(name, general_bins)
            elif is_always_binned and usual == "threshold":
                usual = "bins"
            suits = general == "multiway" or (general in ORDERED_SPLITS) == (
                usual in ORDERED_SPLITS
            )
            splits[name] = kinds.get(name, general if suits and general != "auto" else usual)
            if splits[name] == "bins" and isinstance(general_bins, int):
                bins.setdefault(name, general_bins)
        return {"split": splits, "bins": bins}


@contextmanager
def call_on_inputs(settings: Settings, unused: str = "left out") -> Iterator[Call]:
    if settings.target is None:
        raise click.UsageError("Missing option '--target' / '-t'.")
    settings = settings.for_reading()
    with ExitStack() as cleanup:
        frame, settings, notes = open_input(settings, cleanup, sys.stderr.isatty())
        call = Call(frame, frame.collect_schema(), settings)
        yield call
        summary = _summary(call, unused)
    for line in [*(f"Note: {note}" for note in notes), summary]:
        terminal.say(line)


def _summary(call: Call, unused: str) -> str:
    """The line that says what was read. It refuses classes that differ only in letter case."""
    settings, target = call.settings, call.target
    dtype = pl.LazyFrame(schema=call.schema).select(target).collect_schema().dtypes()[0]
    is_used = without_nan(target, dtype).is_not_null()
    if settings.weights:
        is_used &= as_expr(settings.weights, "weights").cast(pl.Float64) > 0
    label = pl.when(is_used).then(target if settings.has_classes else is_used)
    # Split on itself, the target gives one branch per class, and one for the rows left out.
    table = branch_table(
        call.frame, label, is_used, split="multiway", counts=settings.counts, backend="polars"
    )
    classes = table.lazy().collect()
    kept = classes.filter(pl.col("class_shares").list.first().struct.field("class"))
    if not settings.case and (clash := case_clash(str(settings.target), kept["branch"])):
        raise ValueError(f"{clash}, which changes the target's classes")

    rows = int(classes["rows"].sum())
    line = f"Read {rows:,} rows, {unused} {rows - int(kept['rows'].sum()):,}; {settings.target}"
    if not settings.has_classes:
        return f"{line} is numeric"
    if kept.is_empty():
        return f"{line} has no classes yet"
    commonest = kept.sort("rows", descending=True, maintain_order=True).head(MAX_LISTED_CLASSES)
    listed = ", ".join(f"{name} ({count:,})" for name, count in commonest["branch", "rows"].rows())
    noun = "class" if kept.height == 1 else "classes"
    more = ", ..." if kept.height > commonest.height else ""
    return f"{line} has {kept.height:,} {noun}: {listed}{more}"
