import numpy as np
import pandas as pd
import polars as pl
import pytest
from samples import mixed_table
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.estimator_checks import parametrize_with_checks

import polars_gini as pg
from benchmarks.calibration import planted_table
from polars_gini.sklearn import GiniSelector, gini_scores

TABLE = mixed_table(2000).drop("w")
X, Y = TABLE.drop("y"), TABLE["y"]


@parametrize_with_checks([GiniSelector(k=2)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("frame", [X, X.to_pandas()], ids=["polars", "pandas"])
def test_mixed_frames_keep_their_type(frame):
    selector = GiniSelector(k=2).fit(frame, Y)
    assert selector.get_feature_names_out().tolist() == ["plan", "spend"]
    kept = selector.transform(frame)
    assert type(kept) is type(frame)
    assert list(kept.columns) == ["plan", "spend"]
    ranking = pg.rank_features(TABLE, "y").sort(pl.col("feature").cast(pl.Enum(X.columns)))
    np.testing.assert_allclose(selector.scores_, ranking["adjusted_gain"], atol=1e-14)
    np.testing.assert_allclose(selector.pvalues_, ranking["p_value"], atol=1e-12)
    for output, kind in ("polars", pl.DataFrame), ("pandas", pd.DataFrame):
        converted = selector.set_output(transform=output).transform(frame)
        assert isinstance(converted, kind)
        assert converted["spend"].to_list() == X["spend"].to_list()


def test_false_discovery_rate():
    assert GiniSelector(fdr=0.001).fit(X, Y).get_feature_names_out().tolist() == ["plan", "spend"]
    assert GiniSelector(k=1, fdr=0.001).fit(X, Y).get_feature_names_out().tolist() == ["spend"]
    assert GiniSelector(k="all").fit(X, Y).get_support().all()
    regression = GiniSelector(fdr=0.001, criterion="variance").fit(X, Y)
    assert regression.get_feature_names_out().tolist() == ["plan", "spend"]


def test_the_top_k_follow_the_rank():
    table = planted_table(np.random.default_rng(1), 100_000, 100)
    selector = GiniSelector(k=2).fit(table.drop("y"), table["y"])
    assert selector.get_feature_names_out().tolist() == ["number", "label"]
    assert set(np.argsort(-selector.scores_)[:2]) != {0, 1}


def test_a_list_of_mixed_numbers_keeps_its_fractions():
    mixed = gini_scores([[np.int64(0)], [0.1], [0.8], [0.9]], [0, 0, 1, 1])
    np.testing.assert_array_equal(
        mixed, gini_scores(np.array([[0], [0.1], [0.8], [0.9]]), [0, 0, 1, 1])
    )
    assert mixed[0][0] > 0


def test_scores_line_up_with_the_columns():
    scores, p_values = gini_scores(X, Y, features=["spend", "plan"])
    is_scored = np.isin(X.columns, ["spend", "plan"])
    np.testing.assert_allclose(scores[is_scored], gini_scores(X, Y)[0][is_scored])
    assert np.isnan(scores[~is_scored]).all()
    assert (p_values[~is_scored] == 1).all()
    for options in {"by": "tier"}, {"features": pl.col("spend").alias("other")}:
        with pytest.raises(ValueError, match=r"`by` would|not a column of `X`"):
            gini_scores(X, Y, **options)


@pytest.mark.parametrize("output", ["default", "polars", "pandas"])
@pytest.mark.parametrize(
    "frame", [X, X.to_pandas(), X.select("spend", "visits").to_numpy()], ids=type
)
def test_keeping_no_column_keeps_the_rows(frame, output):
    assert GiniSelector(k=0).set_output(transform=output).fit_transform(frame, Y).shape == (2000, 0)


def test_transform_keeps_numbers_as_numbers():
    rows, y = [["a", 1.5], ["a", 2.5], ["b", 3.5], ["b", 4.5]], [0, 0, 1, 1]
    assert GiniSelector("all").fit_transform(rows, y).tolist() == rows
    for data in rows, pl.DataFrame(rows, ["x0", "x1"], orient="row"):
        assert (
            GiniSelector("all").set_output(transform="pandas").fit_transform(data, y)["x1"].dtype
            == float
        )
        assert (
            GiniSelector("all").set_output(transform="polars").fit_transform(data, y)["x1"].dtype
            == pl.Float64
        )


def test_a_reordered_frame_is_refused():
    with pytest.raises(ValueError, match="feature names"):
        GiniSelector(k=2).fit(X, Y).transform(X.select(reversed(X.columns)))


def test_in_a_pipeline_under_cross_validation():
    encode = ColumnTransformer([("plan", OneHotEncoder(), ["plan"])], remainder="passthrough")
    pipeline = make_pipeline(GiniSelector(k=2), encode, LogisticRegression())
    assert cross_val_score(pipeline, X, Y, cv=3).min() > 0.7


def test_arrays():
    numbers = X.select("noise", "spend", "visits").to_numpy()
    assert GiniSelector(k=1).fit(numbers, Y.to_numpy()).get_feature_names_out().tolist() == ["x1"]
    assert SelectKBest(gini_scores, k=1).fit(numbers[:, 1:], Y).get_support().tolist() == [
        True,
        False,
    ]
    objects = X.select("region", "plan", "spend").to_numpy()
    assert GiniSelector(k=2).fit(objects, Y).get_support().tolist() == [False, True, True]


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA])
def test_lists_of_mixed_values(missing):
    rows, labels = (
        [["a", 1], ["a", 2], [missing, 3], ["b", 4], ["b", 5]],
        ["p", missing, "p", "q", "q"],
    )
    table = pl.DataFrame({"a": ["a", None, "b", "b"], "b": [1, 3, 4, 5]})
    expected = gini_scores(table, pl.DataFrame({"y": list("ppqq")}).to_series())[0]
    np.testing.assert_allclose(GiniSelector(1).fit(rows, labels).scores_, expected)
