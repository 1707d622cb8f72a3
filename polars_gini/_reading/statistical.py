"""The files of Weka, Stata, SPSS and SAS, which declare their own types. Each is read whole."""

from __future__ import annotations

import re
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import polars as pl

from polars_gini._reading import text_files
from polars_gini._reading.options import ReadOptions
from polars_gini._reading.raw_table import RawTable, naming

_INTEGER_ATTRIBUTE = re.compile(r"(?i)^(\s*@attribute\s.*)\sinteger\s*$")
_READERS = {
    "stata": "read_dta",
    "spss": "read_sav",
    "sas": "read_sas7bdat",
    ".por": "read_por",
    ".xpt": "read_xport",
}


def open_arff(path: str, options: ReadOptions) -> RawTable:
    _require("arff", path)
    import arff

    with naming(path, arff.ArffException), text_files.open_text(path, options.encoding) as text:
        # The library would cut the fractions off an integer attribute, which Weka keeps.
        content = arff.load(_INTEGER_ATTRIBUTE.sub(r"\1 numeric", line) for line in text)
    names, columns = [], []
    for index, (name, kind) in enumerate(content["attributes"]):
        is_number = kind in ("NUMERIC", "REAL")
        dtype = pl.Float64 if is_number else pl.Categorical
        names.append(name)
        columns.append(pl.Series([row[index] for row in content["data"]], dtype=dtype))
    return RawTable.of(path, names, columns, [])


def _require(module: str, path: str) -> None:
    if not find_spec(module):
        raise ValueError(f"reading {path!r} needs the extra `stats`: pip install '.[stats]'")


def open_statistical(path: str, kind: str, options: ReadOptions) -> RawTable:
    _require("pyreadstat", path)
    import pyreadstat

    read = getattr(pyreadstat, _READERS.get(Path(path).suffix.lower(), _READERS[kind]))
    encoding = {} if options.encoding == "utf-8" else {"encoding": options.encoding}
    with naming(path, pyreadstat.ReadstatError, pyreadstat.PyreadstatError):
        table, header = read(path, output_format="polars", **encoding)
    notes: list[str] = []
    columns = [
        _labelled(column, header.variable_value_labels.get(column.name), notes) for column in table
    ]
    return RawTable.of(path, table.columns, columns, notes)


def _labelled(values: pl.Series, labels: Mapping[Any, str] | None, notes: list[str]) -> pl.Series:
    if not labels:
        return values
    distinct = values.drop_nulls().unique().to_list()
    if sum(value in labels for value in distinct) <= len(distinct) / 2:
        if named := [f"{value} ({labels[value]})" for value in distinct if value in labels]:
            notes.append(f"{values.name!r} holds {', '.join(named[:5])} as numbers; see --missing")
        return values
    words = pl.Series(
        [labels.get(value, str(value).removesuffix(".0")) for value in distinct], dtype=pl.String
    )
    return values.replace_strict(pl.Series(distinct, dtype=values.dtype), words, default=None).cast(
        pl.Categorical
    )
