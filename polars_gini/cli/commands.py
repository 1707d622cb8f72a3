"""What `rank` and `explain` do: read, call the library, say what was read, and write."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from importlib.util import find_spec
from typing import Any

import click
import polars as pl

from polars_gini import branch_table, plot_ranking, rank_features
from polars_gini._columns import ORDERED_SPLITS, as_expr, may_be_continuous, split_for, without_nan
from polars_gini._counting.sources import Frame
from polars_gini.cli import outputs, terminal
from polars_gini.cli.inputs import open_input
from polars_gini.cli.settings import Settings

MOST_LISTED_CLASSES = 8


def rank(settings: Settings) -> None:
    if settings.plot and not (find_spec("altair") and find_spec("vl_convert")):
        raise click.UsageError("--plot needs the extra `plot`: pip install '.[plot]'")
    ranking = _compute(
        settings,
        lambda frame, features, splits, **options: rank_features(
            frame, features=features, split=splits, **options
        ),
    )
    if settings.plot:
        outputs.write_chart(plot_ranking(ranking, settings.top or 20), settings.plot)
    if settings.top:
        ranking = ranking.filter(pl.col("rank") <= settings.top)
    _deliver(ranking, settings, terminal.show_ranking)


def explain(settings: Settings) -> None:
    def branches(
        frame: Frame, features: list[pl.Expr], splits: dict[str, Any], **options: Any
    ) -> Frame:
        if len(features) != 1:
            raise click.UsageError("--feature takes one column")
        return branch_table(frame, features[0], split=next(iter(splits.values())), **options)

    _deliver(_compute(settings, branches), settings, terminal.show_branches)


def _deliver(table: pl.DataFrame, settings: Settings, show: Callable[[pl.DataFrame], None]) -> None:
    if settings.output:
        outputs.write_table(table, settings.output)
    if settings.output_format == "table":
        show(table)
    else:
        outputs.print_table(table, settings.output_format)


def _compute(settings: Settings, function: Callable[..., Frame]) -> pl.DataFrame:
    with ExitStack() as cleanup:
        progress = cleanup.enter_context(terminal.Progress())
        frame, settings, notes = open_input(settings, cleanup, progress)
        schema = frame.collect_schema()

        def column(name: str) -> pl.Expr:
            return _column(name, schema[name], settings)

        target = column(settings.target)
        if settings.target in settings.categorical and may_be_continuous(schema[settings.target]):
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
    return table  # type: ignore[no-any-return]


def _column(name: str, dtype: pl.DataType, settings: Settings) -> pl.Expr:
    """A column with --missing and --case applied, as they must be to typed cells too."""
    values, words = as_expr(name, "column"), pl.Series(settings.missing, dtype=pl.String)
    is_text = dtype in (pl.String, pl.Categorical, pl.Enum)
    if settings.missing and (is_text or dtype.is_numeric()):
        common = pl.String if is_text else pl.Float64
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
    from polars_gini.cli.conversion import case_clash

    schema = frame.collect_schema()
    dtype = pl.LazyFrame(schema=schema).select(target).collect_schema().dtypes()[0]
    counts = without_nan(target, dtype).is_not_null()
    if settings.weights:
        counts &= as_expr(settings.weights, "weights").cast(pl.Float64) > 0
    label = pl.when(counts).then(counts if settings.criterion == "variance" else target)
    # Split on itself, the target gives one branch per class, and one for the rows left out.
    classes = (
        branch_table(frame, label, counts, split="multiway", backend=settings.backend)
        .lazy()
        .collect()
    )
    kept = classes.filter(pl.col("class_shares").list.first().struct.field("class"))
    if not settings.case and (clash := case_clash(settings.target, set(kept["branch"]))):
        raise ValueError(f"{clash}, which changes the target's classes")

    rows = int(classes["rows"].sum())
    line = f"Read {rows:,} rows, left out {rows - int(kept['rows'].sum()):,}; {settings.target}"
    if settings.criterion == "variance":
        return f"{line} is numeric"
    commonest = kept.sort("rows", descending=True, maintain_order=True).head(MOST_LISTED_CLASSES)
    listed = ", ".join(
        f"{name} ({count:,})" for name, count in commonest.select("branch", "rows").rows()
    )
    return f"{line} has {kept.height:,} class{'es' * (kept.height > 1)}: {listed}" + ", ..." * (
        kept.height > commonest.height
    )
