"""From the paths on the command line to a frame that the library can rank."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import click
import polars as pl

from polars_gini._execution.faults import naming_files
from polars_gini._execution.local import Frame
from polars_gini._execution.progress import Progress
from polars_gini._execution.temporary import naming_full_folder
from polars_gini._reading import files
from polars_gini._reading.options import format_of
from polars_gini.cli import terminal
from polars_gini.cli.cleanup import temporary_folder
from polars_gini.cli.settings import Settings


class Input(NamedTuple):
    frame: Frame
    settings: Settings  # With the columns resolved.
    notes: list[str]  # What the reading guessed or passed over.


def open_input(settings: Settings, cleanup: ExitStack, shows_progress: bool) -> Input:
    """Open the inputs. `cleanup` holds the temporary files and the connection to a cluster."""
    if settings.scheduler:
        return _on_cluster(settings, cleanup)
    with naming_full_folder(), Progress(shows_progress) as progress:
        folder = cleanup.enter_context(temporary_folder("polars-gini-"))
        paths = files.find_files(settings.inputs, folder)
        _protect(paths, settings)
        found = files.open_files(settings.inputs, paths, settings, folder)
        try:
            settings = settings.resolved(found.columns)
        except click.UsageError as error:
            if isinstance(found, files.TypedFiles):
                raise
            end = "" if error.message.endswith(("?", ".")) else "."
            hint = (
                "If the header was misread, set --no-header, --skip-rows, --separator or --encoding"
            )
            raise click.UsageError(f"{error.message}{end} {hint}") from None
        frame, notes = found.read(
            list(dict.fromkeys([*settings.features, *settings.roles])), settings, progress
        )
    kept = frame.collect_schema()
    return Input(
        frame, replace(settings, features=tuple(n for n in settings.features if n in kept)), notes
    )


def scan_like(settings: Settings) -> pl.LazyFrame | None:
    """The tallies of --like. A folder may hold none yet, or the output of a day that is rerun."""
    if settings.like is None:
        return None
    if Path(settings.like).is_dir() and not any(files.matches(settings.like)):
        terminal.say(f"Note: {settings.like!r} holds no tally yet, so this is the first")
        return None
    may_replace = not Path(settings.like).is_file()
    try:
        return scan_tallies(
            [settings.like], replace(settings, output=None) if may_replace else settings
        )
    except FileNotFoundError as error:
        raise FileNotFoundError(f"{error}; for the first one, leave out --like") from None


def scan_tallies(inputs: Sequence[str], settings: Settings) -> pl.LazyFrame:
    paths = []
    for text in inputs:
        if not (found := [text] if "://" in text else list(files.matches(text))):
            raise FileNotFoundError(f"there is no tally at {text!r}")
        paths += found
    _protect(paths, settings)
    if any(format_of(path) not in ("parquet", "ipc") and "://" not in path for path in paths):
        raise click.UsageError(
            "tallies are Parquet or Arrow files, which `polars-gini tally` writes"
        )
    scans = [
        (pl.scan_ipc if format_of(path) == "ipc" else pl.scan_parquet)(path, glob="://" in path)
        for path in paths
    ]
    schemas = set()
    for scan in scans:
        with naming_files(scan):
            schemas.add(tuple(scan.collect_schema().items()))
    if len(schemas) > 1:  # The first days may have had no outcomes, and so no dtype for them.
        return pl.concat(scans, how="diagonal_relaxed")
    tallies = files.open_files(inputs, paths, settings, Path())
    assert isinstance(tallies, files.TypedFiles)
    return tallies.rows


def _on_cluster(settings: Settings, cleanup: ExitStack) -> Input:
    try:
        from distributed import Client
    except ImportError:
        raise click.UsageError(
            "--scheduler needs the extra `dask`: pip install '.[dask]'"
        ) from None
    from polars_gini.distributed import scan_files

    if any(text == "-" or format_of(text) not in ("parquet", None) for text in settings.inputs):
        raise click.UsageError("--scheduler reads Parquet files that the workers can see")
    # The workers have their own working directories.
    paths = [text if "://" in text else str(Path(text).absolute()) for text in settings.inputs]
    _protect([file for path in paths for file in files.matches(path)], settings)
    client = cleanup.enter_context(Client(settings.scheduler, timeout=10))
    scanned = scan_files(paths, client=client)
    return Input(scanned, settings.resolved(scanned.collect_schema()), [])


def _protect(paths: Iterable[str], settings: Settings) -> None:
    existing = [path for path in paths if Path(path).exists()]
    for output in filter(None, [settings.output, settings.plot]):
        if output.exists() and any(map(output.samefile, existing)):
            raise click.UsageError(f"{str(output)!r} is an input; write the result elsewhere")
