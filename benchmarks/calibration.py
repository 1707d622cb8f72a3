"""How often pure noise is called significant, and how much gain is left after the adjustment."""

import numpy as np
import polars as pl

from benchmarks.harness import benchmark
from polars_gini import rank_features

SHARES = {"50/50": [0.5, 0.5], "97/3": [0.97, 0.03], "80/10/5/3/2": [0.8, 0.1, 0.05, 0.03, 0.02]}
NOISE = {  # how to draw a column, and its split
    "2 labels": (lambda rng, n: rng.integers(0, 2, n, np.int16), "multiway"),
    "300 labels": (lambda rng, n: rng.integers(0, 300, n, np.int16), "multiway"),
    "5 numbers": (lambda rng, n: rng.integers(0, 5, n, np.int16), "threshold"),
    "floats": (lambda rng, n: rng.random(n), "threshold"),
    "half nulls": (
        lambda rng, n: np.where(rng.random(n) < 0.5, np.nan, rng.random(n)),
        "threshold",
    ),
}
WEIGHTS = {
    "none": None,
    "lognormal": lambda rng, y: rng.lognormal(0, 0.7, len(y)),
    "balancing": lambda rng, y: 1 / np.bincount(y)[y],
}


def noise_ranking(rng, rows, shares, noise, columns, weights=None, **options):
    draw, split = noise
    y = rng.choice(len(shares), rows, p=shares)
    table = pl.DataFrame({f"x{i}": draw(rng, rows) for i in range(columns)}).with_columns(y=y)
    if weights:
        table, options = table.with_columns(w=weights(rng, y)), options | {"weights": "w"}
    return rank_features(table, "y", split=split, **options)


def false_alarms(ranking):
    return (ranking["p_value"] <= 0.05).mean()


def gain_left(ranking):
    return ranking["adjusted_gain"].mean() / ranking["gain"].mean()


@benchmark
def calibration(settings):
    """Prints the table in docs/method.md: false alarms, then mean adjusted gain over mean gain."""
    rng = settings.rng
    print(f"| criterion | weights | rows | classes | {' | '.join(NOISE)} |\n" + "| --- " * 9 + "|")
    setups = [("gini", weights, rows) for weights in WEIGHTS for rows in (2_000, 100_000)]
    for criterion, weights, rows in [*setups, ("entropy", "none", 2_000)]:
        for classes, shares in SHARES.items():
            cells = []
            for noise in NOISE.values():
                ranking = pl.concat(
                    noise_ranking(
                        rng, rows, shares, noise, 200, WEIGHTS[weights], criterion=criterion
                    )
                    for _ in range(settings.rows(10))
                )
                cells.append(f"{false_alarms(ranking):.1%}, {gain_left(ranking):+.2f}")
            print(
                f"| {criterion} | {weights} | {rows:,} | {classes} | {' | '.join(cells)} |",
                flush=True,
            )


def planted_table(rng, rows, noise_columns):
    """A float and a label that each move a 10% rate by 1.5 points, among noise of both kinds."""
    number, label = rng.random(rows), rng.integers(0, 4, rows)
    rate = 0.1 + 0.015 * (number > 0.6) + 0.015 * (label == 0)
    columns = {"y": rng.random(rows) < rate, "number": number, "label": label.astype(str)}
    for i in range(noise_columns // 2):
        columns[f"float{i}"] = rng.random(rows)
        columns[f"code{i}"] = pl.Series(rng.integers(0, 300, rows)).cast(pl.String)
    return pl.DataFrame(columns)


@benchmark
def planted(settings):
    rng, found, significant = settings.rng, 0, 0
    for _ in range(20):
        ranking = rank_features(planted_table(rng, 100_000, 100), "y")
        real = ranking.filter(pl.col("feature").is_in(["number", "label"]))
        found += real["rank"].max() == 2
        significant += set(ranking.sort("p_value")["feature"][:2]) == {"number", "label"}
    print(
        f"planted signals, 20 tables: first two by p-value in {significant}, "
        f"by adjusted gain in {found}"
    )
