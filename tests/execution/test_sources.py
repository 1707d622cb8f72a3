"""pandas and Arrow tables mean what they do at home."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset
import pytest

import polars_gini as pg

Y = [0, 1, 1, 0]
UNSUPPORTED = {
    "decimal256": pa.array([Decimal(n) for n in range(4)], pa.decimal256(50, 0)),
    "run-end": pc.run_end_encode(pa.array([1, 1, 2, 2])),
    "list view": pa.array([[1]] * 4, pa.list_view(pa.int8())),
    "interval": pa.array([(1, 1, 1)] * 4, pa.month_day_nano_interval()),
    "union": pa.UnionArray.from_sparse(pa.array([0] * 4, pa.int8()), [pa.array(Y)]),
    "time zone": pa.array(Y, pa.timestamp("us", "Nowhere/Else")),
    "nested": pa.array([[Decimal(1)]] * 4, pa.list_(pa.decimal256(50, 0))),
}


def rank_one(values, **options):
    return pg.rank_features(pd.DataFrame({"x": values, "y": Y}), "y", **options).row(0, named=True)


@pytest.mark.parametrize("values", [[1, 2, 3, 4], [0.5, 1.5, None, 2.5], pd.interval_range(0, 4)])
def test_pandas_categories_are_labels(values):
    row = rank_one(pd.Categorical(values))
    assert (row["split"], row["gain"]) == ("multiway", 0.5)


def test_an_ordered_category_keeps_its_order():
    order = ["low", "mid", "high"]
    sizes = pd.Categorical(["low", "mid", "high", "low"], order, ordered=True)
    assert rank_one(sizes, split="threshold")["rule"] == "x <= low"
    table = pg.branch_table(pd.DataFrame({"x": sizes, "y": Y}), "x", "y")
    assert table["branch"].to_list() == order


@pytest.mark.parametrize(
    ("values", "split", "branches"),
    [
        (pd.arrays.SparseArray([0, 1.5, 2, 0], fill_value=0), "threshold", 2),
        (pd.Series([np.int64(0), 0.8, 0.9, 0.1], dtype=object), "threshold", 2),
        (pd.Series([1, "1", "a", None], dtype=object), "multiway", 4),
        (pd.Series(["a", 2.5, 2.5, np.nan], dtype=object), "multiway", 3),
    ],
)
def test_sparse_and_mixed_pandas_columns(values, split, branches):
    row = rank_one(values)
    assert (row["split"], row["branches"], row["gain"]) == (split, branches, 0.5)


def test_a_pandas_column_that_polars_cannot_hold_matters_only_if_used():
    frame = pd.DataFrame({"x": Y, "odd": [1, "a", [2.5], {}], "y": Y})
    assert pg.rank_features(frame, "y", features="x").height == 1
    with pytest.raises(TypeError, match="'odd' has dtype Object"):
        pg.rank_features(frame, "y")


@pytest.mark.parametrize("column", UNSUPPORTED.values(), ids=UNSUPPORTED)
@pytest.mark.parametrize("wrap", [lambda table: table, pa.Table.to_reader, pyarrow.dataset.dataset])
def test_an_arrow_column_that_polars_cannot_hold_matters_only_if_used(column, wrap, capfd):
    table = pa.table({"odd": column, "x": Y, "y": Y})
    for features in "x", pl.exclude("odd"):
        assert pg.rank_features(wrap(table), "y", features=features)["gain"].to_list() == [0.5]
    for features in None, pl.col("odd").is_null():
        with pytest.raises(TypeError, match="'odd'"):
            pg.rank_features(wrap(table), "y", features=features)
    assert "panicked" not in capfd.readouterr().err


def test_an_enum_stays_one_through_arrow():
    table = pl.DataFrame({"x": pl.Series(list("baab"), dtype=pl.Enum(["b", "a"])), "y": Y})
    assert pg.rank_features(table.to_arrow(), "y", split="threshold")["rule"][0] == "x <= b"
