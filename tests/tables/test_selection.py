"""`select_features`."""

import numpy as np
import oracle
import polars as pl
import pytest
from samples import assert_same, mixed_table

import polars_gini as pg

TABLE = mixed_table(3000, classes=3).drop("w")
PADDED = TABLE.with_columns(plan_again="plan", log_spend=pl.col("spend").log())


def chosen(selection):
    return selection.filter("selected")["feature"].to_list()


def test_copies_are_passed_over_and_name_their_original(backend):
    selection = pg.select_features(PADDED, "y", backend=backend)
    assert chosen(selection) == ["spend", "plan"]
    named = dict(selection.drop_nulls("redundant_with")["feature", "redundant_with"].rows())
    assert named == {"plan_again": "plan", "log_spend": "spend"}
    assert selection["rank"].to_list() == list(range(1, PADDED.width))


def test_an_id_and_copies_come_after_even_noise():
    assert set(pg.select_features(PADDED, "y", k=9)["feature"][9:]) == {
        "id",
        "plan_again",
        "log_spend",
    }


def test_keep_starts_the_set_and_a_kept_id_hides_nothing():
    assert chosen(pg.select_features(PADDED, "y", keep=["id", "log_spend"])) == [
        "id",
        "log_spend",
        "plan",
    ]
    assert chosen(pg.select_features(PADDED, "y", k=0)) == []
    assert len(chosen(pg.select_features(PADDED, "y", k=99))) == PADDED.width - 1


@pytest.mark.parametrize("seed", range(4))
def test_added_gains_equal_the_oracles(seed, backend):
    rng = np.random.default_rng(seed)
    columns = {name: rng.integers(0, 3, 600) for name in "abcde"}
    y = (columns["a"] + columns["b"] * columns["c"] + rng.integers(0, 3, 600)) // 3
    table = pl.DataFrame(columns | {"y": y}).with_columns(pl.col("b").replace(0, None))
    selection = pg.select_features(table, "y", k=3, split="multiway", backend=backend)
    for place, row in enumerate(selection.iter_rows(named=True)):
        rows = [(x, label, 1) for x, label in table[row["feature"], "y"].rows()]
        earlier = [table[name].to_list() for name in chosen(selection)[:place]]
        gains = [
            float(oracle.adjusted_gain_within(rows, strata)) for strata in [[0] * 600, *earlier]
        ]
        assert (row["adjusted_gain"], row["added_gain"]) == pytest.approx((gains[0], min(gains)))


@pytest.mark.parametrize("criterion", ["gini", "entropy", "variance"])
def test_noise_selects_nothing(criterion):
    rng, picked = np.random.default_rng(0), 0
    for _ in range(30):
        y = rng.lognormal(0, 1.5, 2000) if criterion == "variance" else rng.random(2000) < 0.03
        table = pl.DataFrame(rng.normal(size=(2000, 30))).with_columns(y=y)
        table = table.with_columns(pl.nth(range(10)).mul(9).cast(pl.Int8).cast(pl.String))
        picked += pg.select_features(table, "y", criterion=criterion)["selected"].any()
    assert picked <= 3


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize(
    "options", [{}, {"criterion": "variance"}, {"weights": "visits", "bins": 4}]
)
def test_batches_give_the_in_memory_result(options, backend):
    streamed = pl.concat(part.lazy() for part in PADDED.iter_slices(400))
    selection = pg.select_features(streamed, "y", k=5, backend=backend, **options)
    assert_same(selection, pg.select_features(PADDED, "y", k=5, backend="polars", **options))


def test_more_steps_read_the_source_no_more_often(small_batches):
    def reads_for(k):
        seen = []
        source = PADDED.lazy().map_batches(lambda rows: seen.append(rows.height) or rows)
        pg.select_features(source, "y", k=k).collect()
        return sum(seen)

    assert reads_for(8) == reads_for(1)


def test_a_one_shot_stream_of_labels():
    labels = PADDED.select("plan", "plan_again", "y")
    assert chosen(pg.select_features(labels.to_arrow().to_reader(), "y")) == ["plan"]


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"k": 1, "keep": ["plan", "tier"]}, ValueError, "`keep` alone has 2"),
        ({"keep": "plam"}, pl.exceptions.ColumnNotFoundError, "did you mean 'plan'"),
        ({"split": "threshold"}, ValueError, "for selection"),
        ({"k": 2.5}, TypeError, "whole number"),
    ],
)
def test_errors(options, error, words):
    with pytest.raises(error, match=words):
        pg.select_features(TABLE, "y", **options)


def test_a_chosen_leak_is_named(caplog):
    table = TABLE.with_columns(y=(pl.col("y") == 1).cast(pl.Int8))
    pg.select_features(table, "y")
    leaking = table.with_columns(refunded=(pl.col("y") == 1) & (pl.row_index() % 2 == 0))
    pg.select_features(leaking, "y", keep="refunded")
    assert not caplog.records
    pg.select_features(leaking, "y")
    assert "'refunded' is selected, and is a possible leak" in caplog.text
