"""Worked examples from textbooks, and the kinds of fault that other tools have had."""

import math

import polars as pl
import pytest
from samples import NAN

import polars_gini as pg


def exactly(value):
    return pytest.approx(value, rel=0, abs=1e-14)


def from_counts(*counts):
    rows = [
        (f"level {i}", k)
        for i, level in enumerate(counts)
        for k, n in enumerate(level)
        for _ in range(n)
    ]
    return pl.DataFrame(rows, ["x", "y"], orient="row")


def test_will_i_go_running(running, backend):
    gains = running.select(pg.gini_gain(pl.exclude("running"), "running", backend=backend))
    expected = {"weather": 27 / 98, "just_ate": 2 / 147, "late_at_work": 25 / 294}
    assert gains.row(0, named=True) == exactly(expected)
    assert running.select(pg.gini_impurity("running")).item() == exactly(24 / 49)
    by_weather = running.group_by("weather").agg(pg.gini_impurity("running"))
    assert dict(by_weather.rows()) == {"Sunny": 0, "Rainy": 3 / 8}
    remainder = pg.gini_remainder("weather", "running", backend=backend)
    assert running.select(remainder).item() == exactly(3 / 14)
    ranking = pg.rank_features(running, "running", backend=backend)
    assert ranking["feature"].to_list() == ["weather", "late_at_work", "just_ate"]
    assert ranking["gain_share"][0] == exactly(27 / 48)


@pytest.mark.parametrize(
    ("counts", "gain", "adjusted"),
    [
        pytest.param([(2, 3), (4, 0), (3, 2)], 57 / 490, 0.045683, id="PlayTennis outlook"),
        pytest.param([(3, 4), (6, 1)], 9 / 98, 0.056515, id="PlayTennis humidity"),
        pytest.param([(1, 3), (8, 0), (1, 7)], 27 / 80, 0.284868, id="car type"),
        pytest.param([(1, 0)] * 10 + [(0, 1)] * 10, 1 / 2, 0, id="customer id"),
        pytest.param([(4, 0), (1, 5)], 1 / 3, 1 / 3 - 1 / 18, id="an imperfect split"),
    ],
)
def test_textbook_tables(counts, gain, adjusted, backend):
    table = from_counts(*counts)
    row = pg.rank_features(table, "y", backend=backend).row(0, named=True)
    assert row["gain"] == exactly(gain)
    assert row["adjusted_gain"] == pytest.approx(adjusted, abs=5e-7)
    assert table.select(pg.gini_gain("x", "y", backend=backend)).item() == exactly(gain)


def test_best_subset_of_income(backend):
    low, medium, high = (3, 1), (4, 2), (2, 2)
    table = from_counts(low, medium, high)
    found = table.select(pg.best_split("x", "y", split="subset", backend=backend)).item()
    assert found["gain"] == exactly(4 / 245)
    assert found["cut"] == ["level 0", "level 1"]


@pytest.mark.parametrize("classes", [1, 2, 3, 7])
def test_equally_common_classes(classes):
    table = pl.DataFrame({"y": list(range(classes)) * 3})
    assert table.select(pg.gini_impurity("y")).item() == exactly(1 - 1 / classes)
    assert table.select(pg.entropy("y")).item() == exactly(math.log2(classes))


def test_gini_coefficient_of_a_uniform_distribution():
    values = pl.select(x=pl.linear_space(2, 10, 100_000))
    assert values.select(pg.gini_coefficient("x")).item() == pytest.approx(8 / 36, abs=1e-5)


FAULTS = {
    "close values": ([0, 1e-7], [0, 1], {}, 1 / 2, 5e-8),
    "precision lost in a cast": ([2**24, 2**24 + 1], [0, 1], {}, 1 / 2, 2**24 + 0.5),
    "midpoint overflows": (pl.Series([3e38, 3.2e38], dtype=pl.Float32), [0, 1], {}, 1 / 2, 3.1e38),
    "so would a Float64's": ([1.6e308, 1.7e308], [0, 1], {}, 1 / 2, 1.65e308),
    "only missingness informs": ([0, 0, 0, NAN, NAN], [0, 0, 0, 1, 1], {}, 12 / 25, None),
    "nulls against the rest": ([NAN] * 4 + [1, 2, 3, 4], [0] * 4 + [1] * 4, {}, 1 / 2, None),
    "nulls as a branch": ([*"aabb", None, None], [0, 0, 1, 1, 1, 1], {}, 4 / 9, None),
    "nulls dropped": ([*"aabb", None, None], [0, 0, 1, 1, 1, 1], {"nulls": "drop"}, 1 / 3, None),
    "tied cuts": ([1, 2, 3, 4], [0, 1, 1, 0], {}, 1 / 6, 1.5),
    "weight 0": ([1, 2, 10], [0, 0, 1], {"weights": pl.lit(pl.Series([1, 0, 1]))}, 1 / 2, 5.5),
    "three classes": ([1, 2, 3, 3, 4, 5, 6, 7, 8], list("rbbrrbggg"), {}, 1 / 3, 5.5),
    "unused level": (pl.Series(["a", "c"], dtype=pl.Enum(list("abc"))), [0, 1], {}, 1 / 2, None),
    "all null": (pl.Series([None, None], dtype=pl.Float64), [0, 1], {}, 0, None),
    "all null, no dtype": ([None, None], [0, 1], {}, 0, None),
    "zero has one sign": ([-0.0, 0.0], [0, 1], {}, 0, None),
}


@pytest.mark.parametrize(("x", "y", "options", "gain", "threshold"), FAULTS.values(), ids=FAULTS)
def test_faults_of_other_tools(x, y, options, gain, threshold, backend):
    table = pl.DataFrame({"x": x, "y": y}, strict=False)
    row = pg.rank_features(table, "y", backend=backend, **options).row(0, named=True)
    assert row["gain"] == exactly(gain)
    tolerance = 1e-7 if table["x"].dtype == pl.Float32 else 1e-15
    assert row["threshold"] == (threshold and pytest.approx(threshold, rel=tolerance))
    assert table.select(pg.gini_gain("x", "y", backend=backend, **options)).item() == exactly(gain)


def test_counts_do_not_wrap_when_squared(backend):
    table = pl.DataFrame({"y": [0] * 70_000 + [1] * 30_000}).with_columns(x=pl.col("y") == 0)
    assert table.select(pg.gini_impurity("y")).item() == exactly(0.42)
    assert table.select(pg.gini_gain("x", "y", backend=backend)).item() == exactly(0.42)


@pytest.mark.parametrize("weights", [None, "w"])
def test_a_constant_feature_or_target_gains_exactly_nothing(weights, backend):
    table = pl.DataFrame(
        {"varies": list("abcabca"), "same": "s", "w": [0.1, 0.7, 0.3] * 2 + [1e-3]}
    )
    for x, y in ("varies", "same"), ("same", "varies"):
        assert table.select(pg.gini_gain(x, y, weights=weights, backend=backend)).item() == 0
        ranking = pg.rank_features(table, y, features=x, weights=weights, backend=backend)
        assert ranking.select("gain", "adjusted_gain", "gain_share", "p_value").row(0) == (
            0,
            0,
            0,
            1,
        )


def test_weights_that_lie_far_from_most_rows_lose_no_digits(backend):
    table = pl.DataFrame(
        {
            "x": list("ababa"),
            "y": [1e8 + 0.25, 1e8 + 1.25, 0, 0, 0],
            "w": [1.0, 1.0, 1e-30, 1e-30, 1e-30],
        }
    )
    gain = table.select(pg.variance_reduction("x", "y", weights="w", backend=backend)).item()
    assert gain == pytest.approx(0.25, rel=1e-9)
