"""Branch tables of events and of several features, and `gini_score`."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import CONTEXTS, assert_same, in_context, mixed_table
from sklearn.metrics import roc_auc_score

import polars_gini as pg

TABLE = mixed_table(2000)


def test_events_by_hand():
    table = pl.DataFrame({"x": list("aaaabbbbcc"), "y": [1, 0, 0, 0, 1, 1, 1, 0, 0, 0]})
    branches = pg.branch_table(table, "x", "y", positive=1)
    others, events = np.array([3, 1, 2]) / 6, np.array([1, 3, 0.5]) / 4
    assert branches["events", "rate", "lift"].rows() == [
        (1, 0.25, 0.625),
        (3, 0.75, 1.875),
        (0, 0, 0),
    ]
    assert branches["woe"].to_list() == pytest.approx(np.log(others / events))
    assert branches["iv"].to_list() == pytest.approx((others - events) * np.log(others / events))
    with pytest.raises(ValueError, match="`positive` is 'yes', but the classes of 'y' are 0, 1"):
        pg.branch_table(table, "x", "y", positive="yes")


@pytest.mark.parametrize(
    "options",
    [{"positive": 0, "split": "bins"}, {"criterion": "variance"}, {"by": "tier", "weights": "w"}],
)
def test_several_features_are_their_tables_one_after_another(options, backend):
    names = ["plan", "spend", "joined", "trial", "noise"]
    together = pg.branch_table(TABLE, names, "y", backend=backend, **options)
    for name in names:
        own = options | {"split": "auto"} if name == "plan" else options
        assert_same(
            together.filter(feature=name).drop("feature"), pg.branch_table(TABLE, name, "y", **own)
        )


ROWS = st.tuples(
    st.sampled_from([None, -1.0, 0.0, -0.0, 2.5, 7.0]),
    st.sampled_from([0, 1, None]),
    st.sampled_from([0, 0.5, 3.0]),
    st.integers(0, 2),
)


@pytest.mark.parametrize("context", [name for name in CONTEXTS if not name.startswith("rank")])
@given(rows=st.lists(ROWS, max_size=20), weights=st.sampled_from([None, "w"]))
def test_gini_score_is_twice_the_auc_less_one(rows, weights, context):
    schema = {"x": pl.Float64, "y": pl.Int8, "w": pl.Float64, "g": pl.Int64}
    table = pl.DataFrame(rows, schema, orient="row").sort("g")
    for part, found in in_context(table, pg.gini_score("x", "y", weights=weights), context):
        used = part.drop_nulls().filter(pl.col("w") > 0) if weights else part.drop_nulls()
        if used["y"].n_unique() < 2:
            assert found is None
        else:
            auc = roc_auc_score(used["y"], used["x"], sample_weight=weights and used["w"])
            assert found == pytest.approx(2 * auc - 1, abs=1e-12)


def test_gini_score_refuses_other_targets():
    with pytest.raises(pl.exceptions.InvalidOperationError, match="besides 0 and 1"):
        TABLE.select(pg.gini_score("spend", "visits"))
    with pytest.raises(TypeError, match="name the event"):
        TABLE.select(pg.gini_score("spend", "plan"))
