"""The `polars-gini` command: its subcommands, and its exit codes."""

from __future__ import annotations

from typing import Any

import click

from polars_gini.cli import flags
from polars_gini.cli.flags import with_flags
from polars_gini.cli.settings import Settings

_AS_FLAGS = {  # The library's advice, as the command spells it.
    "cast it to String": "name it in --categorical",
    "the variance criterion": "--criterion variance",
    'criterion="variance"': "--criterion variance",
    "split='multiway'": "--split COLUMN=multiway",
    "`like=`": "--like",
}


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="polars-gini")
def main() -> None:
    """Rank the columns of a table by how much each says about a target.

    Exit codes: 0 done, 1 bad data, 2 bad usage, 3 a flag that --fail-on names.
    """


@main.command()
@with_flags(flags.INPUTS, flags.COUNTING, flags.FEATURES, flags.BY, flags.SCORING, flags.CUTTING)
@click.option("--tallies", is_flag=True, help="INPUTS are files that `tally` wrote.")
@with_flags(flags.TOP, flags.FAIL_ON, flags.OUTPUT, flags.PLOT, flags.READING)
def rank(**arguments: Any) -> None:
    """Rank the columns of INPUTS: files, folders, globs, or - for stdin.

    COLUMNS may be separated by commas, or the option repeated.
    """
    _run("rank", Settings(**arguments))


@main.command()
@with_flags(flags.INPUTS, flags.COUNTING, flags.FEATURES, flags.SCORING)
@click.option(
    "-k",
    "--k",
    "--top",
    "k",
    type=click.IntRange(0),
    metavar="N",
    help="How many to select; the default is all that add more than chance.",
)
@with_flags(flags.columns("--keep", "Start from these."), flags.OUTPUT, flags.PLOT, flags.READING)
def select(**arguments: Any) -> None:
    """Select columns that do not repeat each other."""
    _run("select", Settings(**arguments))


@main.command()
@with_flags(flags.INPUTS, flags.COUNTING, flags.BY, flags.SCORING, flags.CUTTING)
@flags.columns(
    "--feature", "The columns to explain.", "--features", "-f", "features", required=True
)
@click.option("--positive", metavar="CLASS", help="Show this class's rate, lift, WoE and IV.")
@with_flags(flags.OUTPUT, flags.PLOT, flags.READING)
def explain(**arguments: Any) -> None:
    """Show the split of some features, branch by branch."""
    _run("explain", Settings(**arguments))


@main.command()
@with_flags(flags.INPUTS, flags.COUNTING, flags.FEATURES, flags.BY)
@click.option("--like", metavar="TALLIES", help="A file, folder or glob of tallies to add up with.")
@flags.file("--output", flags.TALLY_SUFFIXES, "Where to write the tally.", "-o", required=True)
@flags.READING
def tally(**arguments: Any) -> None:
    """Count INPUTS into a small file, for `rank --tallies` and `drift`."""
    _run("tally", Settings(**arguments))


@main.command()
@with_flags(
    flags.INPUTS, flags.columns("--by", "The tallies' columns to compare by.", required=True)
)
@click.option(
    "--reference",
    multiple=True,
    metavar="VALUE",
    help="The groups to compare with; the default is the first.",
)
@with_flags(flags.OUTPUT, flags.PLOT)
def drift(**arguments: Any) -> None:
    """Show how the features of some tallies move from group to group."""
    _run("drift", Settings(tallies=True, **arguments))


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
