"""The spellings of dates and times."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product

import polars as pl

TEXT = pl.col("text")

_CLOCKS = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p", "%H:%M:%S%.f%#z", "%H:%M%#z"]
# A day is matched with every mark between its parts turned into a slash. A space would not do,
# since the parser takes it to be optional.
_CLEAR = ["%Y/%m/%d", "%Y/%B/%d", "%Y%m%d", "%d%b%Y", "%d%b%y"]
_CLEAR += map("".join, product(["", "%A/"], ["%d/%B/", "%B/%d/"], ["%Y", "%y"]))
_MONTHS = ["%Y/%m", "%m/%Y", "%B/%Y", "%Y/%B"]
_ORDERED = {
    "day": ["%d/%m/%Y", "%d/%m/%y"],
    "month": ["%m/%d/%Y", "%m/%d/%y"],
    "year": ["%y/%m/%d"],
}
_LOOKS_DATED = (
    r"\d.*\d{2}.*[\W\p{L}]\d|\d[\W\p{L}].*\d{2}|^\p{L}{3,9}\W+\d{4}$|^\d{4}\W+\p{L}{3,9}$"
)
_NAMES = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|mon|tue|wed|thu|fri|sat|sun"
WORDS = rf"({_NAMES})[a-z]*|utc|gmt|[ap]m|at|st|nd|rd|th|[tz年月日]"
_LAST_SHORT_YEAR = 2049  # as in Windows: 49 is 2049, and 50 is 1950


def parsers(distinct: pl.Series, order: str | None) -> Iterator[tuple[str, pl.Expr]]:
    """The ways to read `text` that a sample suggests, each with any order that it rests on."""
    if distinct.str.contains(_LOOKS_DATED).sum() * 2 < len(distinct):
        return
    times = pl.coalesce(TEXT.str.to_time(clock, strict=False) for clock in _CLOCKS[:4])
    if distinct.to_frame("text").select(times.count()).item():
        yield "", times
        return
    # 24-01-15 may well start with the year; 24/01/15 and 24.01.15 seldom do.
    orders = ["day", "month"]
    if distinct.str.contains(r"^\d\d-\d\d-\d\d\b").any():
        orders.append("year")
    for each in [order] if order else orders:
        patterns = _patterns(distinct, _CLEAR + _ORDERED[each])
        if patterns:
            is_ordered = any(pattern.startswith(tuple(_ORDERED[each])) for pattern in patterns)
            yield (
                each if is_ordered else "",
                pl.coalesce(_parse(_plain(), pattern) for pattern in patterns),
            )


def _plain() -> pl.Expr:
    """The text with slashes in its day, and an @ before its time."""
    text = TEXT.str.replace(r"^(\d{8})T(\d\d)(\d\d)(\d\d)", "$1 $2:$3:$4")
    text = text.str.replace(
        r"^(.*) (\d+:\d\d:\d\d) (\d{4})$", "$1 $3 $2"
    )  # Sun Jan 15 01:05:07 2023
    parts = text.str.extract_groups(r"^(.*?)(?:(?:,? (?:at )?|[T:])(\d{1,2}:\d\d.*))?$").struct
    day = (
        parts[0].str.replace(r"(\d)(st|nd|rd|th)\b", "$1").str.replace_all(r"[\s,./年月日-]+", "/")
    )
    clock = parts[1].str.replace(r" (UTC|GMT)$", "").str.replace(",", ".", literal=True)
    return pl.concat_str(day.str.strip_chars("/"), clock, separator="@", ignore_nulls=True)


def _patterns(distinct: pl.Series, days: list[str]) -> list[str]:
    """Enough patterns to read all that can be read of the sample."""
    unread, patterns = distinct.to_frame("text").select(text=_plain()), []
    clocks = ["", *_CLOCKS] if unread["text"].str.contains(":").any() else [""]
    for pattern in [*("@".join(parts).strip("@") for parts in product(days, clocks)), *_MONTHS]:
        rest = unread.filter(_parse(TEXT, pattern).is_null())
        if rest.height < unread.height:
            unread = rest
            patterns.append(pattern)
        if unread.is_empty():
            break
    return patterns


def _parse(text: pl.Expr, pattern: str) -> pl.Expr:
    earliest, latest = (
        (1900, 2100) if pattern in _MONTHS else (1000, 9999)
    )  # %Y also takes two digits
    if pattern in _MONTHS:
        text, pattern = text + "/1", f"{pattern}/%d"
    moment = text.str.to_datetime(pattern, time_unit="us", strict=False).dt.replace_time_zone(None)
    if "%y" in pattern:
        return (
            pl.when(moment.dt.year() > _LAST_SHORT_YEAR)
            .then(moment.dt.offset_by("-100y"))
            .otherwise(moment)
        )
    return pl.when(moment.dt.year().is_between(earliest, latest)).then(moment)
