"""The flags of a ranking, and `min_leaf` as a share."""

import numpy as np
import polars as pl
import pytest
from samples import assert_same

import polars_gini as pg

ROWS = 20_000
RNG = np.random.default_rng(0)
ROW = np.arange(ROWS)
Y = ROW % 10 == 0
NUMBERS = pl.Series(RNG.integers(0, 50, ROWS)).cast(pl.String)

COLUMNS = {
    "text id": (ROW.astype(str).astype(object) + "a", ["id"]),
    "mostly own labels": (np.where(ROW < 11_000, ROW, 0).astype(str).astype(object) + "a", ["id"]),
    "some own labels": (np.where(ROW < 9_000, ROW, 0).astype(str).astype(object) + "a", []),
    "row number": (ROW + 1000, ["id", "tiny branch"]),
    "row number as a float": (ROW / 1, ["id", "tiny branch"]),
    "shuffled id with gaps": (RNG.permutation(30_000)[:ROWS], ["id", "tiny branch"]),
    "distinct amounts": (RNG.integers(0, 2**50, ROWS), []),
    "integers as many as the rows": (RNG.integers(0, ROWS, ROWS), []),
    "one number": (np.ones(ROWS), ["constant"]),
    "one label": (["a"] * ROWS, ["constant"]),
    "all missing": (pl.Series([None] * ROWS, dtype=pl.Float64), ["constant"]),
    "one number or missing": (np.where(RNG.random(ROWS) < 0.5, 1, np.nan), []),
    "nearly the target": (Y ^ (ROW % 1000 == 1), ["possible leak"]),
    "set only after the event": (Y & (ROW < 400), ["possible leak"]),
    "pure in the common class": (~Y & (ROW < 2000), []),
    "rare flag": (ROW < 29, ["tiny branch"]),
    "less rare flag": (ROW < 30, []),
    "numbers": (NUMBERS, ["numbers as text"]),
    "numbers and blanks": (NUMBERS.clone().scatter(ROW[:5000], " "), ["numbers as text"]),
    "numbers and 5% words": (NUMBERS.clone().scatter(ROW[:50], "n/a"), ["numbers as text"]),
    "numbers and more words": (NUMBERS.clone().scatter(ROW[900:951], "n/a"), []),
}
TABLE = pl.DataFrame(
    {name: pl.Series(list(values)) for name, (values, _) in COLUMNS.items()} | {"y": Y}
)


def test_flags(backend):
    flags = dict(pg.rank_features(TABLE, "y", backend=backend).select("feature", "flags").rows())
    assert flags == {name: expected for name, (_, expected) in COLUMNS.items()}


def test_one_plan_gives_the_same_flags():
    labels = TABLE.select(pl.col(pl.String, pl.Boolean))
    assert_same(
        pg.rank_features(labels.lazy(), "y", backend="polars"), pg.rank_features(labels, "y")
    )


def test_a_row_number_in_a_file_sorted_by_class():
    row = pg.rank_features(pl.DataFrame({"row": ROW, "y": np.sort(Y)}), "y").row(0, named=True)
    assert row["flags"] == ["id", "possible leak"]
    assert row["adjusted_share"] == pytest.approx(row["adjusted_gain"] / 0.18)


@pytest.mark.parametrize("split", ["threshold", "subset"])
def test_min_leaf_as_a_share_of_each_group(split, backend):
    table = pl.DataFrame(
        {
            "x": np.minimum(RNG.poisson(2, 1000), 8),
            "y": RNG.random(1000) < 0.3,
            "g": ROW[:1000] < 101,
        }
    )
    ranking = pg.rank_features(table, "y", by="g", min_leaf=0.3, split=split, backend=backend)
    for group, rows in (False, 270), (True, 31):
        own = pg.rank_features(table.filter(g=group), "y", by="g", min_leaf=rows, split=split)
        assert_same(ranking.filter(g=group), own)
