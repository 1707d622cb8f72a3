"""Bad input gets an error that names its cause."""

import polars as pl
import polars.selectors as cs
import pytest
from samples import INF, NAN

import polars_gini as pg

TABLE = pl.DataFrame({"weather": list("abab"), "age": [1, 2, 3, 4], "y": [0, 1, 1, 0]})
FAILED_IN_PLAN = (ValueError, pl.exceptions.InvalidOperationError)


@pytest.mark.parametrize(
    "options",
    [
        {"target": "Wether"},
        {"features": ["wether"]},
        {"by": "wether"},
        {"weights": pl.col("wether")},
        {"split": {"wether": "subset"}},
    ],
)
def test_an_unknown_column_gets_a_suggestion(options):
    with pytest.raises(pl.exceptions.ColumnNotFoundError, match="did you mean 'weather'"):
        pg.rank_features(TABLE.lazy(), **{"target": "y"} | options)


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("split", "binary"),
        ("nulls", None),
        ("backend", "gpu"),
        ("criterion", "gain"),
        ("bins", 1),
        ("bins", 10**6),
        ("min_leaf", 0),
        ("min_leaf", 0.5),
        ("min_leaf", 2.0),
    ],
)
def test_a_bad_option_is_named(option, value):
    with pytest.raises((ValueError, TypeError), match=f"`{option}` must be"):
        pg.rank_features(TABLE, "y", **{option: value})
    with pytest.raises((ValueError, TypeError), match=f"`{option}` must be"):
        pg.best_split("age", "y", **{option: value})


@pytest.mark.parametrize("bad", [-1.0, None, NAN, INF])
def test_bad_weights(bad, backend):
    table = TABLE.with_columns(mass=pl.Series([1.0, 1.0, bad, 1.0]))
    gains = [pg.gini_gain(x, "y", weights="mass", backend=backend) for x in ("weather", "age")]
    for expr in (
        *gains,
        pg.gini_impurity("y", weights="mass"),
        pg.gini_coefficient("age", weights="mass"),
    ):
        with pytest.raises(FAILED_IN_PLAN, match="the weights 'mass' hold a negative"):
            table.select(expr)
    for frame in table, table.drop("age").lazy():
        with pytest.raises(ValueError, match="the weights 'mass' hold a negative"):
            pg.rank_features(frame, "y", weights="mass", backend=backend).lazy().collect()


@pytest.mark.parametrize("dtype", [pl.Float64, pl.Decimal(10, 2)])
def test_a_continuous_target(dtype, backend):
    table = TABLE.with_columns((pl.col("y") / 2).cast(dtype))
    advice = "'y' has fractional values; cast it to String.*variance criterion"
    for feature in "weather", "age":
        with pytest.raises(FAILED_IN_PLAN, match=advice):
            table.select(pg.gini_gain(feature, "y", backend=backend))
        with pytest.raises(ValueError, match=advice):
            pg.rank_features(table.lazy(), "y", features=feature, backend=backend).collect()


def test_too_many_classes(backend):
    table = pl.select(y=pl.int_range(100_001), x=pl.int_range(100_001) % 2 == 0)
    with pytest.raises(ValueError, match="'y' has more than 100,000 classes"):
        pg.rank_features(table, "y", backend=backend)
    with pytest.raises(FAILED_IN_PLAN, match="'y' has more than 100,000 classes"):
        table.select(pg.gini_gain("x", "y", backend=backend))
    ranking = pg.rank_features(table[1:], pl.col("y").cast(str), backend=backend)
    assert ranking["gain"][0] == pytest.approx(1e-5)


@pytest.mark.parametrize("dtype", [pl.String, pl.Int64])
@pytest.mark.parametrize("backend", ["auto", "polars", "numba"])
def test_in_an_expression_the_limit_on_classes_is_for_each_group(dtype, backend):
    row = pl.int_range(120_000)
    table = pl.select(y=row, g=row // 60_000, x=(row % 2).cast(dtype))
    gains = table.group_by("g").agg(pg.gini_gain("x", "y", backend=backend))["x"]
    assert gains.to_list() == pytest.approx([1 / 60_000] * 2)


def test_amounts_are_not_taken_for_classes(backend):
    prices = pl.select(
        a=pl.int_range(1500), b=pl.int_range(1500) % 7, price=pl.int_range(1500) % 1032 * 500
    )
    for rank in (
        pg.rank_features,
        pg.rank_pairs,
        lambda table, y, **o: pg.branch_table(table, "a", y, **o),
    ):
        with pytest.raises(ValueError, match=r"'price' looks like amounts.*variance.*String"):
            rank(prices, "price", backend=backend)
    assert pg.rank_features(prices, pl.col("price").cast(str), backend=backend).height == 2
    assert pg.rank_features(pl.concat([prices] * 2), "price", backend=backend).height == 2


def test_an_object_column_is_not_skipped():
    table = TABLE.with_columns(thing=pl.Series([object()] * 4, dtype=pl.Object))
    with pytest.raises(TypeError, match="'thing' has dtype Object"):
        pg.rank_features(table, "y")
    with pytest.raises(TypeError, match="'thing' has dtype Object"):
        table.select(pg.gini_impurity("thing"))


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (TABLE.rename({"age": "gain"}), {"by": "gain"}, "`by` column 'gain' is named like"),
        (TABLE.select("y"), {}, "no features"),
        (TABLE, {"features": cs.date()}, "no features"),
        (TABLE, {"features": ["age", pl.col("age") * 2]}, "two columns named 'age'"),
        (TABLE.clear(), {}, "no usable rows"),
        (TABLE.with_columns(y=None), {}, "no usable rows"),
        (TABLE, {"weights": pl.col("age") * 0}, "no usable rows.*weight of zero"),
        (TABLE, {"weights": pl.col("age") * 1e200}, "too large to square"),
        (TABLE, {"weights": "weather"}, "weights must be numbers, but 'weather' is String"),
        (TABLE, {"target": cs.numeric()}, "`target` must be one column"),
        (TABLE, {"target": 3}, "`target` takes a column name"),
        (TABLE, {"split": {"weather": "bins"}}, "needs ordered values, but 'weather' is String"),
        (TABLE, {"target": "weather", "criterion": "variance"}, "must be numbers, but 'weather'"),
        (TABLE.with_columns(y=INF), {"criterion": "variance"}, "'y' holds an infinite value"),
        (7, {}, "`frame` must be.*a path"),
    ],
)
def test_a_request_without_an_answer(frame, options, message, backend):
    with pytest.raises((ValueError, TypeError), match=message):
        pg.rank_features(frame, **{"target": "y", "backend": backend} | options)


def test_subsets_are_refused_only_where_they_must_be_enumerated():
    table = pl.DataFrame({"x": list(range(13)) * 3, "y": [0] * 19 + [1] * 10 + [2] * 10})
    with pytest.raises(ValueError, match=r"more than two classes.*up to 12 labels.*'x' has 13"):
        pg.rank_features(table, "y", split="subset")
    assert pg.rank_features(table.filter(pl.col("x") < 12), "y", split="subset")["branches"][0] == 2
    lone = table.with_columns(y=pl.col("x") == 0)
    assert pg.rank_features(lone, "y", split="subset", min_leaf=3)["gain_share"][
        0
    ] == pytest.approx(1)
    with pytest.raises(ValueError, match=r"`min_leaf`.*up to 12 labels"):
        pg.rank_features(lone, "y", split="subset", min_leaf=4)


def test_a_negative_value_has_no_gini_coefficient():
    with pytest.raises(FAILED_IN_PLAN, match="'age' holds a negative"):
        TABLE.select(pg.gini_coefficient(pl.col("age") - 2))
