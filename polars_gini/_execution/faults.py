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
# What only a file's contents can show. Any other error costs no more than a look at each header.
_DECODING_ERRORS = (
    "parquet:",
    "could not parse",
    "found more fields",
    "invalid utf-8",
    "out-of-spec",
)

Scan = Callable[[list[str]], pl.LazyFrame]


def unreadable(path: str, error: BaseException) -> OSError:
    return OSError(f"cannot read {path!r}: {_first_line(error)}")


@contextmanager
def naming_files(frame: pl.LazyFrame) -> Iterator[None]:
    """If reading `frame` fails, blame the local file that fails in the same way, if one does."""
    try:
        yield
    except (FileNotFoundError, pl.exceptions.InvalidOperationError):
        raise
    except READ_ERRORS as error:
        for scan, paths in _scans_in(frame):
            if fault := _find_fault(scan, paths, error):
                raise fault from error
        raise


def _find_fault(scan: Scan, paths: list[str], cause: BaseException) -> OSError | None:
    def fails_alike(action: Callable[[pl.LazyFrame], object], *trial: str) -> bool:
        try:
            action(scan(list(trial)))
        except READ_ERRORS as error:
            return _first_line(error) == _first_line(cause)
        return False

    schemas = {}
    for path in paths:
        try:
            schemas[path] = scan([path]).collect_schema()
        except READ_ERRORS as error:
            if _is_decoding_error(cause) or _first_line(error) == _first_line(cause):
                return unreadable(path, error)

    def read(frame: pl.LazyFrame) -> None:
        deque(frame.collect_batches(engine="streaming"), maxlen=0)

    first = next(iter(schemas), "")
    for path, schema in schemas.items():
        if schema != schemas[first] and fails_alike(read, first, path):
            return OSError(f"{unreadable(path, cause)} (it conflicts with {first!r})")
    if _is_decoding_error(cause):
        return next((unreadable(path, cause) for path in schemas if fails_alike(read, path)), None)
    return None


def _is_decoding_error(error: BaseException) -> bool:
    return any(words in str(error).lower() for words in _DECODING_ERRORS)


def _first_line(error: BaseException) -> str:
    return str(error).partition("\n")[0]


def _scans_in(frame: pl.LazyFrame) -> list[tuple[Scan, list[str]]]:
    """The plan's scans of local files. Its JSON is the one public view that reads no file."""
    scans = []

    def note(node: dict[str, Any]) -> dict[str, Any]:
        if "sources" in node and "scan_type" in node:
            patterns = [source["inner"] for source in node["sources"].get("Paths", [])]
            if scan := _scan_of(*next(iter(node["scan_type"].items()))):
                scans.append((scan, [file for pattern in patterns for file in _files(pattern)]))
        return node

    # A plan that cannot be shown just keeps Polars' own error.
    with warnings.catch_warnings(action="ignore"), suppress(Exception):
        json.loads(frame.serialize(format="json"), object_hook=note)
    return scans


def _scan_of(kind: str, details: Any) -> Scan | None:
    if kind == "Csv":
        options = details["options"]
        layout = {name: options[name] for name in ("has_header", "skip_rows")}
        separator = chr(options["parse_options"]["separator"])
        return partial(pl.scan_csv, glob=False, separator=separator, **layout)
    scans: dict[str, Callable[..., pl.LazyFrame]] = {"Parquet": pl.scan_parquet, "Ipc": pl.scan_ipc}
    return partial(scans[kind], glob=False) if kind in scans else None


def _files(pattern: str) -> list[str]:
    if Path(pattern).is_dir():
        pattern = f"{glob.escape(pattern)}/**/*"
    found = [pattern] if Path(pattern).is_file() else glob.glob(pattern, recursive=True)
    return sorted(path for path in found if Path(path).is_file())
