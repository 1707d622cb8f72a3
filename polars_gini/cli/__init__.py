"""The `polars-gini` command: its arguments, and its exit codes."""

from __future__ import annotations

import codecs
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

import click

from polars_gini._request.options import FLAGS, MAX_BINS, Backend, Nulls, check_min_leaf
from polars_gini._scoring.criteria import CriterionName
from polars_gini.cli.settings import CHART_SUFFIXES, INPUT_FORMATS, TABLE_SUFFIXES, Settings

Command = Callable[..., None]

_AS_FLAGS = {  # the library's advice, as the command spells it
    "cast it to String": "name it in --categorical",
    "the variance criterion": "--criterion variance",
    'criterion="variance"': "--criterion variance",
    "split='multiway'": "--split COLUMN=multiway",
}


def _path_ending_in(suffixes: tuple[str, ...]) -> dict[str, Any]:
    def check(context: click.Context, option: click.Parameter, path: Path | None) -> Path | None:
        if path and path.suffix.lower() not in suffixes:
            raise click.BadParameter(f"it must end in one of {', '.join(suffixes)}")
        if path and not path.parent.is_dir():
            raise click.BadParameter(f"there is no folder {str(path.parent)!r}")
        return path

    return {"type": click.Path(dir_okay=False, path_type=Path), "callback": check}


def _encoding(context: click.Context, option: click.Parameter, name: str) -> str:
    try:
        "".encode(name)
        return codecs.lookup(name).name
    except LookupError:
        raise click.BadParameter(f"{name!r} is not an encoding; try cp1252 or utf-16") from None


def _separator(context: click.Context, option: click.Parameter, text: str | None) -> str | None:
    text = "\t" if text in ("tab", r"\t") else text
    if text is not None and not (len(text) == 1 and text.isascii()):
        raise click.BadParameter("it must be one character, or 'tab'")
    return text


def _min_leaf(context: click.Context, option: click.Parameter, text: str) -> int | float:
    try:
        value = int(text) if text.strip().isdecimal() else float(text)
        check_min_leaf(value)
    except ValueError:
        raise click.BadParameter("it must be a number of rows, or a share below 0.5") from None
    return value


def _flags(
    context: click.Context, option: click.Parameter, texts: tuple[str, ...]
) -> tuple[str, ...]:
    words = [
        re.sub("[-_ ]+", " ", word.strip().lower()) for text in texts for word in text.split(",")
    ]
    for word in set(words).difference(FLAGS):
        raise click.BadParameter(f"{word!r} is not one of {', '.join(map(repr, FLAGS))}")
    return tuple(dict.fromkeys(words))


def _choice(*choices: str) -> dict[str, Any]:
    return {"type": click.Choice(choices), "default": choices[0], "show_default": True}


_COLUMNS: dict[str, Any] = {"multiple": True, "metavar": "COLUMNS"}
_SHARED = [
    click.argument("inputs", nargs=-1, required=True),
    click.option("--target", "-t", required=True, metavar="COLUMN", help="The column to predict."),
    click.option("--by", **_COLUMNS, help="Work within each group of these columns."),
    click.option("--weights", metavar="COLUMN", help="A column of row weights."),
    click.option("--categorical", **_COLUMNS, help="Numbers that are really codes."),
    click.option(
        "--split",
        multiple=True,
        metavar="[COLUMN=]KIND",
        help="auto, multiway, threshold, subset or bins.",
    ),
    click.option(
        "--criterion", **_choice(*get_args(CriterionName)), help="variance is for a numeric target."
    ),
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
    click.option(
        "--bins",
        type=click.IntRange(2, MAX_BINS),
        default=10,
        metavar="N",
        help="How many bins --split bins makes.  [default: 10]",
    ),
    click.option("--backend", **_choice(*get_args(Backend)), help="What counts the rows."),
    click.option(
        "--scheduler", metavar="ADDRESS", help="Count Parquet files on this Dask cluster."
    ),
    click.option(
        "--format", "output_format", **_choice("table", "csv", "json"), help="What goes to stdout."
    ),
    click.option(
        "--output",
        "-o",
        **_path_ending_in(TABLE_SUFFIXES),
        help="Also write the result here, in the format of the extension.",
    ),
    click.option(
        "--input-format",
        type=click.Choice(list(INPUT_FORMATS)),
        help="For stdin or an unusual extension.",
    ),
    click.option(
        "--encoding",
        default="utf-8",
        callback=_encoding,
        metavar="NAME",
        help="Of text files.  [default: utf-8]",
    ),
    click.option(
        "--separator",
        callback=_separator,
        metavar="CHARACTER",
        help="Between cells, if the one found is wrong.",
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
    click.option("--no-quotes", is_flag=True, help="Take quote marks in a CSV as letters."),
    click.option(
        "--sheet", metavar="NAME", help="The sheet of a workbook; the default is the first."
    ),
    click.option(
        "--missing", multiple=True, metavar="WORD", help="A word that means missing, in any column."
    ),
    click.option(
        "--decimal",
        type=click.Choice(["point", "comma"]),
        help="The decimal mark, where 1,234 could be either.",
    ),
    click.option(
        "--date-order",
        type=click.Choice(["day", "month", "year"]),
        help="Which comes first in 01/02/2024.",
    ),
    click.option(
        "--case",
        type=click.Choice(["keep", "fold"]),
        help="Whether Yes and yes are two labels or one.",
    ),
    click.option(
        "--ragged",
        type=click.Choice(["skip"]),
        help="Leave out rows with too few or too many cells.",
    ),
    click.option(
        "--duplicates",
        type=click.Choice(["number"]),
        help="Tell repeated headers apart as a, a_2, a_3...",
    ),
]


def _with_shared_options(command: Command) -> Command:
    for option in reversed(_SHARED):
        command = option(command)
    return command


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="polars-gini")
def main() -> None:
    """Rank the columns of a table by how much each says about a target.

    Exit codes: 0 done, 1 bad data, 2 bad usage, 3 a flag that --fail-on names.
    """


@main.command()
@_with_shared_options
@click.option("--features", **_COLUMNS, help="Rank only these.")
@click.option("--exclude", **_COLUMNS, help="Leave these out.")
@click.option("--top", type=click.IntRange(1), metavar="N", help="Keep the best N, in each group.")
@click.option(
    "--plot", **_path_ending_in(CHART_SUFFIXES), help="Draw the ranking as PNG, SVG or HTML."
)
@click.option(
    "--fail-on",
    multiple=True,
    callback=_flags,
    metavar="FLAG",
    help=f"Exit with 3, after the output, if a feature has this flag: {', '.join(FLAGS)}.",
)
def rank(**arguments: Any) -> None:
    """Rank the columns of INPUTS: files, folders, globs, or - for stdin.

    COLUMNS may be separated by commas, or the option repeated.
    """
    _run("rank", Settings(**arguments))


@main.command()
@_with_shared_options
@click.option("--feature", "-f", required=True, metavar="COLUMN", help="The column to explain.")
def explain(feature: str, **arguments: Any) -> None:
    """Show one feature's split, branch by branch."""
    _run("explain", Settings(features=(feature,), **arguments))


@main.command("compile")
def compile_kernels() -> None:
    """Compile the kernels into Numba's cache, so that no later job has to."""
    from polars_gini.cli import commands

    commands.compile_kernels()


def _run(name: str, settings: Settings) -> None:
    from polars_gini._execution.faults import READ_ERRORS
    from polars_gini.cli import commands
    from polars_gini.cli.terminal import printable

    try:
        getattr(commands, name)(settings)
    except (BrokenPipeError, click.exceptions.Exit):
        raise  # click ends quietly.
    except click.UsageError as error:
        raise click.UsageError(printable(error.message)) from None
    except (ValueError, TypeError, RuntimeError, *READ_ERRORS) as error:
        # Polars appends the plan that failed, which means nothing to someone at a shell.
        message = str(error).split("\n\n")[0]
        for advice, flag in _AS_FLAGS.items():
            message = message.replace(advice, flag)
        raise click.ClickException(printable(message)) from None
