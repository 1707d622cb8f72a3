import pytest
from samples import mixed_table

import polars_gini as pg

TABLE = mixed_table(3000).drop("w")


def test_bars_set_chance_apart():
    ranking = pg.rank_features(TABLE, "y")
    parts = pg.plot_ranking(ranking.lazy(), top=3).to_dict()["datasets"].popitem()[1]
    best = ranking.row(0, named=True)
    assert len(parts) == 6
    assert [
        (p["part"], p["start"], p["end"]) for p in parts if p["feature"] == best["feature"]
    ] == [
        ("adjusted gain", 0, best["adjusted_gain"]),
        ("due to chance", best["adjusted_gain"], best["gain"]),
    ]


def test_a_ranking_by_group_is_a_heat_map():
    chart = pg.plot_ranking(pg.rank_features(TABLE, "y", by="region"), top=2).to_dict()
    cells = {(cell["group"], cell["feature"]) for cell in chart["datasets"].popitem()[1]}
    assert chart["mark"]["type"] == "rect"
    assert cells == {(g, f) for g in ("north", "south", "(missing)") for f in ("spend", "plan")}


def test_another_table_is_refused():
    with pytest.raises(ValueError, match="pass the result of `rank_features`"):
        pg.plot_ranking(TABLE)


def test_pairs_are_refused(running):
    with pytest.raises(ValueError, match="table of pairs"):
        pg.plot_ranking(pg.rank_pairs(running, "running"))
