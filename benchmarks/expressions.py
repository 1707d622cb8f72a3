"""The expressions, in `select` and in `group_by().agg()`."""

from functools import partial

import polars as pl

from benchmarks import data, peers
from benchmarks.harness import benchmark, compare, gains
from polars_gini import gini_gain, gini_score

ROWS = 10_000_000
ONE_STRING = [(pl.String, 25, 1, 0, 7)]


def as_gains(table):
    return gains(table) if "gain" in table.columns else table.row(0, named=True)


def versus(title, goal, frame, peer):
    expr = gini_gain(pl.col(data.features(frame)), "y")
    rivals = {peer.__name__: partial(peer, frame)}
    compare(title, goal, lambda: frame.select(expr).lazy().collect(), rivals, as_gains)


def with_words(frame):
    return frame.with_columns(y=pl.Series(["stays", "leaves"]).gather(frame["y"]))


@benchmark
def select(settings):
    frame = with_words(data.table(settings.rng, settings.rows(ROWS), labels=ONE_STRING))
    versus("select, one String column", 2, frame, peers.polars_labels)
    with settings.folder() as folder:
        pl.concat([frame] * 2).write_parquet(folder / "table.parquet")
        versus(
            "select, lazy, on Parquet",
            1,
            pl.scan_parquet(folder / "table.parquet"),
            peers.polars_labels,
        )
    frame = data.table(settings.rng, settings.rows(ROWS) // 2, numbers=data.FLOATS)
    versus("select, 4 float columns", 2, frame, peers.numpy_cuts)
    for count in 200, 800:
        frame = data.table(settings.rng, 20_000, labels=ONE_STRING * count).lazy()
        versus(f"select, lazy, {count} expressions", 1, frame, peers.polars_labels)


@benchmark
def agg(settings):
    rng, rows = settings.rng, settings.rows(ROWS)
    for count, goal, height in (50, 0.3, rows), (100_000, None, rows // 2):
        frame = with_words(data.table(rng, height, labels=ONE_STRING))
        frame = frame.with_columns(g=rng.integers(0, count, height))
        compare(
            f"agg in {count:,} groups",
            goal,
            partial(frame.group_by("g").agg, gain=gini_gain("label0", "y")),
            {"two stages": peers.label_plan(frame, "label0", ["g"]).collect},
            lambda table: dict(table["g", "gain"].rows()),
        )


@benchmark
def score(settings):
    import polars_ds
    from sklearn.metrics import roc_auc_score

    frame = data.table(settings.rng, settings.rows(ROWS) // 2, numbers=data.FLOATS[:1])
    rivals = {
        "polars-ds": lambda: 2 * frame.select(polars_ds.query_roc_auc("y", "number0")).item() - 1,
        "roc_auc_score": lambda: 2 * roc_auc_score(frame["y"], frame["number0"]) - 1,
    }
    expr = gini_score("number0", "y")
    compare("gini_score", 2, lambda: frame.select(expr).item(), rivals, lambda gini: {"": gini})
