from itertools import combinations, product

import polars as pl
import pytest
from samples import assert_same, mixed_table

import polars_gini as pg

TABLE = mixed_table(2500)


def test_monk_1(backend):
    rows = product(*(range(1, levels + 1) for levels in (3, 3, 2, 3, 4, 2)))
    monk = pl.DataFrame(list(rows), list("abcdef"), orient="row")
    monk = monk.with_columns(y=(pl.col("a") == pl.col("b")) | (pl.col("e") == 1))
    assert monk.select(pg.gini_gain(pl.col("a", "b"), "y")).row(0) == pytest.approx(
        (0, 0), abs=1e-15
    )
    pairs = pg.rank_pairs(monk, "y", backend=backend)
    assert pairs.columns == ["feature", "other", "gain", "adjusted_gain", "synergy"]
    assert pairs.row(0)[:3] == ("a", "b", pytest.approx(0.25))
    assert pairs.height == 15


@pytest.mark.parametrize("criterion", ["gini", "entropy", "variance"])
def test_a_pair_scores_as_a_struct_of_its_binned_columns(criterion, backend):
    names, options = (
        ["id", "plan", "tier", "noise", "joined", "region"],
        {"weights": "w", "criterion": criterion},
    )
    binned = TABLE
    for name in "noise", "joined":
        cuts = TABLE.select(pg.best_split(name, "y", split="bins", bins=4, weights="w")).item()[
            "cut"
        ]
        column = pl.col(name).fill_nan(None) if name == "noise" else pl.col(name)
        binned = binned.with_columns(sum((column > cut).cast(int) for cut in cuts).alias(name))
    structs = [pl.struct(a, b).alias(f"{a} {b}") for a, b in combinations(names, 2)]
    alone = pg.rank_features(binned, "y", features=names + structs, split="multiway", **options)
    adjusted = dict(alone.select("feature", "adjusted_gain").rows())

    pairs = pg.rank_pairs(TABLE, "y", features=names[::-1], bins=4, backend=backend, **options)
    assert pairs.height == len(structs)
    assert (pairs["synergy"].diff() < 1e-13).all()
    for a, b, _, joint, synergy in pairs.rows():
        assert joint == pytest.approx(adjusted[f"{a} {b}"], abs=1e-12)
        assert synergy == pytest.approx(joint - adjusted[a] - adjusted[b], abs=1e-12)


def test_pairs_by_group_and_in_batches(backend, small_batches):
    table = TABLE.select("plan", "city", "spend", "noise", "region", "y")
    grouped = pg.rank_pairs(table.to_arrow().to_reader(), "y", by="region", backend=backend)
    for (region,), part in table.partition_by("region", as_dict=True, include_key=False).items():
        assert_same(
            grouped.filter(pl.col("region").eq_missing(region)).drop("region"),
            pg.rank_pairs(part, "y"),
        )


def test_refusals():
    wide = pl.LazyFrame(schema=dict.fromkeys(map(str, range(701)), pl.Int8))
    with pytest.raises(ValueError, match="244,650 pairs, past the limit of 200,000"):
        pg.rank_pairs(wide, "0")
    with pytest.raises(ValueError, match="at least two features"):
        pg.rank_pairs(TABLE, "y", features="plan")
    with pytest.raises(ValueError, match="not 'threshold'"):
        pg.rank_pairs(TABLE, "y", split={"spend": "threshold"})
