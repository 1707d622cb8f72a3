"""Name the file behind a failed read, which Polars' own errors do not."""

from __future__ import annotations

import glob
import json
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

READ_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)


def unreadable(path: str, error: BaseException) -> OSError:
    return OSError(f"cannot read {path!r}: {_first_line(error)}")


@contextmanager
def naming_files(frame: pl.LazyFrame) -> Iterator[None]:
    """If reading `frame` fails, try its local files one by one, and blame the first that fails."""
    try:
        yield
    except READ_ERRORS as error:
        for scan in [] if isinstance(error, FileNotFoundError) else _scans_in(frame):
            _try_alone(scan, error)
        raise


def _try_alone(scan: dict[str, Any], cause: BaseException) -> None:
    """Blame a file only if it gives the very same error, alone or after the first file."""
    paths = [
        file for source in scan["sources"].get("Paths", []) for file in _files(source["inner"])
    ]
    read = _reader(*next(iter(scan["scan_type"].items())))
    if read is None:
        return
    for index, path in enumerate(paths):
        for trial in [[path], [paths[0], path]][: 1 + bool(index)]:
            try:
                deque(read(trial).collect_batches(), maxlen=0)
            except READ_ERRORS as error:
                if _first_line(error) == _first_line(cause):
                    context = f" (it conflicts with {paths[0]!r})" * (len(trial) > 1)
                    raise OSError(f"{unreadable(path, error)}{context}") from cause


def _reader(kind: str, details: Any) -> Callable[[list[str]], pl.LazyFrame] | None:
    if kind == "Csv":
        options = details["options"]
        layout = {name: options[name] for name in ("has_header", "skip_rows")}
        return partial(
            pl.scan_csv, glob=False, separator=chr(options["parse_options"]["separator"]), **layout
        )
    scans: dict[str, Callable[..., pl.LazyFrame]] = {"Parquet": pl.scan_parquet, "Ipc": pl.scan_ipc}
    return partial(scans[kind], glob=False) if kind in scans else None


def _first_line(error: BaseException) -> str:
    return str(error).partition("\n")[0]


def _files(pattern: str) -> list[str]:
    if Path(pattern).is_dir():
        pattern = f"{glob.escape(pattern)}/**/*"
    found = [pattern] if Path(pattern).is_file() else glob.glob(pattern, recursive=True)
    return sorted(path for path in found if Path(path).is_file())


def _scans_in(frame: pl.LazyFrame) -> list[dict[str, Any]]:
    """The plan's file scans. Its JSON form is the one public view that needs no readable file."""
    scans: list[dict[str, Any]] = []

    def note(node: dict[str, Any]) -> dict[str, Any]:
        if "sources" in node and "scan_type" in node:
            scans.append(node)
        return node

    # A plan that cannot be shown just keeps Polars' own error.
    with warnings.catch_warnings(action="ignore"), suppress(Exception):
        json.loads(frame.serialize(format="json"), object_hook=note)
    return scans
