"""From the paths on the command line to a frame that the library can rank."""

from __future__ import annotations

import glob
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import click
import polars as pl

from polars_gini._execution.faults import naming_files
from polars_gini._execution.local import Frame
from polars_gini._execution.temporary import naming_full_folder
from polars_gini._reading.options import spellings
from polars_gini.cli.cleanup import temporary_folder
from polars_gini.cli.settings import INPUT_FORMATS, Settings
from polars_gini.cli.terminal import Progress


class Input(NamedTuple):
    frame: Frame
    settings: Settings  # with the columns resolved
    notes: list[str]  # what the reading passed over


def open_input(settings: Settings, cleanup: ExitStack, progress: Progress) -> Input:
    """Open the inputs. `cleanup` holds the temporary files and the connection to a cluster."""
    if settings.scheduler:
        return _on_cluster(settings, cleanup)
    with naming_full_folder():
        return _open_here(
            settings, cleanup.enter_context(temporary_folder("polars-gini-")), progress
        )


def _open_here(settings: Settings, folder: Path, progress: Progress) -> Input:
    paths = [path for text in settings.inputs for path in _expand(text, folder)]
    _protect(paths, settings)
    kinds = {settings.input_format or _format_of(path) or _usual_format(path) for path in paths}
    if len(kinds) > 1:
        raise click.UsageError(f"the inputs mix {' and '.join(sorted(kinds))}; give one kind")
    (kind,) = kinds
    # As in Polars, `key=value` folders count only below a single folder that is given alone.
    root = (
        settings.inputs[0]
        if len(settings.inputs) == 1 and Path(settings.inputs[0]).is_dir()
        else None
    )
    if kind == "ipc-stream":
        paths = [_as_ipc_file(path, folder / f"{i}.arrow") for i, path in enumerate(paths)]
        kind, root = "ipc", None

    if kind in ("parquet", "ipc"):
        frame = _scan(pl.scan_parquet if kind == "parquet" else pl.scan_ipc, paths, root)
        with naming_files(frame):
            return Input(frame, settings.resolved(frame.collect_schema()), [])

    from polars_gini._reading import conversion, formats

    sheets = [formats.open_table(path, kind, settings, folder) for path in paths]
    if root:
        sheets = [sheet.with_constants(_hive_keys(sheet.path, root)) for sheet in sheets]
    try:
        settings = settings.resolved(sheets[0].names)
    except click.UsageError as error:
        hint = "If the header was misread, set --no-header, --skip-rows, --separator or --encoding"
        raise click.UsageError(f"{error.message.rstrip('.')}. {hint}".replace("?.", "?")) from None
    extra = {
        name for sheet in sheets[1:] for name in sheet.names if not spellings(name, sheets[0].names)
    }
    frame, notes = conversion.convert(sheets, settings, folder, progress)
    notes += [f"the column {name!r} is left out: the first file lacks it" for name in sorted(extra)]
    kept = frame.collect_schema()
    settings = replace(settings, features=tuple(name for name in settings.features if name in kept))
    return Input(frame, settings, [note for sheet in sheets for note in sheet.notes()] + notes)


def _scan(scan: Callable[..., pl.LazyFrame], paths: list[str], root: str | None) -> pl.LazyFrame:
    if any("://" in path for path in paths):
        return scan(paths[0] if len(paths) == 1 else paths)
    if root and "=" in root:  # Given the files, Polars would take keys from above the root too.
        return scan(root, glob=False)
    return scan(paths, glob=False, hive_partitioning=root is not None)


def _hive_keys(path: str, root: str) -> dict[str, str | None]:
    folders = (name.partition("=") for name in Path(path).parent.relative_to(root).parts)
    return {
        key: None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for key, is_key, value in folders
        if is_key
    }


def _usual_format(path: str) -> str:
    """For a path without a known extension. A URL is then a folder, as of Parquet files."""
    return "parquet" if "://" in path else "csv"


def _on_cluster(settings: Settings, cleanup: ExitStack) -> Input:
    try:
        from distributed import Client
    except ImportError:
        raise click.UsageError(
            "--scheduler needs the extra `dask`: pip install '.[dask]'"
        ) from None
    from polars_gini.distributed import scan_files

    if any(text == "-" or _format_of(text) not in ("parquet", None) for text in settings.inputs):
        raise click.UsageError("--scheduler reads Parquet files that the workers can see")
    # The workers have their own working directories.
    paths = [text if "://" in text else str(Path(text).absolute()) for text in settings.inputs]
    _protect([file for path in paths for file in _matches(path)], settings)
    client = cleanup.enter_context(Client(settings.scheduler, timeout=10))
    files = scan_files(paths, client=client)
    return Input(files, settings.resolved(files.collect_schema()), [])


def _as_ipc_file(stream: str, copy: Path) -> str:
    import pyarrow as pa

    pl.scan_arrow_c_stream(pa.ipc.open_stream(stream)).sink_ipc(copy)
    return str(copy)


def _expand(text: str, folder: Path) -> list[str]:
    if "://" in text:
        return [text]
    if text == "-" or Path(text).is_fifo():
        # A pipe can be read once, and the job may need several passes.
        copy = folder / ("stdin" if text == "-" else Path(text).name)
        with copy.open("wb") as spool, click.open_file(text, "rb") as pipe:
            shutil.copyfileobj(sys.stdin.buffer if text == "-" else pipe, spool)
        return [str(copy)]
    if found := list(_matches(text)):
        return found
    raise FileNotFoundError(f"there is no table at {text!r}")


def _matches(text: str) -> Iterator[str]:
    for match in [text] if Path(text).exists() else sorted(glob.glob(text, recursive=True)):
        if not Path(match).is_dir():
            yield match
            continue
        for path in sorted(Path(match).rglob("*")):
            is_hidden = any(
                part.startswith((".", "_", "~$")) for part in path.relative_to(match).parts
            )
            if path.is_file() and _format_of(str(path)) and not is_hidden:
                yield str(path)


def _format_of(path: str) -> str | None:
    suffix = Path(path.lower().removesuffix(".gz")).suffix
    return next((kind for kind, suffixes in INPUT_FORMATS.items() if suffix in suffixes), None)


def _protect(paths: list[str], settings: Settings) -> None:
    for output in filter(None, [settings.output, settings.plot]):
        if output.exists() and any(Path(p).exists() and output.samefile(p) for p in paths):
            raise click.UsageError(f"{str(output)!r} is an input; write the result elsewhere")
