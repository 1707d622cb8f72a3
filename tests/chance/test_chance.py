"""Adjusted gains and p-values: exact on tiny tables, and calibrated on noise."""

from itertools import permutations

import numpy as np
import oracle
import polars as pl
import pytest
from scipy.stats import chi2_contingency, false_discovery_control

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
@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_the_gain_by_chance_is_the_mean_over_all_permutations(x, y, criterion):
    gains = [
        float(oracle.best(zip(x, order, [1] * len(x), strict=True), "multiway", criterion).gain)
        for order in set(permutations(y))
    ]
    table = pl.DataFrame({"x": list(x), "y": list(y)})
    row = pg.rank_features(table, "y", criterion=criterion).row(0, named=True)
    assert row["gain"] - row["adjusted_gain"] == pytest.approx(np.mean(gains))


@pytest.mark.parametrize(
    ("counts", "tolerance"),
    [([[60, 40], [35, 65]], 1e-3), ([[900, 1000, 1100], [1000, 990, 1010]], 0.1)],
)
def test_dense_tables_get_the_p_value_of_the_likelihood_ratio(counts, tolerance):
    x, y = (np.repeat(index.ravel(), np.ravel(counts)) for index in np.indices(np.shape(counts)))
    ranking = pg.rank_features(pl.DataFrame({"x": x, "y": y}), "y", split="multiway")
    expected = chi2_contingency(counts, lambda_="log-likelihood").pvalue
    assert ranking["p_value"][0] == pytest.approx(expected, rel=tolerance)


def test_the_likeliest_outcome_is_not_significant():
    row = pl.int_range(1_000_000)
    ranking = pg.rank_features(pl.select(flag=row.is_between(100, 599), y=row < 10), "y")
    assert ranking["p_value"][0] > 0.9


def test_q_values_are_those_of_benjamini_and_hochberg():
    table = calibration.planted_table(np.random.default_rng(0), 30_000, 20)
    for part in pg.rank_features(table, "y", by=pl.col("number").gt(0.3).alias("g")).partition_by(
        "g"
    ):
        np.testing.assert_allclose(part["q_value"], false_discovery_control(part["p_value"]))


def test_one_possible_cut_needs_no_correction_for_the_search():
    table = pl.DataFrame({"x": [0] * 30 + [1] * 10, "y": [0, 1, 0] * 10 + [1] * 8 + [0] * 2})
    cut, fixed = (pg.rank_features(table, "y", split=split) for split in ("threshold", "multiway"))
    for name in "adjusted_gain", "p_value":
        assert cut[name][0] == pytest.approx(fixed[name][0])


def noise(target, kind, weights="none", **options):
    rng = np.random.default_rng(0)
    return pl.concat(
        calibration.noise_ranking(rng, 2000, target, kind, 400, weights, **options)
        for _ in range(5)
    )


def check_false_alarms(ranking):
    for level, allowed in (0.05, 1.6), (0.01, 2), (0.001, 4):
        assert calibration.false_alarms(ranking, level) <= allowed * level


@pytest.mark.parametrize("kind", calibration.NOISE)
@pytest.mark.parametrize("target", ["50/50", "97/3", "80/10/5/3/2", "normal"])
def test_noise_is_calibrated(target, kind):
    ranking = noise(target, kind)
    check_false_alarms(ranking)
    assert abs(calibration.gain_left(ranking)) <= 0.25
    assert ranking["p_value"].min() < 0.05


@pytest.mark.parametrize("kind", ["skewed labels", "2% flag", "floats"])
@pytest.mark.parametrize("weights", ["none", "lognormal"])
@pytest.mark.parametrize("target", ["99.9/0.1", "lognormal", "Pareto", "mostly zero"])
def test_rare_classes_and_heavy_tails_raise_no_false_alarms(target, kind, weights):
    check_false_alarms(noise(target, kind, weights))


@pytest.mark.parametrize(
    ("target", "kind", "options"),
    [
        ("50/50", "floats", {"weights": "lognormal"}),
        ("80/10/5/3/2", "300 labels", {"weights": "balancing"}),
        ("97/3", "floats", {"weights": "balancing"}),
        ("97/3", "300 labels", {"criterion": "entropy"}),
        ("80/10/5/3/2", "half nulls", {"criterion": "entropy", "nulls": "drop"}),
        ("97/3", "floats", {"min_leaf": 100}),
    ],
)
def test_noise_is_calibrated_under_other_options(target, kind, options):
    ranking = noise(target, kind, **options)
    check_false_alarms(ranking)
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
        < 0.25
    )


def test_a_weak_signal_ranks_above_noise_with_a_larger_gain():
    ranking = pg.rank_features(
        calibration.planted_table(np.random.default_rng(1), 100_000, 100), "y"
    )
    assert set(ranking["feature"][:2]) == {"number", "label"}
    assert not ranking["adjusted_gain"].is_sorted(descending=True)


def test_shifts_on_a_rare_class_are_found():
    rng = np.random.default_rng(0)
    assert sum(calibration.shifted_found(rng) for _ in range(10)) >= 45


@pytest.mark.parametrize("is_flag", [True, False])
def test_an_effect_on_a_heavy_tailed_target_ranks_first(is_flag):
    rng = np.random.default_rng(0)
    assert sum(calibration.effect_ranks_first(rng, 20_000, is_flag) for _ in range(30)) >= 24


@pytest.mark.parametrize("sign", [1, -1])
def test_a_mostly_zero_target_shows_a_change_in_how_often_it_is_paid(sign):
    flag, is_paid = np.arange(4000) < 2000, np.zeros(4000, bool)
    is_paid[:120] = is_paid[-50:] = True
    amounts = np.where(is_paid, 500.0, 0.0)
    amounts[-1] = 1e6  # It hides every difference between the means.
    table = pl.DataFrame({"flag": flag, "y": sign * amounts})
    expected = chi2_contingency([[120, 1880], [50, 1950]], lambda_="log-likelihood").pvalue
    p_value = pg.rank_features(table, "y", criterion="variance")["p_value"][0]
    assert p_value == pytest.approx(2 * expected, rel=1e-6)


def test_one_ordinary_row_is_no_evidence_about_a_numeric_target():
    y = np.random.default_rng(0).normal(size=20_000)
    table = pl.DataFrame({"flag": y == y[np.argsort(y)[19_000]], "y": y})
    assert pg.rank_features(table, "y", criterion="variance")["p_value"][0] > 0.1


def test_many_labels_with_balancing_weights_are_calibrated():
    rng = np.random.default_rng(0)
    ranking = calibration.noise_ranking(rng, 100_000, "80/10/5/3/2", "300 labels", 300, "balancing")
    assert ranking["p_value"].mean() == pytest.approx(0.5, abs=0.05)
