"""Name the file behind a failed read, which Polars' own errors do not."""

from __future__ import annotations

import glob
import json
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import polars as pl

READ_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)

_SCANS: dict[str, Callable[[str], pl.LazyFrame]] = {
    "Parquet": lambda path: pl.scan_parquet(path, glob=False),
    "Ipc": lambda path: pl.scan_ipc(path, glob=False),
}


def unreadable(path: str, error: BaseException) -> OSError:
    return OSError(f"cannot read {path!r}: {str(error).splitlines()[0]}")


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
    ((kind, details),) = scan["scan_type"].items()
    paths = [
        file for source in scan["sources"].get("Paths", []) for file in _files(source["inner"])
    ]
    read = _SCANS.get(kind)
    if kind == "Csv":
        read = _csv_reader(details["options"])
    if read is None:
        return
    first: pl.Schema | None = None
    for path in paths:
        try:
            schema = read(path).collect_schema()
            first = first or schema
            # Only a difference that the error mentions is known to be its cause.
            for name in first.keys() | schema.keys() if kind != "Csv" else []:
                if first.get(name) != schema.get(name) and name in str(cause):
                    raise pl.exceptions.SchemaError(
                        f"its column {name!r} is {schema.get(name, 'absent')}, "
                        f"but {first.get(name, 'absent')} in {paths[0]!r}"
                    )
            rows = (
                read(path)
                if kind != "Csv"
                else read(path).match_to_schema(dict.fromkeys(first, pl.String))
            )
            for _ in rows.collect_batches():
                pass
        except READ_ERRORS as error:
            raise unreadable(path, error) from cause


def _csv_reader(options: dict[str, Any]) -> Callable[[str], pl.LazyFrame]:
    return lambda path: pl.scan_csv(
        path,
        glob=False,
        infer_schema=False,
        separator=chr(options["parse_options"]["separator"]),
        has_header=options["has_header"],
        skip_rows=options["skip_rows"],
    )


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
