"""Sparse matrices give the dense result."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from polars_gini.sklearn import GiniSelector, gini_scores

RNG = np.random.default_rng(0)
DENSE = RNG.normal(size=(600, 12)).round(1) * (RNG.random((600, 12)) < np.linspace(0, 1, 12))
DENSE[::7, 5], DENSE[:, 6] = np.nan, DENSE[:, 9]
Y = (DENSE[:, 9] + DENSE[:, 10] + RNG.normal(size=600) > 0).astype(int) + (DENSE[:, 3] < 0)
WEIGHTS = RNG.integers(0, 4, 600) / 3


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int16, bool])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"sample_weight": WEIGHTS, "criterion": "entropy", "min_leaf": 9},
        {"criterion": "variance", "nulls": "drop", "split": "bins"},
        {"split": "multiway", "features": ["x9", "x2"]},
    ],
)
def test_scores(dtype, options):
    dense = (DENSE if np.dtype(dtype).kind == "f" else np.nan_to_num(DENSE * 3)).astype(dtype)
    for kind in sparse.csr_array, sparse.csc_matrix:
        found = gini_scores(kind(dense), Y, **options)
        np.testing.assert_allclose(found, gini_scores(dense, Y, **options), rtol=0, atol=1e-11)


def test_explicit_edges_duplicates_and_stored_zeros():
    entries = [1.0, 2.0, 0.0, -3.0, 0.5]
    matrix = sparse.csr_matrix((entries, [0, 0, 0, 0, 0], [0, 2, 3, 4, 5, 5]), shape=(5, 1))
    for options in {}, {"bins": [-1, 2.5]}:
        found, expected = (
            gini_scores(x, [1, 0, 1, 0, 0], **options) for x in (matrix, matrix.toarray())
        )
        np.testing.assert_allclose(found, expected)
    assert matrix.data.tolist() == entries


@pytest.mark.parametrize(
    "options", [{}, {"k": 5}, {"k": 4, "split": "multiway"}, {"fdr": 0.05, "criterion": "variance"}]
)
def test_selection(options):
    dense, found = (
        GiniSelector(skip_redundant=True, **options).fit(x, Y, sample_weight=WEIGHTS)
        for x in (DENSE, sparse.csr_array(DENSE))
    )
    assert found.ranks_.tolist() == dense.ranks_.tolist()
    assert found.get_support().tolist() == dense.get_support().tolist()
    assert found.get_support()[3]
    assert not found.get_support()[9]


def test_a_pipeline_stays_sparse():
    labels = RNG.integers(0, 9, (600, 3))
    y = labels[:, 1] == 4
    model = make_pipeline(OneHotEncoder(), GiniSelector(5), LogisticRegression()).fit(labels, y)
    assert sparse.issparse(model[:-1].transform(labels))
    assert model.score(labels, y) == 1


def test_p_values_on_a_skewed_target():
    amounts = np.random.default_rng(1).lognormal(DENSE[:, 9] > 0, 2)
    dense, found = (
        GiniSelector(3, criterion="variance").fit(x, amounts)
        for x in (DENSE, sparse.csr_array(DENSE))
    )
    np.testing.assert_allclose(found.pvalues_, dense.pvalues_, rtol=1e-8)
