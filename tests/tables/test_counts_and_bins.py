"""The options `counts`, `bins` and `progress`, which the table functions share."""

import datetime as dt
from decimal import Decimal
from functools import partial

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from samples import OPTIONS, assert_same, mixed_table

import polars_gini as pg

TABLE = mixed_table(1500, classes=3).with_columns(n=np.random.default_rng(1).integers(0, 5, 1500))
EXPANDED = TABLE[np.arange(TABLE.height).repeat(TABLE["n"])].drop("n")


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("is_streamed", [False, True])
def test_counts_equal_the_expanded_table(options, is_streamed, backend, request):
    expected = pg.rank_features(EXPANDED, "y", **options)
    if is_streamed:
        request.getfixturevalue("small_batches")
    table = pl.concat(part.lazy() for part in TABLE.iter_slices(400)) if is_streamed else TABLE
    assert_same(pg.rank_features(table, "y", counts="n", backend=backend, **options), expected)


@pytest.mark.parametrize(
    "function",
    [
        partial(pg.rank_pairs, features=["plan", "spend", "trial"]),
        partial(pg.select_features, k=4),
        partial(pg.tally, by="region"),
        lambda rows, y, **more: pg.branch_table(rows, ["plan", "spend"], y, positive=1, **more),
    ],
)
def test_counts_in_the_other_functions(function, backend):
    assert_same(function(TABLE, "y", counts="n", backend=backend), function(EXPANDED, "y"))


def test_counts_of_billions():
    table = pl.DataFrame({"x": [1, 1, 2, 2], "y": [0, 1, 0, 1], "n": [3e11, 1e11, 1e11, 3e11]})
    ranking = pg.rank_features(table.with_columns(z=pl.col("x").cast(str)), "y", counts="n")
    assert ranking["gain", "rows", "p_value"].rows() == [(0.125, 8 * 10**11, 0)] * 2


@pytest.mark.parametrize("bad", [-1, 0.5, None, float("inf")])
def test_bad_counts(bad):
    table = pl.DataFrame({"x": [1, 2], "y": [0, 1], "n": pl.Series([1, bad], dtype=pl.Float64)})
    with pytest.raises(ValueError, match="the counts 'n'"):
        pg.rank_features(table, "y", counts="n")


@pytest.mark.parametrize(
    ("values", "edges", "rows"),
    [
        (pl.Series([1, 2, 3, None]), [-np.inf, 1, 1.5, 2.5, np.inf], [1, 1, 1, 1]),
        (pl.Series([0, 1, 2**63 + 1, 2**63 + 2], dtype=pl.UInt64), [-1, 2**63 + 1], [3, 1]),
        (pl.Series([0.1, 0.2, float("nan"), 0.1], dtype=pl.Float32), [0.1], [2, 1, 1]),
        (pl.Series([Decimal("0.10"), Decimal("0.11"), None, None]), [0.105], [1, 1, 2]),
        (pl.Series([dt.date(2024, 1, day) for day in (1, 2, 3, 4)]), [dt.date(2024, 1, 3)], [3, 1]),
        (pl.Series([0, 20, 40, 41]), range(41), [1, 1, 1, 1]),
    ],
)
def test_an_edge_closes_the_bin_below(values, edges, rows, backend):
    table = pl.DataFrame({"x": values, "y": [0, 1, 0, 1]})
    assert pg.branch_table(table, "x", "y", bins=edges, backend=backend)["rows"].to_list() == rows


def test_bins_by_column(backend):
    bins = {"spend": [1, 2.5], "noise": 3}
    ranking = pg.rank_features(TABLE, "y", bins=bins, backend=backend)
    by_name = {row["feature"]: row for row in ranking.iter_rows(named=True)}
    cut = (pl.col("spend") > 1).cast(int) + (pl.col("spend") > 2.5)
    assert by_name["spend"]["gain"] == pytest.approx(
        TABLE.select(pg.gini_gain(cut, "y", split="multiway")).item()
    )
    assert by_name["spend"]["rule"] == "spend cut at 1, 2.5"
    splits = [(by_name[name]["split"], by_name[name]["branches"]) for name in (*bins, "visits")]
    assert splits == [("bins", 3), ("bins", 4), ("threshold", 2)]
    branches = pg.branch_table(TABLE, "spend", "y", bins=[1, 2.5])["branch"].to_list()
    assert branches == ["spend <= 1", "1 < spend <= 2.5", "spend > 2.5"]


@pytest.mark.parametrize(
    ("bins", "error", "words"),
    [
        ([2, 1], ValueError, "must rise"),
        ([], ValueError, "finite edges"),
        (["1"], TypeError, "all numbers"),
        ({"plan": [1]}, TypeError, "does not suit 'plan'"),
        ({"spent": 3}, pl.exceptions.ColumnNotFoundError, "did you mean 'spend'"),
    ],
)
def test_bad_bins(bins, error, words):
    with pytest.raises(error, match=words):
        pg.rank_features(TABLE, "y", bins=bins)


def test_progress_goes_to_stderr_only_if_asked(capsys):
    quiet = pg.rank_features(TABLE, "y")
    assert capsys.readouterr() == ("", "")
    assert_frame_equal(pg.rank_features(TABLE, "y", progress=True), quiet)
    assert "counting, pass 1" in capsys.readouterr().err
