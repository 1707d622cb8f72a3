"""The command's flags, in the groups that its subcommands share."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

import click

from polars_gini._reading.options import CHOICES, check_encoding, check_separator
from polars_gini._request.options import FLAGS, Backend, Nulls, check_min_leaf
from polars_gini._scoring.criteria import CriterionName

Command = Callable[..., None]
Flag = Callable[[Command], Command]

TALLY_SUFFIXES = (".parquet", ".arrow", ".ipc", ".feather")
TABLE_SUFFIXES = (".csv", ".tsv", ".json", ".ndjson", ".jsonl", *TALLY_SUFFIXES)
CHART_SUFFIXES = (".png", ".svg", ".html")


def with_flags(*flags: Flag) -> Flag:
    def decorate(command: Command) -> Command:
        for flag in reversed(flags):
            command = flag(command)
        return command

    return decorate


def columns(name: str, words: str, *aliases: str, **more: Any) -> Flag:
    return click.option(name, *aliases, multiple=True, metavar="COLUMNS", help=words, **more)


def file(name: str, suffixes: tuple[str, ...], words: str, *aliases: str, **more: Any) -> Flag:
    def check(context: click.Context, option: click.Parameter, path: Path | None) -> Path | None:
        if path and path.suffix.lower() not in suffixes:
            raise click.BadParameter(f"it must end in one of {', '.join(suffixes)}")
        if path and not path.parent.is_dir():
            raise click.BadParameter(f"there is no folder {str(path.parent)!r}")
        return path

    kind = click.Path(dir_okay=False, path_type=Path)
    return click.option(name, *aliases, type=kind, callback=check, help=words, **more)


def _checked(check: Callable[[Any], None]) -> Callable[..., Any]:
    def callback(context: click.Context, option: click.Parameter, value: Any) -> Any:
        try:
            check(value)
        except ValueError as error:
            raise click.BadParameter(str(error)) from None
        return value

    return callback


def _min_leaf(context: click.Context, option: click.Parameter, text: str) -> int | float:
    try:
        value = int(text) if text.strip().isdecimal() else float(text)
        check_min_leaf(value)
    except ValueError:
        raise click.BadParameter("it must be a number of rows, or a share below 0.5") from None
    return value


def _flag_names(
    context: click.Context, option: click.Parameter, texts: tuple[str, ...]
) -> tuple[str, ...]:
    words = [
        re.sub("[-_ ]+", " ", word.strip().lower()) for text in texts for word in text.split(",")
    ]
    if unknown := set(words).difference(FLAGS):
        raise click.BadParameter(f"{min(unknown)!r} is not one of {', '.join(map(repr, FLAGS))}")
    return tuple(dict.fromkeys(words))


def _choice(*choices: str) -> dict[str, Any]:
    return {"type": click.Choice(choices), "default": choices[0], "show_default": True}


def _reading_choice(name: str, words: str) -> Flag:
    return click.option(f"--{name.replace('_', '-')}", type=click.Choice(CHOICES[name]), help=words)


INPUTS = click.argument("inputs", nargs=-1, required=True)
BY = columns("--by", "Work within each group of these columns.")
FEATURES = with_flags(
    columns("--features", "Use only these."), columns("--exclude", "Leave these out.")
)
TOP = click.option(
    "--top", type=click.IntRange(1), metavar="N", help="Keep the best N, in each group."
)
PLOT = file("--plot", CHART_SUFFIXES, "Also draw the result as PNG, SVG or HTML.")
FAIL_ON = click.option(
    "--fail-on",
    multiple=True,
    callback=_flag_names,
    metavar="FLAG",
    help=f"Exit with 3, after the output, if a feature has this flag: {', '.join(FLAGS)}.",
)
COUNTING = with_flags(
    click.option("--target", "-t", metavar="COLUMN", help="The column to predict."),
    click.option("--weights", metavar="COLUMN", help="A column of row weights."),
    click.option("--counts", metavar="COLUMN", help="A column of how many rows each stands for."),
    columns("--categorical", "Numbers that are really codes."),
    click.option(
        "--bins",
        multiple=True,
        metavar="[COLUMN=]BINS",
        help="A number of bins, or edges such as 18,30,65.",
    ),
    click.option("--backend", **_choice(*get_args(Backend)), help="What counts the rows."),
    click.option(
        "--scheduler", metavar="ADDRESS", help="Count Parquet files on this Dask cluster."
    ),
)
SCORING = with_flags(
    click.option(
        "--split",
        multiple=True,
        metavar="[COLUMN=]KIND",
        help="auto, multiway, threshold, subset or bins.",
    ),
    click.option(
        "--criterion", **_choice(*get_args(CriterionName)), help="variance is for a numeric target."
    ),
)
CUTTING = with_flags(
    click.option(
        "--nulls", **_choice(*get_args(Nulls)), help="What a feature's missing values do."
    ),
    click.option(
        "--min-leaf",
        default="1",
        callback=_min_leaf,
        metavar="N",
        help="The fewest rows on a side of a two-way split, or a share below 0.5.",
    ),
)
OUTPUT = with_flags(
    click.option(
        "--format", "output_format", **_choice("table", "csv", "json"), help="What goes to stdout."
    ),
    file(
        "--output",
        TABLE_SUFFIXES,
        "Also write the result here, in the format of the extension.",
        "-o",
    ),
)
READING = with_flags(
    _reading_choice("input_format", "For stdin or an unusual extension."),
    click.option(
        "--encoding",
        default="utf-8",
        callback=_checked(check_encoding),
        metavar="NAME",
        help="Of text files.  [default: utf-8]",
    ),
    click.option(
        "--separator",
        callback=_checked(check_separator),
        metavar="CHARACTER",
        help="Between cells, if the one found is wrong; also 'tab' or 'spaces'.",
    ),
    click.option(
        "--skip-rows",
        type=click.IntRange(0),
        metavar="N",
        help="Rows above the header, if the count found is wrong.",
    ),
    click.option(
        "--header/--no-header", default=None, help="Without one, columns are column_0, column_1..."
    ),
    click.option(
        "--header-rows",
        type=click.IntRange(1, 100),
        metavar="N",
        help="Rows of the header, with any of units or types below the names.",
    ),
    _reading_choice("extra_cell", "Which cell has no name, if each row has one too many."),
    click.option("--no-quotes", is_flag=True, help="Take quote marks in a CSV as letters."),
    _reading_choice("escape", "What stands before a quote mark inside a quoted cell."),
    click.option(
        "--sheet", metavar="NAME", help="Of a workbook; the default has the target in its header."
    ),
    click.option(
        "--missing", multiple=True, metavar="WORD", help="A word that means missing, in any column."
    ),
    _reading_choice("decimal", "The decimal mark, where 1,234 could be either."),
    _reading_choice("date_order", "Which comes first in 01/02/2024."),
    _reading_choice("case", "Whether Yes and yes are two labels or one."),
    _reading_choice("ragged", "Leave out rows with too few or too many cells."),
    _reading_choice("duplicates", "Number repeated headers even where a flag names one."),
)
