"""Tables for the tests, and the checks that compare the package with the oracle."""

import datetime as dt
import os
from decimal import Decimal
from typing import NamedTuple

import numpy as np
import oracle
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_gini as pg

NAN, INF = float("nan"), float("inf")
LONG = "a label too long to fit in its view "
WORDS = ["", "a", "b", "twelve bytes", "thirteen byte", LONG + "1", LONG + "2", "é", "a\0"]
DAY = dt.datetime(2024, 2, 29, 12)


def _integers(bits, signed):
    low, high = (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) if signed else (0, 2**bits - 1)
    return [low, low + 1, 2, 3, 5, 100, high - 1, high]


ORDERED = {
    pl.Float64: [-INF, -1.7e308, -1.0, -0.0, 0.0, 5e-324, 1e-7, 1.0, 1 + 2**-52, 1.7e308, INF, NAN],
    pl.Float32: [-INF, -2.5, -0.0, 0.0, 0.5, 2.0**24, 3e38, 3.2e38, NAN],
    pl.Float16: [-2.5, 0.0, 0.5, 7.0, INF, NAN],
    **{getattr(pl, f"Int{bits}"): _integers(bits, True) for bits in (8, 16, 32, 64, 128)},
    **{getattr(pl, f"UInt{bits}"): _integers(bits, False) for bits in (8, 16, 32, 64, 128)},
    pl.Decimal(38, 2): [Decimal(text) for text in ("-3.05", "-0.01", "0", "0.10", "12.50")],
    pl.Decimal(38, 0): [Decimal(n) for n in (-(10**30), 0, 10**30, 10**30 + 1)],
    pl.Date: [dt.date(1900, 1, 1), dt.date(2024, 2, 28), dt.date(2024, 2, 29), dt.date(2999, 1, 1)],
    pl.Datetime("ns"): [DAY + dt.timedelta(microseconds=n) for n in (-5, 0, 1, 2, 10**9)],
    pl.Datetime("ms", "UTC"): [DAY.replace(hour=n, tzinfo=dt.UTC) for n in (0, 1, 23)],
    pl.Duration("us"): [dt.timedelta(seconds=n) for n in (-1, 0, 1, 86400)],
    pl.Time: [dt.time(0), dt.time(0, 0, 0, 1), dt.time(23, 59)],
    pl.Boolean: [False, True],
    pl.Enum(["a", "b", "c", "unused"]): ["a", "b", "c"],
}
UNORDERED = {
    pl.String: WORDS,
    pl.Categorical: WORDS,
    pl.Binary: [word.encode() for word in WORDS] + [b"\xff"],
    pl.Null: [None],
    pl.List(pl.Int8): [[], [1], [1, 2], [None]],
    pl.Array(pl.Int8, 2): [[1, 1], [1, 2], [None, 2]],
    pl.Struct({"a": pl.String, "b": pl.Float64}): [
        {"a": a, "b": b} for a in ("x", None) for b in (0.5, None)
    ],
}
CLASSES = {
    pl.Boolean: [False, True],
    pl.String: ["yes", "no", LONG],
    pl.Categorical: ["yes", "no"],
    pl.Int64: [0, 1, 2, -(2**63)],
    pl.Float64: [-0.0, 0.0, 1.0, NAN, INF],
    pl.Enum(["unused", "p", "q"]): ["p", "q"],
    pl.Date: ORDERED[pl.Date],
    pl.Decimal(38, 0): ORDERED[pl.Decimal(38, 0)],
}
QUANTITIES = [[0.0, 1.0, 2.5, -7.0, NAN], [1e9 + n / 4 for n in (0, 1, 2, 9)], [0.1]]
WEIGHTS = [None, None, [0, 1, 2, 3], [0.0, 0.25, 0.1, 1.0, 1e3], [1e-30, 3e-30]]
GAINS = {"gini": pg.gini_gain, "entropy": pg.information_gain, "variance": pg.variance_reduction}
CONTEXTS = [
    "select",
    "lazy",
    "agg",
    "streaming agg",
    "over",
    "dynamic",
    "rolling",
    "rank",
    "rank by",
]


class Case(NamedTuple):
    frame: pl.DataFrame  # x, y, g and perhaps w
    criterion: str
    options: dict


def draw_case(pick):
    """An awkward table. `pick` chooses from a list: Hypothesis does, or a seeded generator."""
    split = pick(["threshold", "multiway", "subset", "bins", "threshold"])
    criterion = pick(["gini", "entropy", "variance", "gini"])
    dtype, values = pick(
        list((ORDERED if split in ("threshold", "bins") else UNORDERED | ORDERED).items())
    )
    values = values[-6:] if split == "subset" else values
    target = (
        (pl.Float64, pick(QUANTITIES)) if criterion == "variance" else pick(list(CLASSES.items()))
    )
    height, weights = pick(range(25)), pick(WEIGHTS)

    def column(dtype, values):
        # Padding is sliced off again, and the rest may lie in two chunks.
        padding, joint = pick([0, 1, 9]), pick(range(height + 1))
        drawn = pl.Series(
            [values[0]] * padding + [pick(values) for _ in range(height)], dtype=dtype
        )
        return pl.concat(
            [drawn[padding : padding + joint], drawn[padding + joint :]], rechunk=False
        )

    columns = {
        "x": column(dtype, values + [None] * pick([0, 1, 4])),
        "y": column(target[0], target[1] + [None] * pick([0, 1])),
        "g": column(pl.Int64, [0, 1, 2]).sort(),
    }
    if weights:
        columns["w"] = column(pl.Series(weights).dtype, weights)
    options = {"split": split, "nulls": pick(["branch", "drop"])}
    options |= {"min_leaf": pick([1, 1, 2, 5]), "bins": pick([2, 3, 10])}
    return Case(pl.DataFrame(columns), criterion, options)


def rows_of(frame):
    def hashable(value):
        if isinstance(value, dict):
            return tuple(value.values())
        return tuple(value) if isinstance(value, list) else value

    weights = frame["w"] if "w" in frame else [1] * frame.height
    return list(zip(map(hashable, frame["x"].to_list()), frame["y"], weights, strict=True))


def in_context(frame, expr, context):
    """Each of the expression's results, beside the rows that it should be about."""
    groups = {key: part for (key,), part in frame.partition_by("g", as_dict=True).items()}
    if context in ("select", "lazy"):
        result = frame.select(expr) if context == "select" else frame.lazy().select(expr).collect()
        return [(frame, result.to_series().to_list()[0])]
    if context == "rolling":
        result = frame.rolling("g", period="2i").agg(expr)
        groups = {key: frame.filter(pl.col("g").is_between(key - 1, key)) for key in groups}
    elif context == "dynamic":
        result = frame.group_by_dynamic("g", every="1i").agg(expr)
    elif context == "over":
        result = frame.lazy().select("g", expr.over("g")).collect()
    else:
        engine = "streaming" if context == "streaming agg" else "in-memory"
        result = frame.lazy().group_by("g").agg(expr).collect(engine=engine)
    assert set(result["g"]) == set(groups)
    return [(groups[key], value) for key, value in result.rows()]


def close_to(expected, rows, criterion):
    if expected is None:
        return None
    scale = oracle.impurity(oracle.usable(rows), criterion) if criterion == "variance" else 1
    return pytest.approx(float(expected), rel=0, abs=1e-12 * float(scale))


def check_gain(case, backend, context):
    frame, criterion, options = case
    settings = options | {"weights": "w" if "w" in frame else None, "backend": backend}
    if context.startswith("rank"):
        return _check_ranking(case, settings, "g" if context == "rank by" else None)
    for part, gain in in_context(frame, GAINS[criterion]("x", "y", **settings), context):
        best = oracle.best(rows_of(part), criterion=criterion, **options)
        assert gain == close_to(best and best.gain, rows_of(part), criterion)
    return None


def _check_ranking(case, settings, by):
    frame, criterion, options = case
    if not oracle.usable(rows_of(frame)):
        with pytest.raises(ValueError, match="no usable rows"):
            pg.rank_features(frame, "y", features="x", by=by, criterion=criterion, **settings)
        return
    ranking = pg.rank_features(frame, "y", features="x", by=by, criterion=criterion, **settings)
    parts = frame.partition_by("g") if by else [frame]
    parts = [rows for rows in map(rows_of, parts) if oracle.usable(rows)]
    for rows, row in zip(parts, ranking.iter_rows(named=True), strict=True):
        best, counted = oracle.best(rows, criterion=criterion, **options), oracle.usable(rows)
        assert row["gain"] == close_to(best.gain, rows, criterion)
        assert (row["branches"], row["rows"]) == (best.branches, len(counted))
        assert row["null_share"] == pytest.approx(
            sum(x is None for x, _, _ in counted) / len(counted)
        )
        assert -INF < row["adjusted_gain"] <= row["gain"]
        assert 0 <= row["p_value"] <= 1


def check_cut(case, backend, context):
    frame, criterion, options = case
    settings = options | {"weights": "w" if "w" in frame else None, "backend": backend}
    expr = pg.best_split("x", "y", criterion=criterion, **settings)
    for part, found in in_context(frame, expr, context):
        best = oracle.best(rows_of(part), criterion=criterion, **options)
        assert (found and found["gain"]) == close_to(best and best.gain, rows_of(part), criterion)
        if best and best.is_clear and options["split"] == "threshold":
            assert (found["cut"], found["nulls"] == "left") == (best.cut, best.nulls_left)


def check_counts(case, backend, pick):
    frame, criterion, options = case
    counts = [pick([0, 1, 1, 2, 7]) for _ in range(frame.height)]
    rows = [row for row, count in zip(rows_of(frame), counts, strict=True) for _ in range(count)]
    if best := oracle.best(rows, criterion=criterion, **options):
        table = frame.with_columns(n=pl.Series(counts))
        settings = options | {"weights": "w" if "w" in frame else None, "backend": backend}
        ranking = pg.rank_features(
            table, "y", features="x", counts="n", criterion=criterion, **settings
        )
        assert ranking["gain"][0] == close_to(best.gain, rows, criterion)
        assert ranking["rows"][0] == len(oracle.usable(rows))


def check_tally(case, backend, pick):
    """Every value gets a bin of its own, so the days add up to the exact gain."""
    frame, criterion, _ = case
    dtype = frame.schema["x"]
    split = "threshold" if dtype.is_numeric() or dtype.is_temporal() else "multiway"
    if criterion == "variance" or not (best := oracle.best(rows_of(frame), split, criterion)):
        return
    settings = {"features": "x", "weights": "w" if "w" in frame else None, "backend": backend}
    whole = pg.tally(frame, "y", **settings)
    days = [day for day in frame.iter_slices(pick([5, 13])) if "w" not in day or day["w"].sum()]
    counted = pl.concat(pg.tally(day, "y", by="g", like=whole, **settings) for day in days)
    ranking = pg.rank_tally(counted, criterion=criterion)
    assert ranking["gain"][0] == close_to(best.gain, rows_of(frame), criterion)
    assert pg.drift(counted, "g")["rows"].sum() == counted["rows"].sum()


def check_selection(case, backend, pick):
    frame = case.frame.drop("w", strict=False)
    used = [
        (*row, g)
        for row, g in zip(rows_of(frame), frame["g"], strict=True)
        if not oracle.is_missing(row[1])
    ]
    if case.criterion == "variance" or not used:
        return
    x, y, _, g = zip(*used, strict=True)
    fewest = max(len(used) / 10, 2)
    columns = {"x": [None if oracle.is_missing(value) else value for value in x], "g": list(g)}
    columns = {name: oracle.pooled(values, fewest) for name, values in columns.items()}
    first, second = pick(["xg", "gx"])
    selection = pg.select_features(frame, "y", keep=first, split="multiway", backend=backend)
    rows = [(value, label, 1) for value, label in zip(columns[second], y, strict=True)]
    alone, within = (oracle.adjusted_gain_within(rows, s) for s in ([0] * len(y), columns[first]))
    expected = (
        second,
        *(pytest.approx(float(gain), abs=1e-12) for gain in (min(alone, within), alone)),
    )
    assert selection["feature", "added_gain", "adjusted_gain"].row(1) == expected


def mixed_table(rows, seed=0, classes=2):
    """A churn-like table with every usual kind of column, an id among them."""
    rng = np.random.default_rng(seed)
    plan, spend = rng.integers(0, 4, rows), rng.lognormal(size=rows)
    signal = 0.4 * plan + np.log(spend) + rng.normal(size=rows)
    return pl.DataFrame(
        {
            "id": [f"customer number {n:09}" for n in rng.permutation(rows)],
            "plan": pl.Series(["free", "plus", "team", "enterprise"])[plan],
            "tier": pl.Series(["low", "high"], dtype=pl.Enum(["low", "high"]))[
                rng.integers(0, 2, rows)
            ],
            "city": pl.Series([f"c{n}" for n in rng.zipf(1.5, rows) % 50], dtype=pl.Categorical),
            "trial": rng.random(rows) < 0.2,
            "spend": spend,
            "noise": pl.Series(np.where(rng.random(rows) < 0.3, NAN, rng.normal(size=rows))),
            "visits": rng.poisson(3, rows),
            "joined": pl.Series(rng.integers(15_000, 20_000, rows)).cast(pl.Date),
            "region": pl.Series(["north", "south", None])[rng.integers(0, 3, rows)],
            "w": rng.integers(0, 4, rows) / 2,
            "y": np.digitize(signal, np.quantile(signal, np.linspace(0, 1, classes + 1)[1:-1])),
        }
    )


def assert_same(left, right):
    assert_frame_equal(left.lazy().collect(), right.lazy().collect(), rel_tol=0, abs_tol=1e-12)


OPTIONS = [
    {},
    {"weights": "w", "by": "region"},
    {"criterion": "variance", "by": "tier", "nulls": "drop"},
    {"criterion": "entropy", "split": {"spend": "bins", "plan": "subset"}, "min_leaf": 30},
]


def truncate(path):
    os.truncate(path, path.stat().st_size // 2)


def corrupt(path):
    with path.open("r+b") as file:
        file.write(b"PAR1" + b"\xff" * 200)


DAMAGE = {
    "missing": os.remove,
    "truncated": truncate,
    "corrupt": corrupt,
    "other dtype": lambda path: (
        pl.read_parquet(path).cast({"spend": pl.String}).write_parquet(path)
    ),
    "absent column": lambda path: pl.read_parquet(path).drop("spend").write_parquet(path),
}
