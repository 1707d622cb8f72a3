"""`tally`, `rank_tally` and `drift`."""

import io
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from samples import ORDERED, UNORDERED, assert_same, mixed_table

import polars_gini as pg
from polars_gini.tables import tally_sums

TABLE = mixed_table(3000, classes=3).with_columns(y=pl.when(pl.int_range(3000) % 11 > 0).then("y"))
EXACT = ["plan", "tier", "city", "trial", "visits", "region"]


def through_parquet(table):
    file = io.BytesIO()
    table.write_parquet(file)
    return pl.read_parquet(file.getvalue())


@pytest.mark.parametrize("options", [{}, {"weights": "w"}, {"by": ["region", "tier"]}])
@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_labels_and_few_numbers_rank_exactly(options, criterion, backend):
    features = [name for name in EXACT if name not in options.get("by", [])]
    counted = pg.tally(TABLE, "y", features=features, backend=backend, **options)
    ranking = pg.rank_tally(counted, by=options.get("by"), criterion=criterion)
    expected = pg.rank_features(TABLE, "y", features=features, criterion=criterion, **options)
    worded = ["rule", "threshold"] if "by" in options else []  # A group may skip a value.
    assert_same(ranking.drop(worded), expected.drop(worded))


@pytest.mark.parametrize("order", ["id", "y", "spend"])
def test_any_days_add_up_to_the_same_ranking(order, backend):
    whole = pg.tally(TABLE, "y")
    days = [
        pg.tally(day, "y", like=whole, backend=backend)
        for day in TABLE.sort(order).iter_slices(700)
    ]
    assert_same(pg.rank_tally(pl.concat(map(through_parquet, days))), pg.rank_tally(whole))


def test_a_stored_edge_has_the_gain_that_its_rule_has():
    row = pg.rank_tally(pg.tally(TABLE, "y", features="spend")).row(0, named=True)
    assert row["gain"] == pytest.approx(
        TABLE.select(pg.gini_gain(pl.col("spend") <= row["threshold"], "y")).item()
    )
    assert row["gain"] == pytest.approx(TABLE.select(pg.gini_gain("spend", "y")).item(), rel=0.01)


@pytest.mark.parametrize("dtype", ORDERED | UNORDERED, ids=str)
def test_every_dtype_survives_parquet(dtype, backend):
    rng = np.random.default_rng(0)
    values = pl.Series([*(ORDERED | UNORDERED)[dtype], None], dtype=dtype)
    table = pl.DataFrame(
        {"x": values.gather(rng.integers(0, len(values), 200)), "y": rng.integers(0, 2, 200)}
    )
    first = through_parquet(pg.tally(table, "y", backend=backend))
    both = pl.concat([first, through_parquet(pg.tally(table, "y", like=first, backend=backend))])
    columns = ["gain", "branches", "rows", "null_share", "rule"]
    assert_same(
        pg.rank_tally(both)[columns], pg.rank_features(pl.concat([table] * 2), "y")[columns]
    )


def test_batches_and_shards_give_the_same_tally(backend, request):
    expected = pg.tally(TABLE, "y", by="region", weights="w")
    request.getfixturevalue("small_batches")
    streamed = pl.concat(part.lazy() for part in TABLE.iter_slices(400))
    assert_same(pg.tally(streamed, "y", by="region", weights="w", backend=backend), expected)


def test_rare_labels_are_pooled_and_an_id_is_flagged():
    counted = pg.tally(TABLE, "y", features=["id", "plan"])
    ids = counted.filter(feature="id")
    assert (ids.filter(~pl.col("pooled")).height, ids["rows"].sum()) == (1000, 3000)
    assert pg.rank_tally(counted)["feature", "flags"].rows() == [("plan", []), ("id", ["id"])]


def test_new_labels_classes_and_features_are_fine():
    first = pg.tally(pl.DataFrame({"a": ["é", "ü"], "b": [None, None], "y": ["p", "q"]}), "y")
    later = pl.DataFrame({"a": ["雪", "é"], "b": [1.5, 2], "c": [1, 2], "y": ["r", "p"]})
    ranking = pg.rank_tally(pl.concat([first, pg.tally(later, "y", like=first)]))
    assert sorted(ranking["feature", "rows", "branches"].rows()) == [
        ("a", 4, 3),
        ("b", 4, 2),
        ("c", 2, 2),
    ]


def test_tallies_that_do_not_add_up_are_refused():
    first, second = (
        pg.tally(day, "y", features=["plan", "spend"]) for day in TABLE.iter_slices(1500)
    )
    with pytest.raises(ValueError, match="tallies of 'spend' do not add up, since its bins differ"):
        pg.rank_tally(pl.concat([first, second]))
    with pytest.raises(ValueError, match="'spend' is String, but it is number in `like`"):
        pg.tally(TABLE.cast({"spend": pl.String}), "y", like=first)
    with pytest.raises(ValueError, match="has format 2"):
        pg.rank_tally(first.with_columns(format=2).drop("bin"))
    with pytest.raises(ValueError, match="fractional values"):
        pg.tally(TABLE, "spend")


def test_a_stored_tally_of_format_1_still_opens():
    """The file is never to be written again."""
    stored = pl.read_parquet(Path(__file__).parent / "tally_format_1.parquet")
    ranking = pg.rank_tally(stored).sort("feature")
    assert ranking["feature", "rule", "rows"].rows() == [
        ("city", "each value of city", 5),
        ("joined", "joined <= 2024-01-02", 5),
        ("spend", "spend <= 2.5", 5),
    ]
    assert ranking["gain"].to_list() == pytest.approx([1 / 9, 4 / 9, 4 / 9])
    today = pl.DataFrame({"day": [3], "spend": [9.5], "y": ["yes"], "w": [1.0]})
    added = pl.concat([stored, pg.tally(today, "y", by="day", weights="w", like=stored)])
    assert pg.drift(added, "day")["rows"].to_list() == [3, 3, 3, 3, 3, 3, 0, 1, 0]


def months():
    """Miles turn into kilometres in month 2, and the base rate is four times as high in month 3."""
    rng, parts = np.random.default_rng(0), []
    for month, unit, rate in (1, 1, 0.01), (2, 1.609, 0.01), (3, 1, 0.04):
        y = rng.random(200_000) < rate
        distance = rng.lognormal(0.5 * y, 0.6) * unit
        parts.append(pl.DataFrame({"month": month, "distance": distance, "y": y}))
    return pl.concat(parts)


def test_drift_catches_a_change_of_unit_and_is_not_fooled_by_the_base_rate():
    table = pg.drift(pg.tally(months(), "y", by="month"), "month")
    assert table["psi"].to_list() == pytest.approx([0, 0.58, 0], abs=0.03)
    assert table["iv"][2] == pytest.approx(table["iv"][0], rel=0.1)
    assert table["adjusted_share"][2] > 3 * table["adjusted_share"][0]


def test_drift_by_hand():
    table = pl.DataFrame(
        {
            "g": [1] * 4 + [2] * 4 + [3],
            "x": [*"aabb", *"aac", None, "a"],
            "y": [0, 1, 0, 0, 0, 1, 1, 1, None],
        }
    )

    def jeffreys(first, second):
        return sum((a - b) * np.log(a / b) for a, b in zip(first, second, strict=True))

    counted = pg.tally(table, "y", by="g")
    expected = {
        "rows": [4, 4, 1],
        "null_share": [0, 0.25, 0],
        "psi": [
            0,
            jeffreys([2 / 4, 0.5 / 4, 1 / 4, 1 / 4], [2 / 4, 2 / 4, 0.5 / 4, 0.5 / 4]),
            jeffreys([1, 0.5], [0.5, 0.5]),
        ],
        "iv": [jeffreys([1 / 3, 2 / 3], [1, 0.5]), jeffreys([1, 0.5, 0.5], [1 / 3] * 3), None],
    }
    found = pg.drift(counted, "g")
    assert_frame_equal(found[list(expected)], pl.DataFrame(expected, strict=False))
    assert found["adjusted_share"].to_list() == [
        *pg.rank_tally(counted, by="g")["adjusted_share"],
        None,
    ]
    assert pg.drift(counted, "g", reference=[2])["psi"][0] == pytest.approx(found["psi"][1])
    with pytest.raises(ValueError, match="the reference 7 is not among the groups"):
        pg.drift(counted, "g", reference=7)


@pytest.mark.parametrize("first", [[0] * 200, [0.0, 1.0] * 100, [None] * 200, [0] * 198 + [1, 6]])
@pytest.mark.parametrize("later", [[1, 6], [-3, 0]])
def test_a_column_with_few_values_at_first_can_still_move(first, later):
    def day(number, x, like=None):
        return pg.tally(
            pl.DataFrame({"day": number, "x": x, "y": [0, 1] * 100}), "y", by="day", like=like
        )

    table = pg.drift(pl.concat([day(1, first), day(2, later * 100, like=day(1, first))]), "day")
    assert table["psi"][1] > 1
    assert table["iv"][1] > 1 or (first[0] == 0 and len(set(first)) == 1 and later == [1, 6])


def test_a_days_file_is_read_as_the_earlier_ones_were(tmp_path):
    (tmp_path / "1.csv").write_text("zip,fee,y\n01234,1,one\n12345,2,other\n")
    (tmp_path / "2.csv").write_text("zip,fee,y\n12345,NA,1\n54321,NA,2\n")
    first = pg.tally(tmp_path / "1.csv", "y")
    ranking = pg.rank_tally(pl.concat([first, pg.tally(tmp_path / "2.csv", "y", like=first)]))
    assert sorted(ranking["feature", "branches", "null_share"].rows()) == [
        ("fee", 2, 0.5),
        ("zip", 3, 0),
    ]
    with pytest.raises(ValueError, match="has weights"):
        pg.tally(tmp_path / "1.csv", "y", weights="fee", like=first)


@pytest.mark.parametrize("by", ["day", ["region", "day"]])
def test_a_long_tally_is_worked_on_a_few_features_at_a_time(by, monkeypatch):
    table = mixed_table(2000).with_columns(day=pl.row_index() // 500, late=pl.col("visits"))
    table = table.with_columns(y=pl.when(pl.col("day") < 3).then("y"))
    days = pg.tally(table, "y", by=["region", "day"])
    # One feature starts when the classes end, and another lacks the first and the last day.
    days = days.filter((pl.col("feature") != "late") | (pl.col("day") == 3))
    days = days.filter((pl.col("feature") != "plan") | pl.col("day").is_in([1, 2]))
    whole = pg.rank_tally(days, by=by), pg.drift(days, by)
    monkeypatch.setattr(tally_sums, "PART_ROWS", 1)
    assert len(list(tally_sums.summed_parts(days, by))) > 3
    assert_same(pg.rank_tally(days, by=by), whole[0])
    assert_same(pg.drift(days, by), whole[1])


def test_drift_shows_a_column_that_has_dropped_out():
    table = mixed_table(600).select("plan", "spend", "y", day=pl.row_index() // 200)
    first = pg.tally(table.filter(pl.col("day") < 2), "y", by="day")
    last = pg.tally(table.filter(day=2).drop("spend"), "y", by="day", like=first)
    moved = pg.drift(pl.concat([first, last]), "day")
    assert moved["rows"].to_list() == [200] * 5 + [0]
    assert moved.row(-1) == (2, "spend", 0, None, None, None, None)
    assert moved.head(4).equals(pg.drift(first, "day"))


def test_truth_values_add_up_whoever_wrote_them(tmp_path):
    day = pl.DataFrame({"x": [True, False] * 50, "y": [True, False] * 50})
    day.to_pandas().to_csv(tmp_path / "day.csv", index=False)
    first = pg.tally(day, "y")
    assert pg.tally(tmp_path / "day.csv", "y", like=first).equals(first)
    for cells, labels in [("True unknown NA", {"true", "unknown", None}), ("NA", {None})]:
        pl.DataFrame({"x": cells.split(), "y": True}).write_csv(tmp_path / "later.csv")
        assert set(pg.tally(tmp_path / "later.csv", "y", like=first)["label"]) == labels
    with pytest.raises(ValueError, match="classes are String, but Boolean in `like`"):
        pg.tally(day.with_columns(y=pl.lit("yes")), "y", like=first)


def test_a_label_in_another_letter_case_is_noted(caplog):
    first = pg.tally(pl.DataFrame({"x": ["US", "no", "NO", None], "y": 1}), "y")
    pg.tally(pl.DataFrame({"x": ["US", "NO", "new", None], "y": 1}), "y", like=first)
    assert not caplog.records
    pg.tally(pl.DataFrame({"x": ["us"], "y": 1}), "y", like=first)
    assert "'x' has the label 'us', and the earlier tallies have 'US'" in caplog.text
