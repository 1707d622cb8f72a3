"""Against scikit-learn, on its bundled data sets."""

import numpy as np
import polars as pl
import pytest
from sklearn import datasets
from sklearn.metrics import mutual_info_score
from sklearn.metrics.cluster import contingency_matrix, expected_mutual_information
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import polars_gini as pg

SETS = [
    (load, criterion)
    for load in (
        datasets.load_iris,
        datasets.load_wine,
        datasets.load_breast_cancer,
        datasets.load_digits,
    )
    for criterion in ("gini", "entropy")
] + [(datasets.load_diabetes, "variance")]


def stump_gain(x, y, weights, criterion, min_leaf):
    settings = {"max_depth": 1, "min_samples_leaf": min_leaf}
    model = (
        DecisionTreeRegressor(**settings)
        if criterion == "variance"
        else DecisionTreeClassifier(criterion=criterion, **settings)
    )
    tree = model.fit(x[:, None], y, weights).tree_
    sizes = tree.weighted_n_node_samples
    return tree.impurity[0] - tree.impurity[1:] @ sizes[1:] / sizes[0] if len(sizes) > 1 else 0


@pytest.mark.parametrize(("load", "criterion"), SETS)
@pytest.mark.parametrize("variant", ["plain", "weights and nulls", "min_leaf"])
def test_gains_equal_a_stumps(load, criterion, variant, backend):
    x, y = load(return_X_y=True)
    # scikit-learn works in float32 and merges values within 1e-7.
    x, rng = (x * 1024).astype(np.float32), np.random.default_rng(0)
    weights, min_leaf = np.ones(len(y)), 60 if variant == "min_leaf" else 1
    if variant == "weights and nulls":
        weights, x[rng.random(x.shape) < 0.2] = rng.uniform(0.1, 3, len(y)), np.nan
    table = pl.DataFrame(x).with_columns(y=y, w=weights)
    ranking = pg.rank_features(
        table, "y", weights="w", criterion=criterion, min_leaf=min_leaf, backend=backend
    )
    expected = {
        f"column_{i}": stump_gain(column, y, weights, criterion, min_leaf)
        for i, column in enumerate(x.T)
    }
    assert dict(ranking.select("feature", "gain").rows()) == pytest.approx(
        expected, rel=1e-10, abs=1e-12
    )


def test_information_gain_and_its_chance(backend):
    x, y = datasets.load_digits(return_X_y=True)
    for column, classes in (x[:, 20], y), (x[:, 1], y % 2), (x[:40, 36], y[:40]):
        table = pl.DataFrame({"x": column, "y": classes})
        row = pg.rank_features(
            table, "y", criterion="entropy", split="multiway", backend=backend
        ).row(0, named=True)
        chance = expected_mutual_information(
            contingency_matrix(column, classes, sparse=True), len(column)
        )
        assert row["gain"] * np.log(2) == pytest.approx(
            mutual_info_score(column, classes), abs=1e-12
        )
        assert (row["gain"] - row["adjusted_gain"]) * np.log(2) == pytest.approx(chance, rel=1e-3)


def test_variance_is_accurate_far_from_zero(backend):
    x, y = datasets.load_diabetes(return_X_y=True)
    near = pl.DataFrame({"bmi": x[:, 2], "sex": x[:, 1] > 0, "g": x[:, 0] > 0, "y": y / 256})
    far = near.with_columns(pl.col("y") + 1e9 * pl.col("g"))
    reduction = pg.variance_reduction(pl.col("bmi", "sex"), "y", backend=backend)
    results = [
        table.group_by("g").agg(reduction).sort("g").drop("g").to_numpy() for table in (near, far)
    ]
    np.testing.assert_allclose(*results, rtol=1e-11)
