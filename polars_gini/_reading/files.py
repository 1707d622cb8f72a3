"""From paths to a table: find the files, tell their format, and open them."""

from __future__ import annotations

import glob
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import unquote

import polars as pl

from polars_gini._execution.faults import naming_files
from polars_gini._execution.progress import Progress
from polars_gini._reading.options import ReadOptions, format_of, is_missing_word
from polars_gini._request.columns import as_expr
from polars_gini._request.levels import without_nan

if TYPE_CHECKING:
    from polars_gini._reading.raw_table import RawTable

_UNREAD_SUFFIXES = {
    *(".rds", ".rda", ".rdata", ".pkl", ".pickle", ".h5", ".hdf5", ".nc", ".mat", ".npy", ".npz"),
    *(".sqlite", ".db", ".duckdb", ".mdb", ".accdb", ".dbf", ".orc", ".avro", ".xml", ".html"),
    *(".zip", ".7z", ".rar", ".tar", ".bz2", ".xz", ".zst", ".pdf", ".doc", ".docx", ".numbers"),
}
_SIGNATURES = {
    b"PAR1": "Parquet", b"ARROW1": "Arrow IPC", b"PK\x03\x04": "a workbook or a ZIP archive",
    b"\xd0\xcf\x11\xe0": "an old workbook", b"\x1f\x8b": "gzip", b"SQLite format": "SQLite",
    b"%PDF": "PDF", b"\x89HDF": "HDF5", b"\x89PNG": "PNG", b"<stata_dta>": "Stata", b"$FL2": "SPSS",
}  # fmt: skip


class TypedFiles(NamedTuple):
    """Files with dtypes of their own, which Polars scans."""

    rows: pl.LazyFrame
    columns: list[str]

    def read(
        self, columns: Sequence[str], options: ReadOptions, progress: Progress
    ) -> tuple[pl.LazyFrame, list[str]]:
        return self.rows, []


class RawFiles(NamedTuple):
    tables: list[RawTable]
    columns: list[str]
    folder: Path

    def read(
        self, columns: Sequence[str], options: ReadOptions, progress: Progress
    ) -> tuple[pl.LazyFrame, list[str]]:
        """These columns with their types, and notes on what was guessed or passed over."""
        from polars_gini._reading.conversion import convert

        rows, notes = convert(self.tables, columns, options, self.folder, progress)
        return rows, [
            f"{Path(t.path).name}: {note}" for t in self.tables for note in t.notes
        ] + notes


def find_files(inputs: Sequence[str], folder: Path) -> list[str]:
    paths = []
    for text in inputs:
        if "://" in text:
            paths.append(text)
        elif text == "-" or Path(text).is_fifo():
            # A pipe can be read once, and the job may need several passes.
            paths.append(str(folder / ("stdin" if text == "-" else Path(text).name)))
            with (
                open(paths[-1], "wb") as copy,
                open(
                    sys.stdin.fileno() if text == "-" else text, "rb", closefd=text != "-"
                ) as pipe,
            ):
                shutil.copyfileobj(pipe, copy)
        elif found := list(matches(text)):
            paths += found
        else:
            raise FileNotFoundError(f"there is no table at {text!r}")
    return paths


def matches(text: str) -> Iterator[str]:
    for match in [text] if Path(text).exists() else sorted(glob.glob(text, recursive=True)):
        if not Path(match).is_dir():
            yield match
            continue
        files = [
            str(path)
            for path in sorted(Path(match).rglob("*"))
            if path.is_file()
            and format_of(str(path))
            and not any(part.startswith((".", "_", "~$")) for part in path.relative_to(match).parts)
        ]
        # Beside a table's own files, a JSON file describes them.
        yield from [path for path in files if format_of(path) != "json"] or files


def open_files(
    inputs: Sequence[str], paths: list[str], options: ReadOptions, folder: Path
) -> TypedFiles | RawFiles:
    """Open the `paths` that `find_files` gave for the `inputs`."""
    kinds = {options.input_format or _kind_of(path) for path in paths}
    if len(kinds) != 1:
        raise ValueError(
            f"the inputs mix {' and '.join(sorted(kinds))}; give one kind"
            if kinds
            else "no path was given"
        )
    (kind,) = kinds
    # As in Polars, `key=value` folders count only below a single folder that is given alone.
    root = inputs[0] if len(inputs) == 1 and Path(inputs[0]).is_dir() else None
    if kind == "ipc-stream":
        paths = [_as_ipc_file(path, folder / f"{i}.arrow") for i, path in enumerate(paths)]
        kind, root = "ipc", None
    if kind in ("parquet", "ipc"):
        rows = _scan(pl.scan_parquet if kind == "parquet" else pl.scan_ipc, paths, root)
        with naming_files(rows):
            return TypedFiles(rows, rows.collect_schema().names())

    tables = [_open_raw(path, kind, options, folder) for path in paths]
    for table in tables if root else ():
        table.folder_keys = _hive_keys(table.path, inputs[0])
    return RawFiles(tables, tables[0].columns, folder)


def cleaned(name: str, dtype: pl.DataType, options: ReadOptions) -> pl.Expr:
    """A column with --missing and --case applied, as they must be to typed cells too."""
    values = as_expr(name, "column")
    is_text = isinstance(dtype, pl.String | pl.Categorical | pl.Enum)
    if options.missing and is_text:
        values = pl.when(~is_missing_word(values.cast(pl.String), options)).then(values)
    elif options.missing and dtype.is_numeric():
        words = pl.Series(options.missing, dtype=pl.String).str.strip_suffix(".0")
        values = pl.when(~values.is_in(words.cast(dtype, strict=False).implode())).then(values)
    if is_text and options.case == "fold":
        return values.cast(pl.String).str.to_lowercase()
    return values


def as_codes(values: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """A column as labels. 1 and 1.0 are one, since pandas writes floats once a cell is blank."""
    return without_nan(values, dtype).cast(pl.String).str.replace(r"^(-?\d+)\.0$", "$1")


def _kind_of(path: str) -> str:
    kind, suffix = format_of(path), Path(path.lower().removesuffix(".gz")).suffix
    if "://" in path:
        return kind or "parquet"  # A folder.
    if kind not in (None, "csv"):
        return kind
    with open(path, "rb") as file:
        start = b"" if path.lower().endswith(".gz") else file.read(16)
    names = (name for signature, name in _SIGNATURES.items() if start.startswith(signature))
    if name := f"a {suffix} file" if suffix in _UNREAD_SUFFIXES else next(names, None):
        raise ValueError(
            f"{path!r} is {name}, which cannot be read as a table of text; "
            "save it as CSV or Parquet, or give its --input-format if that is one of those listed"
        )
    return "csv"


def _open_raw(path: str, kind: str, options: ReadOptions, folder: Path) -> RawTable:
    from polars_gini._reading import delimited, json_files, raw_table, statistical, workbooks

    if "://" in path:
        raise ValueError(f"{path!r} is a URL, which works only for Parquet and IPC; download it")
    with raw_table.naming(path, EOFError):
        if kind == "csv":
            return delimited.open_delimited(path, options, folder)
        if kind in ("json", "ndjson"):
            return json_files.open_json(path, options, folder)
    if kind == "xlsx":
        return workbooks.open_workbook(path, options)
    return (
        statistical.open_arff(path, options)
        if kind == "arff"
        else statistical.open_statistical(path, kind, options)
    )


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


def _as_ipc_file(stream: str, copy: Path) -> str:
    import pyarrow as pa

    pl.scan_arrow_c_stream(pa.ipc.open_stream(stream)).sink_ipc(copy)
    return str(copy)
