"""What a person sees: tables on stdout, and messages on stderr."""

from __future__ import annotations

import re
import sys
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import click
import polars as pl

from polars_gini._request.levels import as_text
from polars_gini._scoring.wording import MISSING
from polars_gini.tables.ranked import SIGNIFICANCE

Formats = dict[str, tuple[str, Callable[[Any], str]]]  # By heading, a column and its spelling.

BAR_WIDTH = 10
_CHANCE_NOTE = f"-- not significant from here on (q > {SIGNIFICANCE}) --"
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """The text with escape codes, and marks that reverse its direction, spelled out."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def say(line: str) -> None:
    click.echo(printable(line), err=True)


def show_ranking(ranking: pl.DataFrame) -> None:
    longest = max(*ranking["adjusted_gain"], 0)
    rows = [
        [
            str(row["rank"]),
            row["feature"],
            _number(row["adjusted_gain"]),
            _bar(row["adjusted_gain"], longest),
            _number(row["gain"]),
            f"{row['p_value']:.2g}" if row["p_value"] else "<1e-300",
            _split_in_brief(row),
            ", ".join(row["flags"]),
        ]
        for row in ranking.iter_rows(named=True)
    ]
    headings = [">#", "<feature", ">adjusted", "<", ">gain", ">p", "<split", "<flags"]
    if not any(row[-1] for row in rows):
        headings, rows = headings[:-1], [row[:-1] for row in rows]
    is_chance = pl.col("q_value") > SIGNIFICANCE
    first_by_chance = is_chance & ((pl.col("rank") == 1) | ~is_chance.shift(fill_value=False))
    notes = dict.fromkeys(ranking.select(first_by_chance.arg_true()).to_series(), _CHANCE_NOTE)
    _show(ranking[:, : ranking.columns.index("rank")], headings, rows, notes)


def _split_in_brief(row: dict[str, Any]) -> str:
    if row["split"] == "multiway":
        return "1 value" if row["branches"] == 1 else f"{row['branches']:,} values"
    return str(row["rule"] or "").removeprefix(f"{row['feature']} ")


def show_selection(selection: pl.DataFrame) -> None:
    rows = [
        [str(rank), feature, _number(added), _number(alone), rival or ""]
        for rank, feature, _, added, alone, rival in selection.iter_rows()
    ]
    headings = [">#", "<feature", ">adds", ">alone", "<redundant with"]
    _show(
        pl.DataFrame(),
        headings,
        rows,
        {int(selection["selected"].sum()): "-- not selected from here on --"},
    )


def show_branches(branches: pl.DataFrame) -> None:
    formats: Formats = {
        "<branch": ("branch", str),
        ">rows": ("rows", "{:,}".format),
        ">share": ("share", _percent),
    }
    if "rate" in branches.columns:
        formats |= {">events": ("events", "{:,}".format), ">rate": ("rate", "{:.2%}".format)}
        formats |= {f">{name}": (name, "{:.3f}".format) for name in ("lift", "woe", "iv")}
    else:
        formats |= (
            {">mean": ("mean", _number)}
            if "mean" in branches.columns
            else {"<classes": ("class_shares", _shares)}
        )
        formats |= {f">{name}": (name, _number) for name in ("impurity", "remainder")}
    _show_columns(branches, "branch", formats)


def show_drift(table: pl.DataFrame) -> None:
    formats: Formats = {
        "<feature": ("feature", str),
        ">rows": ("rows", "{:,}".format),
        ">missing": ("null_share", _percent),
    }
    formats |= {f">{name}": (name, "{:.3f}".format) for name in ("psi", "iv")}
    _show_columns(
        table, "feature", formats | {">adjusted share": ("adjusted_share", "{:.2%}".format)}
    )


def _show_columns(table: pl.DataFrame, first: str, formats: Formats) -> None:
    """Show the keys, which stand ahead of the column `first`, and then these columns."""
    columns = [
        ["" if x is None else spell(x) for x in table[name]] for name, spell in formats.values()
    ]
    _show(table[:, : table.columns.index(first)], list(formats), zip(*columns, strict=True), {})


def _percent(share: float) -> str:
    return f"{share:.1%}"


def _shares(classes: pl.Series) -> str:
    table = classes.struct.unnest()
    pairs = zip(as_text(table["class"]), table["share"], strict=True)
    return ", ".join(f"{label} {share:.1%}" for label, share in pairs)


def _number(value: float) -> str:
    return f"{value:.5f}" if value == 0 or 1e-4 <= abs(value) < 1e3 else f"{value:.2e}"


def _bar(adjusted: float, longest: float) -> str:
    mark = "█" if (sys.stdout.encoding or "").lower().startswith("utf") else "#"
    return mark * round(BAR_WIDTH * max(adjusted, 0) / (longest or 1))


def _show(
    keys: pl.DataFrame,
    headings: Sequence[str],
    rows: Iterable[Sequence[str]],
    notes: Mapping[int, str],
) -> None:
    """Print a table. A heading starts with < for text, or > for numbers.

    Each of the `notes` stands above the row of its index.
    """
    headings = [*(f"<{name}" for name in keys.columns), *headings]
    groups = [as_text(key).fill_null(MISSING).to_list() for key in keys]
    body = ([*(group[index] for group in groups), *row] for index, row in enumerate(rows))
    table = [list(map(printable, row)) for row in ([heading[1:] for heading in headings], *body)]
    widths = [max(map(_width, column)) for column in zip(*table, strict=True)]

    def line(row: Sequence[str]) -> str:
        gaps = (" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True))
        cells = zip(headings, row, gaps, strict=True)
        return "  ".join(
            gap + cell if side[0] == ">" else cell + gap for side, cell, gap in cells
        ).rstrip()

    lines = [line(table[0]), "-" * (sum(widths) + 2 * len(widths) - 2)]
    for index, row in enumerate(table[1:]):
        lines += [notes[index], line(row)] if index in notes else [line(row)]
    encoding = sys.stdout.encoding or "utf-8"
    click.echo("\n".join(lines).encode(encoding, "backslashreplace").decode(encoding))


def _width(text: str) -> int:
    """In a terminal's columns, of which a Chinese letter takes two and an accent none."""
    if text.isascii():
        return len(text)
    letters = (letter for letter in text if not unicodedata.combining(letter))
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in letters)
