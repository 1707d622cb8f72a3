"""The callback that counts inside an expression's plan."""

import re

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from samples import ORDERED, UNORDERED, mixed_table

import polars_gini as pg
from polars_gini._execution import combiner, contexts

TABLE = mixed_table(3000, classes=3).with_row_index("row").cast({"row": pl.Int64})
TABLE = TABLE.with_columns(w=(pl.col("row") % 4) / 2, y=pl.when(pl.col("row") % 9 > 0).then("y"))
CONTEXTS = {
    "select": lambda rows, gain: rows.select(gain),
    "with_columns": lambda rows, gain: rows.with_columns(gain),
    "agg": lambda rows, gain: rows.group_by("region").agg(gain).sort("region"),
    "over": lambda rows, gain: rows.select(gain.over("region")),
    "later over": lambda rows, gain: rows.select(gain.abs().over("region")),
    "dynamic": lambda rows, gain: rows.group_by_dynamic("row", every="400i", period="900i").agg(
        gain
    ),
    "rolling": lambda rows, gain: rows.head(60).rolling("row", period="25i").agg(gain),
    "named key": lambda rows, gain: rows.group_by(key="region").agg(gain).sort("key"),
    "one window": lambda rows, gain: rows.group_by_dynamic("row", every="9000i", period="70i").agg(
        gain
    ),
}


@pytest.fixture
def combined(monkeypatch):
    """The lengths of the runs that were counted, with every run long enough for that."""
    lengths, pad = [], combiner._padded
    monkeypatch.setattr(combiner, "MIN_RUN_ROWS", 1)
    monkeypatch.setattr(combiner, "NULL_ROWS", 100)
    monkeypatch.setattr(combiner, "_padded", lambda *given: lengths.append(given[1]) or pad(*given))
    yield lengths
    combiner._nulls.cache_clear()


@pytest.mark.parametrize("plan", ["as hinted", "table", "groups"])
@pytest.mark.parametrize("engine", ["in-memory", "streaming"])
@pytest.mark.parametrize("context", CONTEXTS)
@pytest.mark.parametrize("options", [{}, {"weights": "w", "nulls": "drop"}])
def test_it_equals_the_plain_plan_in_every_context(
    context, engine, options, plan, combined, monkeypatch
):
    if plan != "as hinted":
        monkeypatch.setattr(contexts, "guessed_from_keys", lambda plan_for: plan_for(plan))
    ours, plain = (
        CONTEXTS[context](
            TABLE.lazy(), pg.gini_gain("plan", "y", backend=backend, **options).alias("gain")
        ).collect(engine=engine)
        for backend in ("numba", "polars")
    )
    assert_frame_equal(ours, plain, rel_tol=0, abs_tol=1e-14)
    if plan == "table" and context in ("select", "with_columns", "one window"):
        assert combined


def test_each_context_gets_its_own_plan():
    gain = pg.gini_gain("plan", "y")
    rows = TABLE.lazy().with_columns(day=pl.col("row").cast(pl.Date), literal=0)

    def plan_of(query):
        text = query.explain()
        return (
            "plain"
            if "python_udf" not in text
            else "combiner"
            if "value_counts" in text
            else "lists"
        )

    assert plan_of(rows.select(gain)) == "combiner"
    assert plan_of(rows.group_by("region", "literal").agg(gain)) == "lists"
    assert plan_of(rows.select(gain.over("region"))) == "lists"
    # Lists would hold each row once for every window that it lies in.
    assert plan_of(rows.rolling("day", period="90d", group_by="region").agg(gain)) == "plain"
    assert plan_of(rows.group_by_dynamic("day", every="1d", period="90d").agg(gain)) == "plain"
    assert plan_of(rows.select(gain.alias("gain").rolling("row", period="90i"))) == "plain"


def test_a_key_of_any_dtype_will_do():
    keys = pl.Series("key", [1, 1, "a", "a"], pl.Object)
    table = pl.DataFrame({"x": list("abab"), "y": [0, 1, 0, 0]}).with_columns(keys)
    gains = table.group_by("key", maintain_order=True).agg(pg.gini_gain("x", "y"))
    assert gains["x"].to_list() == [0.5, 0]


@pytest.mark.parametrize("dtype", ORDERED | UNORDERED, ids=str)
@pytest.mark.parametrize("morsel_rows", [0, 1000])
def test_every_dtype(dtype, morsel_rows, combined, monkeypatch):
    monkeypatch.setattr(combiner, "MAX_MORSEL_ROWS", morsel_rows)
    rng = np.random.default_rng(0)
    values = pl.Series([*(ORDERED | UNORDERED)[dtype], None], dtype=dtype)
    table = pl.DataFrame(
        {"x": values.gather(rng.integers(0, len(values), 500)), "y": rng.integers(0, 2, 500)}
    )
    ours, plain = (
        table.select(pg.information_gain("x", "y", split="multiway", backend=backend)).item()
        for backend in ("numba", "polars")
    )
    assert ours == pytest.approx(plain, abs=1e-14)


def test_a_lazy_select_streams(combined):
    rows = pl.concat([TABLE.select("plan", "y")] * 200, rechunk=True)
    rows.lazy().select(pg.gini_gain("plan", "y", backend="numba")).collect(engine="streaming")
    assert sum(combined) >= rows.height
    assert max(combined) < rows.height / 2


def test_the_rows_take_one_road_to_the_combiner(tmp_path):
    """Where two branches of a stream meet, the faster one's rows pile up in memory."""
    TABLE.write_parquet(tmp_path / "table.parquet")
    plan = pl.scan_parquet(tmp_path / "table.parquet").select(pg.gini_gain("plan", "y"))
    graph = plan.show_graph(plan_stage="physical", engine="streaming", raw_output=True)
    scan = re.search(r'(\d+) \[label="multi-scan', graph)[1]
    reader = re.search(rf"{scan} -> (\d+)", graph)[1]
    assert f'{reader} [label="select' in graph
