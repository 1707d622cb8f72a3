"""Results for other programs: on stdout, or in files that appear whole or not at all."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import polars as pl

from polars_gini._request.levels import as_text
from polars_gini.cli.cleanup import temporary_folder
from polars_gini.cli.terminal import printable

if TYPE_CHECKING:
    import altair as alt


def print_table(table: pl.DataFrame, output_format: str) -> None:
    text = _as_json(table) if output_format == "json" else _as_csv(table, ",")
    if sys.stdout.isatty():
        text = "\n".join(map(printable, text.split("\n")))
    click.echo(text.encode(), nl=False)


def write_table(table: pl.DataFrame, path: Path) -> None:
    suffix = path.suffix.lower()
    with _replacing(path) as draft:
        if suffix in (".csv", ".tsv"):
            draft.write_bytes(_as_csv(table, "," if suffix == ".csv" else "\t").encode())
        elif suffix == ".json":
            draft.write_bytes(_as_json(table).encode())
        elif suffix in (".ndjson", ".jsonl"):
            table.write_ndjson(draft)
        elif suffix == ".parquet":
            table.write_parquet(draft)
        else:
            table.write_ipc(draft)


def write_chart(chart: alt.LayerChart | alt.VConcatChart, path: Path) -> None:
    with _replacing(path) as draft:
        if path.suffix.lower() == ".html":
            page = chart.to_html(
                inline=True,
                json_kwds={"cls": _ScriptSafeEncoder},
                embed_options={"actions": False, "renderer": "svg"},
            )
            draft.write_bytes(page.encode())
        else:
            chart.save(
                draft, format="png" if path.suffix.lower() == ".png" else "svg", scale_factor=2
            )


class _ScriptSafeEncoder(json.JSONEncoder):
    """JSON that cannot end the script element that holds it."""

    def encode(self, o: Any) -> str:
        return super().encode(o).replace("<", r"\u003c")


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    with temporary_folder(".polars-gini-", path.parent) as folder:
        draft = Path(folder, path.name)
        yield draft
        draft.replace(path)


def _as_json(table: pl.DataFrame) -> str:
    return json.dumps(json.loads(table.write_json()), indent=2) + "\n"


def _as_csv(table: pl.DataFrame, separator: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, so such text gets a leading quote."""

    def as_cells(values: pl.Series) -> pl.Series:
        if values.dtype.is_numeric():
            return values
        if values.name == "flags" and values.dtype == pl.List(pl.String):
            values = values.list.join(", ")
        if values.dtype.is_nested():
            values = pl.Series([json.dumps(value, default=str) for value in values.to_list()])
        return as_text(values).str.replace(r"^(\s*[=+\-@]|[\t\r])", "'$1")

    names = as_cells(pl.Series(table.columns))
    cells = pl.DataFrame(
        [as_cells(values).alias(name) for name, values in zip(names, table, strict=True)]
    )
    return cells.write_csv(separator=separator)
