"""The ways to read a column of text: as numbers or dates in some spelling, or as labels."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import polars as pl

from polars_gini._reading import dates
from polars_gini._reading.dates import TEXT
from polars_gini._reading.options import ReadOptions

MISSING_WORDS = ["na", "n/a", "#n/a", "?", "null", "nan"]  # among numbers or dates, in any case

_GAP = "' \u2019\u2009\u202f"  # marks that can only part thousands
_CURRENCY = r"[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|CAD|AUD|JPY|INR|SEK|NOK|DKK|PLN|zł|kr|%"
_MARKS = {"point": (r"\.", ","), "comma": (",", r"\.")}
MAX_STRAY_WORDS = 10  # with more, in over a tenth of its cells, a column holds labels


@dataclass(frozen=True, eq=False)
class Reading:
    kind: str  # "numbers", "dates", "labels", or "nothing" for a column that is all missing so far
    convention: str  # the value of --decimal or --date-order that it rests on, if any
    value: pl.Expr  # from `text`; null where that cannot be read
    note: str = ""

    def read(self, cells: pl.Series) -> pl.Series:
        return cells.to_frame("text").select(self.value).to_series()

    def strays(self, cells: pl.Series, values: pl.Series | None = None) -> pl.Series:
        """The cells that this reading cannot make sense of."""
        values = self.read(cells) if values is None else values
        unread = cells.clear()
        if values.null_count() > cells.null_count():
            unread = informative(cells.filter(values.is_null()))
        if self is _PLAIN and max(values.max() or 0, -(values.min() or 0)) >= 2**53:  # type: ignore
            # A float would round these.
            unread.append(
                cells.filter((values.abs() >= 2**53) & cells.str.contains(r"^[+-]?\d{1,38}$"))
            )
        return unread


LABELS = Reading("labels", "", TEXT)
NOTHING = Reading("nothing", "", pl.when(False).then(TEXT))
_PLAIN = Reading("numbers", "point", TEXT.cast(pl.Float64, strict=False))
_WHOLE = Reading("numbers", "", TEXT.cast(pl.Int128, strict=False))


def informative(cells: pl.Series) -> pl.Series:
    """The cells that are neither blank nor a word for missing."""
    cells = cells.drop_nulls()
    return cells.filter(~cells.str.to_lowercase().is_in(MISSING_WORDS))


def choose(name: str, cells: pl.Series, settings: ReadOptions) -> list[Reading]:
    """The readings that fit a sample. There are two if it is ambiguous so far."""
    known = informative(cells)
    if known.is_empty():
        return [NOTHING]
    distinct = known.unique(maintain_order=True)
    fitting: dict[str, Reading] = {}
    nearest = LABELS, distinct
    for reading in _candidates(distinct, settings):
        if reading.convention in fitting or any(r.kind != reading.kind for r in fitting.values()):
            continue
        strays = reading.strays(distinct)
        if strays.is_empty():
            fitting[reading.convention] = reading
        elif len(strays) < len(nearest[1]):
            nearest = reading, strays
    if fitting:
        first, *others = fitting.values()
        values = first.read(distinct)
        return [
            first,
            *(r for r in others if not r.read(distinct).equals(values) and first is not _WHOLE),
        ]

    reading, strays = nearest
    share = known.is_in(strays.implode()).sum() / len(known)
    if share <= 0.1 or (share <= 0.5 and len(strays) <= MAX_STRAY_WORDS):
        listed = ", ".join(map(repr, strays[:3]))
        raise ValueError(
            f"the column {name!r} holds {reading.kind}, but also {listed}; "
            f"pass --missing {strays[0]!r} if that means missing, or --categorical {name!r} "
            "if the column holds labels"
        )
    if share <= 0.5:
        note = (
            f"the column {name!r} is read as labels, though {1 - share:.0%} of it is {reading.kind}"
        )
        return [replace(LABELS, note=note)]
    return [LABELS]


def ambiguity(name: str, kind: str, example: str) -> ValueError:
    if kind == "dates":
        doubt, flags = (
            "could have the day or the month first, or a short year",
            "--date-order day, month or year",
        )
    else:
        doubt, flags = (
            "could have a decimal mark or a thousands mark",
            "--decimal point or --decimal comma",
        )
    return ValueError(f"in the column {name!r}, {example!r} {doubt}; pass {flags}")


def _candidates(distinct: pl.Series, settings: ReadOptions) -> Iterator[Reading]:
    if not distinct.str.contains(r"\d").any():
        return
    conventions = [settings.decimal] if settings.decimal else list(_MARKS)
    if "point" in conventions:
        yield _PLAIN
    if distinct.str.contains(r"^[+-]?\d{16,}$").any():
        yield _WHOLE
    for convention in conventions:
        yield _number_reading(convention)
    for order, value in dates.parsers(distinct, settings.date_order):
        yield Reading("dates", order, value)


def _number_reading(convention: str) -> Reading:
    """Numbers as people write them: grouped, with a currency or a percent sign, or in brackets."""
    decimal, other = _MARKS[convention]
    group = f"[{other}{_GAP}]"
    whole = rf"\d*|[1-9]\d{{0,2}}({group}\d{{2,3}})*{group}\d{{3}}"
    shape = rf"^[+-]?(({whole})({decimal}\d*)?([eE][+-]?\d+)?|(?i:inf))$"
    bare = TEXT.str.replace(rf"^([+-]?)({_CURRENCY})\s*|\s*({_CURRENCY})$", "$1")
    bare = bare.str.replace("[\u2212\u2013]", "-").str.replace(r"^\((.*)\)$|^(.*\d)-$", "-$1$2")
    digits = bare.str.replace_all(group, "").str.replace(decimal, ".")
    value = pl.when(bare.str.contains(shape)).then(digits.cast(pl.Float64, strict=False))
    return Reading("numbers", convention, value)
