import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.estimator_checks import parametrize_with_checks
from tables import mixed_table

import polars_gini as pg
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
    with pytest.raises(ValueError, match="`fdr` needs p-values"):
        GiniSelector(fdr=0.1, criterion="variance").fit(X, Y)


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
