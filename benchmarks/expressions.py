"""The expressions, in `select` and in `group_by().agg()`."""

from functools import partial

import polars as pl

from benchmarks import data, peers
from benchmarks.harness import benchmark, compare, gains
from polars_gini import gini_gain, gini_impurity

ROWS = 8_000_000


def as_gains(table):
    return gains(table) if "gain" in table.columns else table.row(0, named=True)


def versus(title, goal, frame, rivals, **options):
    expr = gini_gain(pl.col(data.features(frame)), "y", **options)
    floor = peers.floor(frame)
    compare(f"{title}, eager", goal, partial(frame.select, expr), rivals, floor, as_gains)
    compare(f"{title}, lazy", goal, frame.lazy().select(expr).collect, rivals, floor, as_gains)


@benchmark
def select_labels(settings):
    import polars_ds

    frame = data.table(settings.rng, settings.rows(ROWS), labels=data.LABELS)
    strings, codes = frame.select("y", pl.col(pl.String)), frame.drop(pl.col(pl.String))
    names = data.features(strings)
    before = (pl.len().over("y") / pl.len()).mean()
    windows = [((pl.len().over(x, "y") / pl.len().over(x)).mean() - before).alias(x) for x in names]
    gini = as_gains(peers.polars_labels(strings))
    information = as_gains(peers.polars_labels(strings, criterion="entropy"))
    entropy = strings["y"].unique_counts().entropy()

    def conditional_entropy():
        """It measures entropy, so it is checked against that and then stands for the Gini gains."""
        left = strings.select(polars_ds.query_cond_entropy("y", x).alias(x) for x in names)
        for x in names:
            assert abs((entropy - left[x][0]) / 0.6931471805599453 - information[x]) < 1e-9
        return pl.DataFrame(gini)

    rivals = {
        "polars-ds": conditional_entropy,
        "len().over()": strings.lazy().select(windows).collect,
    }
    versus("select, String columns", 2, strings, rivals)
    versus("select, Enum and Boolean", 1, codes, {"group_by": partial(peers.polars_labels, codes)})
    rivals = {"group_by": partial(peers.polars_labels, frame)}
    versus("select, labels, backend numba", 4, frame, rivals, backend="numba")


@benchmark
def select_floats(settings):
    frame = data.table(settings.rng, settings.rows(ROWS), numbers=data.FLOATS)
    versus("select, float columns", 8, frame, {"Polars sort": partial(peers.polars_cuts, frame)})


@benchmark
def many_groups(settings):
    rng, rows = settings.rng, settings.rows(ROWS)
    frame = data.table(
        rng, rows, labels=[(pl.Enum, 8, 1, 0, 5), (pl.String, 8, 1, 0, 5)], classes=3
    )
    frame = frame.with_columns(g=rng.integers(0, rows // 40, rows)).lazy()

    def read(table):
        return dict(table.select("g", "gain").rows())

    def grouped(expr):
        return frame.group_by("g").agg(gain=expr).collect

    n = pl.col("len").cast(pl.Float64)
    plan = frame.group_by("g", "y").len().group_by("g").agg(gain=1 - (n * n).sum() / n.sum() ** 2)
    compare(
        "impurity in 200,000 groups",
        1,
        grouped(gini_impurity("y")),
        {"two stages": plan.collect},
        read=read,
    )
    for name, kind in ("label0", "Enum"), ("label1", "String"):
        rivals = {"two stages": peers.label_plan(frame, name, ["g"]).collect}
        for backend in "auto", "numba":
            ours = grouped(gini_gain(name, "y", backend=backend))
            compare(
                f"gain in 200,000 groups, {kind}, backend {backend}", 1, ours, rivals, read=read
            )
