"""The ways to read a column of text: as numbers, dates or truth values, or as labels."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace

import polars as pl

from polars_gini._reading import dates
from polars_gini._reading.dates import TEXT
from polars_gini._reading.options import ReadOptions

# In any letter case. Among labels these are labels, but a class of the first kind is in doubt.
NAMES_FOR_MISSING = ["na", "n/a", "#n/a", "?", "null", "nan", "<na>", "\\n"]
_SPREADSHEET_ERRORS = [
    "#div/0!",
    "#value!",
    "#ref!",
    "#name?",
    "#num!",
    "#null!",
    "#spill!",
    "#calc!",
]
MISSING_WORDS = [
    *NAMES_FOR_MISSING,
    "nat",
    ".",
    "..",
    "...",
    ":",
    "-",
    "--",
    "\u2013",
    "\u2014",
    *_SPREADSHEET_ERRORS,
]

# Full-width letters, digits and marks, and the spaces that look like the plain one.
PLAIN_LETTERS = {chr(0xFEE0 + code): chr(code) for code in range(0x21, 0x7F)} | dict.fromkeys(
    "\u00a0\u3000", " "
)

_GAP = "' \u2019\u2009\u202f"  # marks that can only part thousands
_CURRENCY = r"[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|CAD|AUD|JPY|INR|SEK|NOK|DKK|PLN|zł|kr|%"
_MARKS = {"point": (r"\.", ","), "comma": (",", r"\.")}
_CODE = r"^0\d+$"
_THOUSANDS_OR_FRACTION = r"^[+-]?([1-9]\d{0,2}\.\d{3}|\d+)$"
# Every word that a number or a date may hold.
_KNOWN_WORDS = rf"{_CURRENCY}|(?i:{dates.WORDS}|inf|e)"
MAX_STRAY_WORDS = 10  # with more, in over a tenth of its cells, a column holds labels


@dataclass(frozen=True, eq=False)
class Reading:
    kind: str  # "numbers", "dates", "truth values", "labels", or "nothing" if all missing so far
    convention: str  # the value of --decimal or --date-order that it rests on, if any
    value: pl.Expr  # from `text`; null where that cannot be read
    note: str = ""

    def read(self, cells: pl.Series) -> pl.Series:
        return cells.to_frame("text").select(self.value).to_series()

    def strays(self, cells: pl.Series, values: pl.Series | None = None) -> pl.Series:
        """The cells that this reading cannot make sense of."""
        values = self.read(cells) if values is None else values
        unread = informative(unread_in(cells, values))
        if self is _PLAIN:
            # A float would round long integers, and drop the zeros that start a code.
            is_doubtful = (TEXT.str.starts_with("0") & (_VALUE >= 1)) | (_VALUE.abs() >= 2**53)
            doubtful = pl.DataFrame({"text": cells, "value": values}).filter(is_doubtful)["text"]
            if len(doubtful):
                unread.append(doubtful.filter(doubtful.str.contains(r"^[+-]?\d{1,38}$")))
        return unread


_VALUE = pl.col("value")
LABELS = Reading("labels", "", TEXT)
NOTHING = Reading("nothing", "", pl.repeat(None, TEXT.len()))
_PLAIN = Reading("numbers", "point", TEXT.cast(pl.Float64, strict=False))
_WHOLE = Reading("numbers", "", TEXT.cast(pl.Int128, strict=False))
_TRUTH_VALUES = Reading(
    "truth values",
    "",
    pl.when(TEXT.is_in(["true", "True", "TRUE"]))
    .then(True)
    .when(TEXT.is_in(["false", "False", "FALSE"]))
    .then(False),
)
_PLAIN_TABLE = str.maketrans(PLAIN_LETTERS)
_IS_INFORMATIVE = ~TEXT.str.to_lowercase().is_in(MISSING_WORDS)
_TRUTH_VALUES_AND_WORDS = replace(
    _TRUTH_VALUES,
    value=pl.when(_IS_INFORMATIVE).then(pl.coalesce(_TRUTH_VALUES.value.cast(pl.String), TEXT)),
)
# These settle most columns, with no need to try every spelling.
_SIGNS = [
    TEXT.str.replace_all(_KNOWN_WORDS, "").str.contains(r"[\p{L}_]").mean().alias("wordy_share"),
    TEXT.str.contains(_CODE).any().alias("has_codes"),
    _TRUTH_VALUES.value.is_not_null().all().alias("is_boolean"),
    (
        (_PLAIN.value.abs() < 2**53).all(ignore_nulls=False)
        & ~(
            TEXT.str.contains(_THOUSANDS_OR_FRACTION).all()
            & TEXT.str.contains(".", literal=True).any()
        )
    ).alias("is_plain"),
]


def plain_text(name: str) -> str:
    return unicodedata.normalize("NFC", name).translate(_PLAIN_TABLE).strip()


def unread_in(cells: pl.Series, values: pl.Series) -> pl.Series:
    if values.null_count() == cells.null_count():
        return cells.clear()
    return cells.filter(values.is_null()).drop_nulls()


def informative(cells: pl.Series) -> pl.Series:
    """The cells that are neither blank nor a word for missing."""
    if not cells.count():
        return cells.clear()
    return cells.to_frame("text").filter(_IS_INFORMATIVE).to_series()


def percent_spellings(reading: Reading, cells: pl.Series, values: pl.Series) -> dict[str, str]:
    """An example of a "percent" and of a "share", which is at most 1 and has no sign, if any."""
    if reading.kind != "numbers" or reading is _PLAIN:
        return {}
    has_sign = cells.str.contains("%", literal=True)
    kinds = {"percent": has_sign, "share": ~has_sign & (values.abs() <= 1) & (values != 0)}
    return {kind: cells.filter(is_kind)[0] for kind, is_kind in kinds.items() if is_kind.any()}


def choose(name: str, cells: pl.Series, settings: ReadOptions) -> list[Reading]:
    """The readings that fit a sample. There are two if it is ambiguous so far."""
    plan = cells.to_frame("text").lazy().filter(_IS_INFORMATIVE).select(_SIGNS)
    signs = plan.collect(engine="in-memory").row(0, named=True)
    if signs["wordy_share"] is None:
        return [NOTHING]
    if signs["is_boolean"] and (settings.case != "keep" or name in settings.known_booleans):
        return [_TRUTH_VALUES]
    if name in settings.known_booleans and signs["wordy_share"] > 0.5:
        return [_TRUTH_VALUES_AND_WORDS]
    is_amount = name == settings.target and not settings.has_classes
    if signs["wordy_share"] > 0.5 or (signs["has_codes"] and not is_amount):
        return [LABELS]
    if signs["is_plain"] and not signs["has_codes"] and settings.decimal != "comma":
        return [_PLAIN]

    known = informative(cells)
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
            f"the column {name!r} holds {reading.kind}, but also {listed}; mend those cells, "
            f"or pass --missing {strays[0]!r} if that means missing, or --categorical {name!r} "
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
    bare = TEXT.str.replace(r"^\((.*)\)$", "-$1")
    bare = bare.str.replace(rf"^([+-]?)({_CURRENCY})\s*|\s*({_CURRENCY})$", "$1")
    bare = bare.str.replace("[\u2212\u2013]", "-").str.replace(r"^\((.*)\)$|^(.*\d)-$", "-$1$2")
    digits = bare.str.replace_all(group, "").str.replace(decimal, ".")
    value = pl.when(bare.str.contains(shape)).then(digits.cast(pl.Float64, strict=False))
    return Reading("numbers", convention, value)
