import pytest
from samples import mixed_table

import polars_gini as pg
from polars_gini.plot import style

TABLE = mixed_table(3000).drop("w")


def drawn(chart):
    return [row for rows in chart.to_dict()["datasets"].values() for row in rows]


def test_bars_show_what_the_ranking_is_ordered_by():
    ranking = pg.rank_features(TABLE, "y")
    chart = pg.plot_ranking(ranking.lazy(), top=None, target="y")
    bars = {row["feature"]: row for row in drawn(chart)}
    assert list(bars) == ranking["feature"].to_list()
    assert [bar["length"] for bar in bars.values()] == ranking["adjusted_gain"].clip(0).to_list()
    assert bars["id"]["words"].split("  ·  ") == [
        "0",
        "not significant",
        "100% of its raw gain is chance",
        "id",
    ]
    assert "3,000 rows" in chart.title.subtitle[0]


def test_a_selection_shows_what_each_feature_adds():
    selection = pg.select_features(TABLE.with_columns(again="plan"), "y", k=2)
    bars = {row["feature"]: row for row in drawn(pg.plot_ranking(selection, top=None))}
    assert [bar["length"] for bar in bars.values()] == selection["added_gain"].clip(0).to_list()
    assert (bars["plan"]["verdict"], bars["again"]["verdict"]) == ("selected", "not selected")
    assert bars["again"]["words"].endswith("overlaps plan")


def test_a_ranking_by_group_is_a_heat_map():
    cells = drawn(pg.plot_ranking(pg.rank_features(TABLE, "y", by="region"), top=2))
    places = {(cell["group"], cell["feature"]) for cell in cells}
    assert places == {(g, f) for g in ("north", "south", "(missing)") for f in ("spend", "plan")}


@pytest.mark.parametrize("value", [None, "iv"])
def test_drift_is_a_heat_map(value):
    table = pg.drift(pg.tally(TABLE, "y", by="tier"), "tier")
    assert [cell["value"] for cell in drawn(pg.plot_ranking(table, value=value))] == table[
        value or "psi"
    ].to_list()


@pytest.mark.parametrize("options", [{"positive": 1}, {"criterion": "variance"}, {"by": "tier"}])
def test_branches_get_a_panel_each(options):
    chart = pg.plot_branches(pg.branch_table(TABLE, ["plan", "id"], "y", **options))
    assert len(chart.vconcat) == (4 if "by" in options else 2)
    assert "the 30 largest of" in chart.vconcat[-1].title.subtitle[0]
    assert {"free", "team"} < {row.get("branch") for row in drawn(chart)}


def test_large_numbers_get_a_letter():
    assert list(map(style.number, [0.012345, 999.9, -2.5e9, 8.2e-5, 3e-9])) == [
        "0.0123",
        "1k",
        "-2.5B",
        "0.000082",
        "3e-09",
    ]


def test_another_table_is_refused():
    with pytest.raises(ValueError, match="pass the result of `rank_features`"):
        pg.plot_ranking(TABLE)


def test_pairs_are_refused(running):
    with pytest.raises(ValueError, match="table of pairs"):
        pg.plot_ranking(pg.rank_pairs(running, "running"))
