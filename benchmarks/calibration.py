"""How often pure noise is called significant, and how often a real effect is found."""

import itertools

import numpy as np
import polars as pl

from benchmarks.harness import benchmark
from polars_gini import rank_features

LEVELS = (0.05, 0.01, 0.001, 0.0001)


def classes(*shares):
    return lambda rng, n: rng.choice(len(shares), n, p=shares)


CLASS_TARGETS = {
    "50/50": classes(0.5, 0.5),
    "97/3": classes(0.97, 0.03),
    "80/10/5/3/2": classes(0.8, 0.1, 0.05, 0.03, 0.02),
    "99.9/0.1": classes(0.999, 0.001),
}
NUMERIC_TARGETS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "lognormal": lambda rng, n: rng.lognormal(0, 1.5, n),
    "Pareto": lambda rng, n: rng.pareto(1.5, n),
    "mostly zero": lambda rng, n: rng.lognormal(0, 1, n) * (rng.random(n) < 0.03),
}
NOISE = {  # How to draw some columns, and their split.
    "2 labels": (lambda rng, shape: rng.integers(0, 2, shape, np.int16), "multiway"),
    "300 labels": (lambda rng, shape: rng.integers(0, 300, shape, np.int16), "multiway"),
    "skewed labels": (
        lambda rng, shape: (rng.exponential(1, shape) ** 2).astype(np.int16),
        "multiway",
    ),
    "2% flag": (lambda rng, shape: rng.random(shape, np.float32) < 0.02, "multiway"),
    "5-row flag": (lambda rng, shape: rng.random(shape, np.float32) < 5 / shape[1], "multiway"),
    "5 numbers": (lambda rng, shape: rng.integers(0, 5, shape, np.int16), "threshold"),
    "floats": (lambda rng, shape: rng.random(shape), "threshold"),
    "half nulls": (
        lambda rng, shape: np.where(rng.random(shape, np.float32) < 0.5, np.nan, rng.random(shape)),
        "threshold",
    ),
}
WEIGHTS = {
    "none": None,
    "lognormal": lambda rng, y: rng.lognormal(0, 0.7, len(y)),
    "balancing": lambda rng, y: 1 / np.bincount(y)[y],
}


def noise_ranking(rng, rows, target, noise, columns, weights="none", **options):
    """The ranking of so many columns that are unrelated to the target."""
    draw, split = NOISE[noise]
    y = (CLASS_TARGETS | NUMERIC_TARGETS)[target](rng, rows)
    table = pl.from_numpy(draw(rng, (columns, rows)), orient="col").with_columns(y=y)
    if WEIGHTS[weights]:
        table, options = table.with_columns(w=WEIGHTS[weights](rng, y)), options | {"weights": "w"}
    if target in NUMERIC_TARGETS:
        options = options | {"criterion": "variance"}
    return rank_features(table, "y", split=split, **options)


def false_alarms(ranking, level=0.05):
    return (ranking["p_value"] <= level).mean()


def gain_left(ranking):
    return ranking["adjusted_gain"].mean() / ranking["gain"].mean()


def setups():
    """Rows, target, weights and criterion."""
    for rows, target, weights in itertools.product((2_000, 100_000), CLASS_TARGETS, WEIGHTS):
        yield rows, target, weights, "gini"
    for target in CLASS_TARGETS:
        yield 2_000, target, "none", "entropy"
    for rows, target, weights in itertools.product(
        (2_000, 20_000), NUMERIC_TARGETS, ("none", "lognormal")
    ):
        yield rows, target, weights, "variance"


@benchmark
def calibration(settings):
    """For each setup, the p-values at or below each level, over the number expected."""
    print("rows, target, weights, criterion, noise: columns;", *LEVELS, "; gain left")
    rng, results = settings.rng, []
    for (rows, target, weights, criterion), noise in itertools.product(setups(), NOISE):
        columns = min(2_000, 20_000_000 // rows)
        ranking = pl.concat(
            noise_ranking(rng, rows, target, noise, columns, weights, criterion=criterion)
            for _ in range(settings.rows(10))
        )
        ratios = " ".join(f"{false_alarms(ranking, level) / level:.2f}" for level in LEVELS)
        setup = f"{rows}, {target}, {weights}, {criterion}, {noise}"
        print(f"{setup}: {ranking.height}; {ratios}; {gain_left(ranking):+.2f}", flush=True)
        for level in LEVELS:
            alarms = (ranking["p_value"] <= level).sum()
            results.append((level, setup, noise, alarms, level * ranking.height))
    print_worst(pl.DataFrame(results, ["level", "setup", "noise", "alarms", "due"], orient="row"))


def print_worst(results):
    """At each level, the setup and the kind of noise whose excess luck explains least."""
    for (level,), own in results.group_by("level", maintain_order=True):
        for key in "setup", "noise":
            totals = own.group_by(key).agg(pl.sum("alarms", "due"))
            excess = (pl.col("alarms") - pl.col("due")) / pl.col("due").sqrt()
            name, alarms, due = totals.sort(excess).row(-1)
            print(f"worst {key} at {level}: {name}: {alarms} for {due:.1f}, {alarms / due:.2f}x")


def planted_table(rng, rows, noise_columns):
    """A float and a label that each move a 10% rate by 1.5 points, among noise of both kinds."""
    number, label = rng.random(rows), rng.integers(0, 4, rows)
    rate = 0.1 + 0.015 * (number > 0.6) + 0.015 * (label == 0)
    columns = {"y": rng.random(rows) < rate, "number": number, "label": label.astype(str)}
    for i in range(noise_columns // 2):
        columns[f"float{i}"] = rng.random(rows)
        columns[f"code{i}"] = pl.Series(rng.integers(0, 300, rows)).cast(pl.String)
    return pl.DataFrame(columns)


def shifted_found(rng):
    """Of 5 among 200 normal columns that shift by 0.7 deviations on a 2% class, those found."""
    y = rng.random(10_000) < 0.02
    values = rng.normal(size=(200, len(y)))
    values[:5] += 0.7 * y
    ranking = rank_features(pl.from_numpy(values, orient="col").with_columns(y=y), "y")
    found = ranking.filter(pl.col("q_value") <= 0.05)["feature"]
    return found.is_in([f"column_{i}" for i in range(5)]).sum()


def effect_ranks_first(rng, rows, is_flag):
    """Whether a flag or a number that adds 20% to a lognormal target beats 20 noise numbers."""
    values = rng.random((21, rows))
    y = rng.lognormal(0, 1.5, rows) * np.where(values[0] > 0.5, 1.2, 1)
    if is_flag:
        values[0] = values[0] > 0.5
    table = pl.from_numpy(values, orient="col").with_columns(y=y)
    return rank_features(table, "y", criterion="variance")["feature"][0] == "column_0"


@benchmark
def power(settings):
    rng = settings.rng
    print(f"shifted columns found: {sum(shifted_found(rng) for _ in range(40))} of 200")
    for rows, kind in itertools.product((20_000, 50_000), ("flag", "number")):
        first = sum(effect_ranks_first(rng, rows, kind == "flag") for _ in range(100))
        print(f"lognormal target, {rows:,} rows: the {kind} ranks first in {first} of 100")
    rankings = (rank_features(planted_table(rng, 100_000, 100), "y") for _ in range(20))
    first = sum(set(ranking["feature"][:2]) == {"number", "label"} for ranking in rankings)
    print(f"planted tables: the two signals rank first in {first} of 20")
