"""Adjusted gains and p-values: exact on tiny tables, and calibrated on noise."""

from itertools import permutations

import numpy as np
import oracle
import polars as pl
import pytest
from scipy.stats import gamma

import polars_gini as pg
from benchmarks import calibration


@pytest.mark.parametrize(
    ("x", "y"),
    [
        ("aab", "011"),
        ("aabb", "0012"),
        ("aaabbc", "001112"),
        ("aabbccd", "0000011"),
        ("abbbbbb", "0112233"),
    ],
)
def test_the_moments_are_those_of_all_permutations(x, y):
    gains = [
        float(oracle.best(zip(x, order, [1] * len(x), strict=True), "multiway").gain)
        for order in set(permutations(y))
    ]
    mean, variance = np.mean(gains), np.var(gains)
    row = pg.rank_features(pl.DataFrame({"x": list(x), "y": list(y)}), "y").row(0, named=True)
    assert row["gain"] - row["adjusted_gain"] == pytest.approx(mean)
    assert row["p_value"] == pytest.approx(
        gamma.sf(row["gain"], mean**2 / variance, scale=variance / mean)
    )


def test_one_possible_cut_needs_no_correction_for_the_search():
    table = pl.DataFrame({"x": [0] * 30 + [1] * 10, "y": [0, 1, 0] * 10 + [1] * 8 + [0] * 2})
    cut, fixed = (pg.rank_features(table, "y", split=split) for split in ("threshold", "multiway"))
    for name in "adjusted_gain", "p_value":
        assert cut[name][0] == pytest.approx(fixed[name][0])


def noise(classes, kind, weights="none", **options):
    rng = np.random.default_rng(0)
    setup = calibration.SHARES[classes], calibration.NOISE[kind], 200, calibration.WEIGHTS[weights]
    return pl.concat(
        calibration.noise_ranking(rng, 2000, *setup, backend="numba", **options) for _ in range(5)
    )


@pytest.mark.parametrize("kind", calibration.NOISE)
@pytest.mark.parametrize("classes", calibration.SHARES)
def test_noise_is_calibrated(classes, kind):
    ranking = noise(classes, kind)
    assert 0.01 <= calibration.false_alarms(ranking) <= 0.08
    assert abs(calibration.gain_left(ranking)) <= 0.25


@pytest.mark.parametrize(
    ("classes", "kind", "options"),
    [
        ("50/50", "floats", {"weights": "lognormal"}),
        ("80/10/5/3/2", "300 labels", {"weights": "balancing"}),
        ("97/3", "floats", {"weights": "balancing"}),
        ("97/3", "300 labels", {"criterion": "entropy"}),
        ("80/10/5/3/2", "half nulls", {"criterion": "entropy", "nulls": "drop"}),
        ("97/3", "floats", {"min_leaf": 100}),
    ],
)
def test_noise_is_calibrated_under_other_options(classes, kind, options):
    ranking = noise(classes, kind, **options)
    assert 0.01 <= calibration.false_alarms(ranking) <= 0.08
    assert abs(calibration.gain_left(ranking)) <= 0.25


def test_weights_that_balance_the_classes_do_not_flatter_many_labels():
    assert abs(calibration.gain_left(noise("97/3", "300 labels", "balancing"))) < 0.1


@pytest.mark.parametrize(
    ("split", "criterion"), [("subset", "gini"), ("bins", "gini"), ("threshold", "variance")]
)
def test_other_splits_adjust_noise_away(split, criterion):
    rng = np.random.default_rng(0)
    y = rng.normal(size=2000)
    table = pl.DataFrame(rng.integers(0, 50, (2000, 300))).with_columns(
        y=y if criterion == "variance" else y > 0.5
    )
    assert (
        abs(calibration.gain_left(pg.rank_features(table, "y", split=split, criterion=criterion)))
        < 0.15
    )


def test_a_weak_signal_stands_out():
    ranking = pg.rank_features(
        calibration.planted_table(np.random.default_rng(0), 100_000, 20), "y"
    )
    assert set(ranking.filter(pl.col("p_value") < 1e-4)["feature"]) == {"number", "label"}
