"""What the subcommands do: call the library, and deliver its result."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

import click
import polars as pl

import polars_gini as pg
from polars_gini._execution.faults import naming_files
from polars_gini._reading.options import case_clash, spellings
from polars_gini._request.levels import as_text
from polars_gini._scoring.criteria import criterion_named
from polars_gini.cli import outputs, terminal
from polars_gini.cli.calls import Call, call_on_inputs
from polars_gini.cli.inputs import scan_like, scan_tallies
from polars_gini.cli.settings import Settings, by_column
from polars_gini.tables import tally_format
from polars_gini.tables.tally_like import Earlier

FLAGGED_EXIT_CODE = 3
CHARTED_FEATURES = 20
_FLAGS_FOR_ROWS = ("weights", "counts", "categorical", "split", "bins", "scheduler", "missing")


def rank(settings: Settings) -> None:
    _check_plotting(settings)
    ranking, settings = _rank_tallies(settings) if settings.tallies else _rank_rows(settings)
    if settings.plot:
        chart = pg.plot_ranking(ranking, settings.top or CHARTED_FEATURES, target=settings.target)
        outputs.write_chart(chart, settings.plot)
    shown = ranking.filter(pl.col("rank") <= settings.top) if settings.top else ranking
    _deliver(shown, settings, terminal.show_ranking)
    _fail_on_flags(ranking, settings.fail_on)


def _rank_rows(settings: Settings) -> tuple[pl.DataFrame, Settings]:
    with call_on_inputs(settings) as call:
        options = _splitting(call) | call.splits_and_bins()
        ranking = pg.rank_features(call.frame, call.target, features=call.features, **options)
        ranking = ranking.lazy().collect()
    # Columns that --categorical names hold numbers as text on purpose.
    meant = pl.col("flags").list.filter(pl.element() != "numbers as text")
    is_code = pl.col("feature").is_in(
        pl.Series(call.settings.categorical, dtype=pl.String).implode()
    )
    return ranking.with_columns(pl.when(is_code).then(meant).otherwise("flags")), call.settings


def _rank_tallies(settings: Settings) -> tuple[pl.DataFrame, Settings]:
    unfit = [name for name in _FLAGS_FOR_ROWS if getattr(settings, name)]
    if settings.nulls != "branch":
        unfit.append(f"nulls {settings.nulls}")
    if not criterion_named(settings.criterion).has_classes:
        unfit.append(f"criterion {settings.criterion}")
    if unfit:
        raise click.UsageError(f"--{unfit[0]} needs the rows, and does not go with --tallies")
    tallies = scan_tallies(settings.inputs, settings)
    with naming_files(tallies):
        schemes = tally_format.schemes_of(tally_format.as_tally(tallies))
        features = replace(settings, target=None, by=()).resolved(schemes).features
        if len(features) < len(schemes):
            tallies = tallies.filter(pl.col("feature").is_in(features))
        options: dict[str, Any] = {"criterion": settings.criterion, "min_leaf": settings.min_leaf}
        ranking = pg.rank_tally(tallies, by=_by_in(tallies, settings), **options)
    target = next(iter(schemes.values())).target
    if settings.target and not spellings(settings.target, [target]):
        raise click.UsageError(f"the target of these tallies is {target!r}")
    settings = replace(settings, target=target)
    _check_case([tallies], settings)
    return ranking, settings


def _by_in(tallies: pl.LazyFrame, settings: Settings) -> Sequence[str]:
    own = [name for name in tallies.collect_schema() if name not in tally_format.COLUMNS]
    return Settings(inputs=(), by=settings.by).resolved(own).by


def _fail_on_flags(ranking: pl.DataFrame, flags: tuple[str, ...]) -> None:
    flagged = {flag: ranking.filter(pl.col("flags").list.contains(flag)) for flag in flags}
    for flag, rows in flagged.items():
        if rows.height:
            names = ", ".join(map(repr, rows["feature"].unique(maintain_order=True)))
            terminal.say(f"Flagged as {flag}: {names}")
    if any(rows.height for rows in flagged.values()):
        raise click.exceptions.Exit(FLAGGED_EXIT_CODE)


def select(settings: Settings) -> None:
    _check_plotting(settings)
    with call_on_inputs(settings) as call:
        options = call.shared() | call.splits_and_bins(is_always_binned=True)
        options |= {"k": settings.k, "keep": call.settings.keep, "criterion": settings.criterion}
        selection = pg.select_features(call.frame, call.target, features=call.features, **options)
        selection = selection.lazy().collect()
    if settings.plot:
        top = max(int(selection["selected"].sum()), CHARTED_FEATURES)
        chart = pg.plot_ranking(selection, top, target=call.settings.target)
        outputs.write_chart(chart, settings.plot)
    _deliver(selection, settings, terminal.show_selection)


def explain(settings: Settings) -> None:
    _check_plotting(settings)
    with call_on_inputs(settings) as call:
        options, features = _splitting(call) | call.splits_and_bins(), call.features
        # With one feature, a general --split can only mean that one.
        if (
            len(features) == 1
            and list(kinds := by_column(settings.split)) == [None]
            and kinds[None] != "auto"
        ):
            options["split"] = kinds[None]
        positive = None if settings.positive is None else _class_named(settings.positive, call)
        feature = features[0] if len(features) == 1 else features
        table = pg.branch_table(call.frame, feature, call.target, positive=positive, **options)
        table = table.lazy().collect()
    if settings.plot:
        named = table
        if len(features) == 1 and "feature" not in table.columns:
            name = pl.lit(call.settings.features[0]).alias("feature")
            named = table.clone().insert_column(table.columns.index("branch"), name)
        event = "" if settings.positive is None else f" = {settings.positive}"
        chart = pg.plot_branches(named, target=f"{call.settings.target}{event}")
        outputs.write_chart(chart, settings.plot)
    _deliver(table, settings, terminal.show_branches)


def _class_named(text: str, call: Call) -> object:
    """The class that reads as `text`, or else that text, which the library refuses."""
    whole = pg.branch_table(call.frame, call.target.is_null(), call.target, backend="polars")
    classes = whole.lazy().collect()["class_shares"][0].struct.field("class")
    return _value_named(text, classes)


def _value_named(text: str, values: pl.Series) -> object:
    by_text = dict(zip(as_text(values).fill_null(""), values, strict=True))
    for spelling in text, f"{text}.0", *spellings(text, by_text):
        if spelling in by_text:
            return by_text[spelling]
    return text


def tally(settings: Settings) -> None:
    like = scan_like(settings)
    with call_on_inputs(
        replace(settings, **Earlier.of(like).read_options()), "without a class"
    ) as call:
        features = [call.as_labels(name) for name in call.settings.features]
        options = call.shared() | {"bins": call.splits_and_bins(is_always_binned=True)["bins"]}
        counted = pg.tally(
            call.frame, call.target, features=features, by=call.by, like=like, **options
        )
        if like is not None:
            _check_case([like, counted.lazy()], call.settings)
    assert settings.output
    outputs.write_table(counted, settings.output)


def _check_case(tallies: Sequence[pl.LazyFrame], settings: Settings) -> None:
    classes = pl.concat(rows.select(pl.col("class").unique().cast(pl.String)) for rows in tallies)
    clash = case_clash(str(settings.target), classes.collect().to_series().drop_nulls())
    if clash and settings.case != "keep":
        raise ValueError(f"{clash}, which changes the classes of the tallies")


def drift(settings: Settings) -> None:
    _check_plotting(settings)
    tallies = scan_tallies(settings.inputs, settings)
    with naming_files(tallies):
        by, reference = _by_in(tally_format.as_tally(tallies), settings), None
        if settings.reference:
            keys = tallies.select(pl.selectors.by_name(by)).unique().collect()
            parts = (text.split(",", len(by) - 1) for text in settings.reference)
            groups = [tuple(map(_value_named, texts, keys)) for texts in parts]
            reference = groups if len(by) > 1 else [value for (value,) in groups]
        table = pg.drift(tallies, by, reference=reference)
    if settings.plot:
        outputs.write_chart(pg.plot_ranking(table), settings.plot)
    _deliver(table, settings, terminal.show_drift)


def compile_kernels() -> None:
    """Run jobs that need every kernel."""
    row = pl.int_range(1 << 18)
    table = pl.select(id=row.cast(pl.String), noise=row.hash(1), target=row.hash(2) % 2)
    pg.rank_features(table, "target", backend="numba")
    pg.rank_features(table, "target", bins=[0], backend="numba")
    too_long_for_one_batch = pl.concat([table.lazy().drop("id")] * 64)
    pg.rank_features(too_long_for_one_batch, "target", backend="numba").collect()
    terminal.say("The kernels are compiled.")


def _splitting(call: Call) -> dict[str, Any]:
    options = {name: getattr(call.settings, name) for name in ("nulls", "criterion", "min_leaf")}
    return options | call.shared() | {"by": call.by}


def _check_plotting(settings: Settings) -> None:
    if settings.plot and not (find_spec("altair") and find_spec("vl_convert")):
        raise click.UsageError("--plot needs the extra `plot`: pip install '.[plot]'")


def _deliver(table: pl.DataFrame, settings: Settings, show: Callable[[pl.DataFrame], None]) -> None:
    if settings.output:
        outputs.write_table(table, settings.output)
    if settings.output_format == "table":
        show(table)
    else:
        outputs.print_table(table, settings.output_format)
