"""What the commands do: read, call the library, say what was read, and write."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from importlib.util import find_spec
from typing import Any

import click
import polars as pl

from polars_gini import branch_table, plot_ranking, rank_features
from polars_gini._execution.local import Frame
from polars_gini._request.columns import as_expr
from polars_gini._request.levels import without_nan
from polars_gini._request.options import ORDERED_SPLITS
from polars_gini._request.planning import split_for
from polars_gini.cli import outputs, terminal
from polars_gini.cli.inputs import open_input
from polars_gini.cli.settings import Settings

MAX_LISTED_CLASSES = 8
FLAGGED_EXIT_CODE = 3


def rank(settings: Settings) -> None:
    if settings.plot and not (find_spec("altair") and find_spec("vl_convert")):
        raise click.UsageError("--plot needs the extra `plot`: pip install '.[plot]'")
    ranking, settings = _compute(
        settings,
        lambda frame, features, splits, **options: rank_features(
            frame, features=features, split=splits, **options
        ),
    )
    # Columns that --categorical names hold numbers as text on purpose.
    meant = pl.col("flags").list.filter(pl.element() != "numbers as text")
    is_code = pl.col("feature").is_in(pl.Series(settings.categorical, dtype=pl.String).implode())
    ranking = ranking.with_columns(pl.when(is_code).then(meant).otherwise("flags"))
    if settings.plot:
        outputs.write_chart(plot_ranking(ranking, settings.top or 20), settings.plot)
    shown = ranking.filter(pl.col("rank") <= settings.top) if settings.top else ranking
    _deliver(shown, settings, terminal.show_ranking)
    _fail_on_flags(ranking, settings.fail_on)


def _fail_on_flags(ranking: pl.DataFrame, flags: tuple[str, ...]) -> None:
    flagged = {flag: ranking.filter(pl.col("flags").list.contains(flag)) for flag in flags}
    for flag, rows in flagged.items():
        if rows.height:
            names = ", ".join(map(repr, rows["feature"].unique(maintain_order=True)))
            terminal.say(f"Flagged as {flag}: {names}")
    if any(rows.height for rows in flagged.values()):
        raise click.exceptions.Exit(FLAGGED_EXIT_CODE)


def compile_kernels() -> None:
    """Run jobs that need every kernel."""
    row = pl.int_range(1 << 18)
    table = pl.select(id=row.cast(pl.String), noise=row.hash(1), target=row.hash(2) % 2)
    rank_features(table, "target", backend="numba")
    too_long_for_one_batch = pl.concat([table.lazy().drop("id")] * 64)
    rank_features(too_long_for_one_batch, "target", backend="numba").collect()
    terminal.say("The kernels are compiled.")


def explain(settings: Settings) -> None:
    def branches(
        frame: Frame, features: list[pl.Expr], splits: dict[str, Any], **options: Any
    ) -> Frame:
        if len(features) != 1:
            raise click.UsageError("--feature takes one column")
        # With one feature, a general --split can only mean that one.
        split = next(iter(splits.values()))
        if list(settings.splits) == [None] and settings.splits[None] != "auto":
            split = settings.splits[None]
        return branch_table(frame, features[0], split=split, **options)

    _deliver(*_compute(settings, branches), terminal.show_branches)


def _deliver(table: pl.DataFrame, settings: Settings, show: Callable[[pl.DataFrame], None]) -> None:
    if settings.output:
        outputs.write_table(table, settings.output)
    if settings.output_format == "table":
        show(table)
    else:
        outputs.print_table(table, settings.output_format)


def _compute(settings: Settings, function: Callable[..., Frame]) -> tuple[pl.DataFrame, Settings]:
    """The table, and the settings with their columns resolved."""
    with ExitStack() as cleanup:
        progress = cleanup.enter_context(terminal.Progress())
        frame, settings, notes = open_input(settings, cleanup, progress)
        schema = frame.collect_schema()

        def column(name: str) -> pl.Expr:
            return _column(name, schema[name], settings)

        target = column(settings.target)
        if (
            settings.target in settings.categorical
            and schema[settings.target].is_numeric()
            and settings.criterion != "variance"
        ):
            target = without_nan(target, schema[settings.target]).cast(pl.String)
        table = function(
            progress.watching(frame),
            [column(name) for name in settings.features],
            {name: _split(name, schema[name], settings) for name in settings.features},
            target=target,
            by=[column(name) for name in settings.by],
            weights=settings.weights,
            **{
                name: getattr(settings, name)
                for name in ("nulls", "criterion", "min_leaf", "bins", "backend")
            },
        )
        table = table.lazy().collect()
        summary = _summary(frame, target, settings)
    for line in [*(f"Note: {note}" for note in notes), summary]:
        terminal.say(line)
    return table, settings


def _column(name: str, dtype: pl.DataType, settings: Settings) -> pl.Expr:
    """A column with --missing and --case applied, as they must be to typed cells too."""
    values = as_expr(name, "column")
    is_text = dtype in (pl.String, pl.Categorical, pl.Enum)
    if settings.missing and (is_text or dtype.is_numeric()):
        common = pl.String if is_text else pl.Float64
        words = pl.Series(settings.missing, dtype=pl.String)
        markers = words.cast(common, strict=False).drop_nulls().to_list()
        values = pl.when(~values.cast(common).is_in(markers)).then(values)
    return (
        values.cast(pl.String).str.to_lowercase() if is_text and settings.case == "fold" else values
    )


def _split(name: str, dtype: pl.DataType, settings: Settings) -> str:
    """A column's own --split, or else the general one if it suits the column."""
    usual = "multiway" if name in settings.categorical else split_for(name, dtype, "auto")
    general = settings.splits.get(None, "auto")
    suits = general == "multiway" or (general in ORDERED_SPLITS) == (usual in ORDERED_SPLITS)
    return settings.splits.get(name, general if suits and general != "auto" else usual)


def _summary(frame: Frame, target: pl.Expr, settings: Settings) -> str:
    """The line that says what was read. It refuses classes that differ only in letter case."""
    from polars_gini._reading.conversion import case_clash

    schema = frame.collect_schema()
    dtype = pl.LazyFrame(schema=schema).select(target).collect_schema().dtypes()[0]
    counts = without_nan(target, dtype).is_not_null()
    if settings.weights:
        counts &= as_expr(settings.weights, "weights").cast(pl.Float64) > 0
    label = pl.when(counts).then(counts if settings.criterion == "variance" else target)
    # Split on itself, the target gives one branch per class, and one for the rows left out.
    table = branch_table(frame, label, counts, split="multiway", backend="polars")
    classes = table.lazy().collect()
    kept = classes.filter(pl.col("class_shares").list.first().struct.field("class"))
    if not settings.case and (clash := case_clash(settings.target, set(kept["branch"]))):
        raise ValueError(f"{clash}, which changes the target's classes")

    rows = int(classes["rows"].sum())
    line = f"Read {rows:,} rows, left out {rows - int(kept['rows'].sum()):,}; {settings.target}"
    if settings.criterion == "variance":
        return f"{line} is numeric"
    commonest = kept.sort("rows", descending=True, maintain_order=True).head(MAX_LISTED_CLASSES)
    listed = ", ".join(
        f"{name} ({count:,})" for name, count in commonest.select("branch", "rows").rows()
    )
    noun = "classes" if kept.height > 1 else "class"
    more = ", ..." if kept.height > commonest.height else ""
    return f"{line} has {kept.height:,} {noun}: {listed}{more}"
