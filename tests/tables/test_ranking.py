"""The ranking table, and the ways to ask for it."""

import datetime as dt
from decimal import Decimal

import duckdb
import numpy as np
import polars as pl
import polars.selectors as cs
import pyarrow.dataset
import pytest
from samples import assert_same, in_context, mixed_table

import polars_gini as pg

TABLE = mixed_table(3000)


def test_columns_and_order(backend):
    ranking = pg.rank_features(TABLE.drop("w"), "y", backend=backend)
    assert ranking.columns == [
        *("rank", "feature", "gain", "adjusted_gain", "gain_share", "p_value"),
        *("split", "branches", "threshold", "rule", "rows", "null_share"),
        *("adjusted_share", "q_value", "flags"),
    ]
    assert ranking["feature"][:2].to_list() == ["spend", "plan"]
    assert ranking["rank"].to_list() == list(range(1, 11))
    assert_same(ranking, ranking.sort(pl.col("q_value") <= 0.05, "adjusted_gain", descending=True))
    gains = TABLE.select(pg.gini_gain(pl.exclude("y", "w"), "y")).row(0, named=True)
    assert dict(ranking.select("feature", "gain").rows()) == pytest.approx(gains, abs=1e-14)


@pytest.mark.parametrize("criterion", ["gini", "entropy", "variance"])
@pytest.mark.parametrize("split", ["multiway", "subset"])
@pytest.mark.parametrize("weights", [None, "w"])
def test_an_id_adjusts_to_zero(criterion, split, weights, backend):
    options = {"criterion": criterion, "split": split, "weights": weights, "backend": backend}
    row = pg.rank_features(TABLE, "y", features="id", **options).row(0, named=True)
    assert row["gain_share"] == pytest.approx(1)
    assert row["adjusted_gain"] == 0
    assert row["p_value"] == 1


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weights": "w"},
        {"by": ["region", "trial"], "nulls": "drop"},
        {"criterion": "entropy", "by": "tier", "weights": "w"},
        {"criterion": "variance", "min_leaf": 100},
        {"split": {"spend": "bins", "city": "subset", "visits": "multiway"}},
    ],
)
def test_backends_chunks_and_row_order_agree(options):
    expected = pg.rank_features(TABLE, "y", backend="polars", **options)
    chunked = pl.concat(
        TABLE.sample(fraction=1, shuffle=True, seed=1).iter_slices(333), rechunk=False
    )
    for frame in TABLE, chunked, chunked.lazy():
        for backend in "polars", "numba":
            assert_same(pg.rank_features(frame, "y", backend=backend, **options), expected)


def test_identical_columns_tie_in_table_order(backend):
    copies = {
        name: pl.col(source)
        for name, source in zip("zmaZMA", ["city"] * 3 + ["spend"] * 3, strict=True)
    }
    ranking = pg.rank_features(TABLE.select("y", "w", **copies), "y", weights="w", backend=backend)
    assert "".join(ranking["feature"]) == "ZMAzma"


def test_by_ranks_each_group_alone(backend):
    ranking = pg.rank_features(TABLE, "y", by="region", weights="w", backend=backend)
    assert ranking["region"].unique(maintain_order=True).to_list() == ["north", "south", None]
    for (region,), part in TABLE.partition_by("region", as_dict=True, include_key=False).items():
        own = ranking.filter(pl.col("region").eq_missing(region)).drop("region")
        assert_same(own, pg.rank_features(part, "y", weights="w", backend=backend))


def test_by_keeps_its_dtypes(backend):
    for keys in ["tier"], ["city"], ["trial"], ["tier", "city", "trial"]:
        ranking = pg.rank_features(TABLE, "y", features="spend", by=keys, backend=backend)
        assert ranking.select(keys).schema == TABLE.select(keys).schema
        assert set(ranking.select(keys).rows()) == set(TABLE.select(keys).rows())


def test_weights_repeat_rows_and_scale_freely(backend):
    table = TABLE.drop("id").with_columns((pl.col("w") * 2).cast(pl.Int8))
    repeated = table.drop("w")[np.repeat(np.arange(table.height), table["w"])]
    weighted = pg.rank_features(table, "y", weights="w", backend=backend)
    plain = pg.rank_features(repeated, "y", backend=backend)
    assert_same(*(r.select("feature", "gain", "rule").sort("feature") for r in (weighted, plain)))
    scaled = pg.rank_features(table, "y", weights=pl.col("w") * 1e-40, backend=backend)
    assert_same(weighted.drop("p_value"), scaled.drop("p_value"))


def test_chance_with_weights_is_the_stated_formula():
    table = TABLE.filter(pl.col("w") > 0)
    levels = table.group_by("city").agg(ratio=(pl.col("w") ** 2).sum() / pl.sum("w"))
    total = table["w"].sum()
    q = (table["w"] ** 2).sum() / total**2
    chance = (
        table.select(pg.gini_impurity("y", weights="w")).item()
        * (levels["ratio"].sum() / total - q)
        / (1 - q)
    )
    row = pg.rank_features(table, "y", features="city", weights="w").row(0, named=True)
    assert row["gain"] - row["adjusted_gain"] == pytest.approx(chance, rel=1e-12)


def test_every_kind_of_frame(tmp_path, backend):
    table = TABLE.drop("tier", "city", "joined")
    table.write_parquet(tmp_path / "table.parquet")
    arrow = table.to_arrow()
    pandas = table.to_pandas().sample(frac=1, random_state=0)  # its index is no feature
    frames = [
        arrow,
        arrow.to_reader(500),
        pyarrow.dataset.dataset(tmp_path),
        pandas,
        duckdb.from_arrow(arrow),
    ]
    for frame in frames:
        ranking = pg.rank_features(frame, "y", backend=backend)
        assert isinstance(ranking, pl.DataFrame)
        assert_same(ranking, pg.rank_features(table, "y"))


def test_a_lazy_frame_is_not_read_until_collect(backend):
    reads = []
    frame = pl.defer(lambda: reads.append(1) or TABLE, schema=TABLE.schema)
    for function in (
        pg.rank_features,
        pg.rank_pairs,
        lambda *a, **k: pg.branch_table(a[0], "spend", "y", **k),
    ):
        reads.clear()
        result = function(frame, "y", by="trial", backend=backend)
        schema = result.collect_schema()
        assert not reads
        assert result.collect().schema == schema
        assert reads


def test_the_polars_backend_ranks_labels_in_one_plan():
    labels = TABLE.select("plan", "tier", "trial", "y", "w")
    ranking = pg.rank_features(labels.lazy(), "y", weights="w", backend="polars")
    assert "AGGREGATE" in ranking.explain()
    assert "PYTHON SCAN" not in ranking.explain()
    expected = pg.rank_features(labels, "y", weights="w", backend="numba")
    for engine in "streaming", "in-memory":
        assert_same(ranking.collect(engine=engine), expected)
    assert_same(ranking.filter(pl.col("rank") == 2).select("gain"), expected[1].select("gain"))


def test_many_features_of_many_dtypes(backend):
    names = TABLE.drop("y", "w").columns
    wide = TABLE.select("y", "w", **{f"{name}{i}": name for i in range(8) for name in names})
    ranking = pg.rank_features(wide, "y", weights="w", backend=backend)
    narrow = pg.rank_features(TABLE, "y", weights="w")
    assert_same(ranking.select("gain", "p_value").gather_every(8), narrow.select("gain", "p_value"))


def test_features_as_selectors_and_expressions():
    def names(features):
        return set(pg.rank_features(TABLE, "y", features=features, weights="w")["feature"])

    assert names(cs.integer().abs().name.suffix("!")) == {"visits!"}
    assert names(cs.numeric()) == {"spend", "noise", "visits"}
    assert names(["plan", cs.float() * 2, pl.col("joined").dt.year().alias("year")]) == {
        "plan",
        "spend",
        "noise",
        "year",
    }
    assert names(cs.string().str.len_bytes().name.suffix(" length")) == {
        "id length",
        "plan length",
        "region length",
    }


@pytest.mark.parametrize(
    "name", ["*", "^a.*$", "", "count", "gain", "target", "x0", "level", "key", "g"]
)
def test_any_column_name_works(name, backend):
    table = pl.DataFrame(
        {"a1": list("ppqq"), "a2": [1, 2, 3, 4], "a3": [0, 0, 1, 1], "a4": [1, 1, 1, 1]}
    )
    for renamed in table.columns:
        label, number, target, weights = (name if c == renamed else c for c in table.columns)
        frame = pl.DataFrame(dict(zip([label, number, target, weights], table, strict=True)))
        for source in frame, frame.lazy():
            ranking = (
                pg.rank_features(source, target, weights=weights, backend=backend).lazy().collect()
            )
            assert dict(ranking.select("feature", "gain").rows()) == {label: 0.5, number: 0.5}
        for feature in label, number:
            for weighting in None, weights:
                gain = pg.gini_gain(feature, target, weights=weighting, backend=backend)
                assert frame.select(gain).to_dicts() == [{feature: 0.5}]
    if name != "gain":
        frame = pl.DataFrame({name: [1, 1, 2, 2], "a2": [1, 2, 1, 2], "a3": [0, 1, 0, 0]})
        assert pg.rank_features(frame, "a3", by=name, backend=backend)[name].to_list() == [1, 2]


@pytest.mark.parametrize(
    ("values", "rule"),
    [
        ([6, 7], "x <= 6.5"),
        ([0.1, 0.2], "x <= 0.15"),
        ([1.0, 1 + 2**-52], "x <= 1.0"),
        ([1.0, float("inf")], "x <= 1.0"),
        ([2**60 + 1, 2**60 + 3], f"x <= {2**60 + 1}"),
        ([Decimal("-1.25"), Decimal("2.00")], "x <= 0.375"),
        ([dt.date(2024, 2, 29), dt.date(2025, 1, 1)], "x <= 2024-02-29"),
        ([dt.timedelta(hours=1), dt.timedelta(days=1)], "x <= 1h"),
        ([dt.time(1, 0, 0, 5), dt.time(1, 0, 0, 9)], "x <= 01:00:00.000005"),
        ([1, None], "x is not missing"),
        ([1, 1], None),
    ],
)
def test_rules_in_words(values, rule, backend):
    assert (
        pg.rank_features(pl.DataFrame({"x": values, "y": [0, 1]}), "y", backend=backend)["rule"][0]
        == rule
    )


def test_rules_of_the_other_splits(backend):
    table = pl.DataFrame(
        {"a": [1, None, 3, 4], "b": [1, 2, 3, 4], "c": ["p", None, "q", "r"], "y": [0, 0, 1, 1]}
    )
    ranking = pg.rank_features(
        table, "y", split={"b": "bins", "c": "subset"}, bins=4, backend=backend
    )
    assert set(ranking["rule"]) == {
        "a <= 2 or missing",
        "b cut at 1.5, 2.5, 3.5",
        "c in {p, (missing)}",
    }


def test_bins_find_a_u_shape():
    x = np.linspace(-1, 1, 1000)
    table = pl.DataFrame({"x": x, "y": abs(x) > 0.6})
    assert table.select(pg.gini_gain("x", "y", split="bins")).item() == pytest.approx(0.48)
    assert table.select(pg.gini_gain("x", "y")).item() == pytest.approx(0.18)


def test_a_struct_gives_the_joint_gain(backend):
    table = pl.DataFrame(
        {"a": [0.0, 0.0, None, float("nan")], "b": [0, 1, 0, 1], "y": [0, 1, 1, 0]}
    )
    assert table.select(pg.gini_gain(pl.struct("a", "b"), "y", backend=backend)).item() == 0.5
    assert table.select(pg.gini_gain(pl.struct("a"), "y", backend=backend)).item() == 0


def test_the_namespace_delegates():
    column, options = pl.col("visits"), {"weights": "w"}
    for method, function in [
        ("impurity", pg.gini_impurity),
        ("entropy", pg.entropy),
        ("coefficient", pg.gini_coefficient),
    ]:
        assert_same(
            TABLE.select(getattr(column.gini, method)(**options)),
            TABLE.select(function(column, **options)),
        )
    for method, function in [
        ("gain", pg.gini_gain),
        ("remainder", pg.gini_remainder),
        ("information_gain", pg.information_gain),
        ("variance_reduction", pg.variance_reduction),
        ("best_split", pg.best_split),
    ]:
        assert_same(
            TABLE.select(getattr(column.gini, method)("y", **options)),
            TABLE.select(function(column, "y", **options)),
        )


def test_branch_table(running, backend):
    table = pg.branch_table(running, "weather", "running", backend=backend)
    assert table["branch"].to_list() == ["Rainy", "Sunny"]
    assert table["class_shares"].to_list()[0] == [
        {"class": "no", "share": 0.75},
        {"class": "yes", "share": 0.25},
    ]
    assert table.select("rows", "share", "impurity", "remainder").row(0) == pytest.approx(
        (4, 4 / 7, 3 / 8, 3 / 14)
    )

    numbers = pl.DataFrame({"x": [1, 2, 3, None], "y": [1e9, 1e9 + 1, 1e9 + 4, 1e9], "g": True})
    options = {"criterion": "variance", "split": "bins", "bins": 3, "backend": backend}
    assert pg.branch_table(numbers, "x", "y", by="g", **options).select(
        "branch", "mean"
    ).rows() == [
        ("x <= 1.5", 1e9),
        ("1.5 < x <= 2.5", 1e9 + 1),
        ("x > 2.5", 1e9 + 4),
        ("(missing)", 1e9),
    ]


@pytest.mark.parametrize("weights", [None, "w"])
def test_expressions_beside_a_long_column(weights, backend):
    """Work done on a list after it is copied to every row would never finish here."""
    table = pl.select(number=pl.int_range(200_000), w=1).with_columns(
        id=pl.col("number").cast(str), y=pl.col("number") > 99_999
    )
    gains = pg.gini_gain(pl.col("id", "number"), "y", weights=weights, backend=backend)
    result = table.lazy().select(
        "y", gains, pg.gini_impurity("y", weights=weights).alias("impurity")
    )
    assert result.drop("y").unique().collect().rows() == [pytest.approx((0.5, 0.5, 0.5))]


def test_a_role_takes_only_its_own_column():
    table = TABLE.select("plan", "spend", "visits", "w", "y")
    roles = {"weights": 1 / pl.len().over("plan"), "by": (pl.col("visits") > 2).alias("often")}
    assert set(pg.rank_features(table, "y", **roles)["feature"]) == {"plan", "spend", "visits", "w"}
    roles = {"weights": pl.col("w") * 2, "by": pl.col("plan").alias("kind")}
    assert set(pg.rank_features(table, pl.col("y") + pl.col("visits"), **roles)["feature"]) == {
        "spend"
    }


def test_bins_for_all_columns_pass_over_labels():
    ranking = pg.rank_features(TABLE, "y", features=["spend", "plan"], split="bins")
    assert dict(ranking.select("feature", "split").rows()) == {"spend": "bins", "plan": "multiway"}


def test_inside_a_list_and_with_lists_as_labels():
    table = pl.DataFrame({"x": [[1, 1, 2, 2], [3]], "y": [0, 1]})
    assert table["x"].list.agg(pg.gini_impurity(pl.element())).to_list() == [0.5, 0]
    assert pg.branch_table(table, "x", "y")["branch"].to_list() == ["[1, 1, 2, 2]", "[3]"]


@pytest.mark.parametrize("context", ["agg", "streaming agg", "over", "dynamic", "rolling"])
def test_no_groups_at_all(context, backend):
    table = TABLE.clear().with_columns(g=pl.col("visits"))
    for feature in "plan", "tier", "spend":
        assert in_context(table, pg.gini_gain(feature, "y", backend=backend), context) == []
