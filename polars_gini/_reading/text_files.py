"""Hand DuckDB a text file in the one form that it reads: UTF-8, with one kind of line end."""

from __future__ import annotations

import codecs
import glob
import gzip
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import duckdb
import polars as pl

SAMPLE_BYTES = 1 << 20
BATCH_VALUES, MIN_BATCH_ROWS = 1 << 22, 1 << 10


def open_text(path: str, encoding: str) -> IO[str]:
    opener = gzip.open if path.lower().endswith(".gz") else open
    return opener(path, "rt", encoding="utf-8-sig" if _is_utf8(encoding) else encoding)


def as_plain_file(path: str, encoding: str, folder: Path) -> str:
    """The file itself if it will do, else a copy."""
    with Path(path).open("rb") as file:
        start = file.read(SAMPLE_BYTES).rstrip(b"\r")
    is_uniform = start.count(b"\r") in (0, start.count(b"\n")) and start.count(
        b"\r"
    ) == start.count(b"\r\n")
    is_packed = path.lower().endswith(".gz") or start.startswith(codecs.BOM_UTF8)
    if _is_utf8(encoding) and is_uniform and not is_packed:
        return path
    return rewritten(path, encoding, folder)


def rewritten(
    path: str, encoding: str, folder: Path, change: Callable[[str], str] | None = None
) -> str:
    """A copy, in which `change` is made to each line."""
    copy = new_file(folder)
    with open_text(path, encoding) as text, copy.open("w", encoding="utf-8", newline="") as out:
        if change:
            out.writelines(map(change, text))
        else:
            shutil.copyfileobj(text, out)
    return str(copy)


def new_file(folder: Path, text: str = "") -> Path:
    handle, name = tempfile.mkstemp(dir=folder)
    os.close(handle)
    Path(name).write_text(text, "utf-8", newline="")
    return Path(name)


def connect(folder: Path) -> duckdb.DuckDBPyConnection:
    settings: dict[str, Any] = {"threads": pl.thread_pool_size(), "temp_directory": str(folder)}
    connection = duckdb.connect(config=settings)
    connection.execute("set enable_progress_bar = false; set arrow_large_buffer_size = true")
    return connection


def reading(function: str, path: str | Path, **options: Any) -> tuple[str, dict[str, Any]]:
    """A call of one of DuckDB's readers and its parameters, so that no text becomes SQL."""
    arguments = "".join(f", {name} = ${name}" for name in options)
    return f"{function}($path{arguments})", options | {
        "path": glob.escape(str(Path(path).absolute()))
    }


def batches(
    connection: duckdb.DuckDBPyConnection, query: str, values: dict[str, Any], width: int
) -> Iterator[pl.DataFrame]:
    result = connection.sql(query, params=values)
    for batch in result.to_arrow_reader(max(BATCH_VALUES // width, MIN_BATCH_ROWS)):
        yield pl.DataFrame(batch)


def _is_utf8(encoding: str) -> bool:
    return codecs.lookup(encoding).name in ("utf-8", "utf-8-sig")
