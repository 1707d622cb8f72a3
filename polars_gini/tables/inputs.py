"""Open whatever a user passes as `frame`."""

from __future__ import annotations

import logging
import re
import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import polars as pl

from polars_gini._execution.local import Frame, as_input
from polars_gini._execution.passes import Input
from polars_gini._execution.progress import Progress
from polars_gini._execution.temporary import naming_full_folder
from polars_gini._reading import files
from polars_gini._reading.options import CHOICES, ReadOptions
from polars_gini._request.bins import Bins
from polars_gini._request.columns import Column, Columns
from polars_gini._request.job import Job
from polars_gini._request.options import Options
from polars_gini._request.planning import Splits, plan_job

Paths = str | PathLike[str] | Sequence[str | PathLike[str]]

_QUOTED = r"""(?<!\w)(?:'[^']*'|"[^"]*")"""
_VALUES = "|".join([_QUOTED, r"\d+", "cp1252", "utf-16", *chain(*CHOICES.values())])
_QUOTED_OR_FLAG = re.compile(rf"{_QUOTED}|--(?P<flag>[a-z][a-z-]+)(?: (?P<value>{_VALUES})(?!\w))?")


@contextmanager
def planned(
    frame: Frame,
    target: Column,
    *,
    features: Columns | None,
    by: Columns | None,
    weights: Column | None,
    counts: Column | None,
    split: Splits,
    bins: Bins,
    options: Options,
    progress: bool,
    result_columns: Collection[str] = (),
    **known: Any,
) -> Iterator[tuple[Input, Job]]:
    """Open a frame, and check a request against it. `known` are further `ReadOptions`."""
    known["has_classes"] = options.criterion.has_classes
    with _opened(frame, target, features, by, weights, counts, progress=progress, **known) as table:
        job = plan_job(
            table.column_dtypes,
            target,
            features=features,
            by=by,
            weights=weights,
            counts=counts,
            split=split,
            bins=bins,
            options=options,
            result_columns=result_columns,
        )
        yield table, job


@contextmanager
def _opened(
    frame: Frame,
    target: Column,
    features: Columns | None,
    *roles: Columns | None,
    progress: bool,
    **known: Any,
) -> Iterator[Input]:
    """Of text files, it reads only the columns that the arguments name, if they are all names."""
    if not _is_paths(frame):
        yield as_input(frame)
        return
    given = [role for role in (target, features, *roles) if role is not None]
    columns = [
        column for role in given for column in (role if isinstance(role, list | tuple) else [role])
    ]
    names = tuple(dict.fromkeys(column for column in columns if isinstance(column, str)))
    is_all_named = features is not None and all(isinstance(column, str) for column in columns)
    options = ReadOptions(target=target if isinstance(target, str) else None, named=names, **known)
    advice = " (these are options of `read_table`)"
    with scanned(frame, options, names if is_all_named else None, progress, advice) as rows:
        yield as_input(rows)


@contextmanager
def scanned(
    paths: Paths,
    options: ReadOptions,
    columns: Sequence[str] | None,
    progress: bool,
    advice: str = "",
) -> Iterator[pl.LazyFrame]:
    """The files' rows, which may rest on temporary files. The caller reports unknown columns."""
    inputs = [fspath(paths)] if isinstance(paths, str | PathLike) else [fspath(p) for p in paths]
    with tempfile.TemporaryDirectory(prefix="polars-gini-") as name:
        try:
            with naming_full_folder(), Progress(progress) as bar:
                found = files.open_files(
                    inputs, files.find_files(inputs, Path(name)), options, Path(name)
                )
                is_known = columns is not None and set(columns).issubset(found.columns)
                rows, notes = found.read(
                    columns if columns and is_known else found.columns, options, bar
                )
        except ValueError as error:
            raise ValueError(_with_keywords(str(error), advice)) from None
        for note in notes:
            logging.getLogger("polars_gini").warning(_with_keywords(note, advice))
        yield rows


def _is_paths(frame: Frame) -> bool:
    parts = frame if isinstance(frame, list | tuple) and frame else [frame]
    return all(isinstance(part, str | PathLike) for part in parts)


def _with_keywords(message: str, advice: str) -> str:
    """The reader's message with the command's flags spelled as keywords. Quoted text stays."""

    def as_keyword(match: re.Match[str]) -> str:
        if match["flag"] is None:
            return match[0]
        name, value = match["flag"].replace("-", "_"), match["value"]
        if value is None:
            return f"{name}=True" if name in ("header", "no_quotes") else f"`{name}`"
        return f"{name}={value!r}" if value[0].isalpha() else f"{name}={value}"

    worded = _QUOTED_OR_FLAG.sub(as_keyword, message)
    return worded if worded == message else worded + advice
