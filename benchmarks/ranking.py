"""`rank_features` and `rank_pairs` on tables in memory."""

from functools import partial
from itertools import combinations

import polars as pl

from benchmarks import data, peers
from benchmarks.harness import benchmark, compare, gains
from polars_gini import rank_features, rank_pairs

ROWS = 5_000_000


def versus(title, goal, frame, rivals, **options):
    ours = partial(rank_features, frame, "y", **options)
    compare(title, goal, ours, rivals, peers.floor(frame), gains)


def label_peers(frame, **options):
    return {
        "Polars group_by": partial(peers.polars_labels, frame, **options),
        "DuckDB": peers.duckdb_peer(frame, **options),
    }


@benchmark
def labels(settings):
    for classes in 2, 10:
        kinds = data.repeated(data.LABELS, 18)
        frame = data.table(settings.rng, settings.rows(ROWS), labels=kinds, classes=classes)
        versus(f"rank, 18 label columns, {classes} classes", 4, frame, label_peers(frame))


@benchmark
def thresholds(settings):
    frame = data.table(settings.rng, settings.rows(ROWS), numbers=data.repeated(data.NUMBERS, 16))
    rivals = {
        "Polars sort": partial(peers.polars_cuts, frame),
        "LightGBM": peers.lightgbm_peer(frame),
        "scikit-learn": peers.stump_peer(frame),
    }
    versus("rank, 16 number columns, 2 classes", 10, frame, rivals)


@benchmark
def classes(settings):
    for count, goal in (6, 5), (50, None):
        frame = data.table(settings.rng, settings.rows(ROWS), numbers=data.NUMBERS, classes=count)
        rivals = {
            "Polars sort": partial(peers.polars_cuts, frame, classes=count),
            "LightGBM": peers.lightgbm_peer(frame, count),
        }
        versus(f"rank, 8 number columns, {count} classes", goal, frame, rivals)


@benchmark
def groups(settings):
    rng, rows = settings.rng, settings.rows(ROWS)
    for title, kinds in ("label", {"labels": data.LABELS}), ("number", {"numbers": data.NUMBERS}):
        frame = data.table(rng, rows, **kinds).with_columns(g=rng.integers(0, 36, rows))
        rivals = {"Polars": partial(peers.polars_mixed, frame, by=["g"])}
        versus(f"rank by 36 groups, {title} columns", 3, frame, rivals, by="g")


@benchmark
def wide(settings):
    rows = settings.rows(15_000)
    frame = data.table(settings.rng, rows, labels=data.repeated(data.LABELS, 3000))
    versus("rank, 3,000 label columns", 2, frame, {"unpivot": partial(peers.polars_unpivot, frame)})
    frame = data.table(settings.rng, rows, numbers=data.repeated(data.FLOATS, 3000))
    versus("rank, 3,000 float columns", 2, frame, {"LightGBM": peers.lightgbm_peer(frame)})


@benchmark
def levels(settings):
    kinds = [(pl.String, 100_000, skew, 0, length) for skew in (0, 1) for length in (8, 20)]
    frame = data.table(settings.rng, settings.rows(ROWS), labels=kinds)
    versus("rank, labels with 100,000 levels", 2, frame, label_peers(frame))


@benchmark
def criteria(settings):
    rng, rows = settings.rng, settings.rows(ROWS)
    for kind, kinds in ("label", {"labels": data.LABELS}), ("number", {"numbers": data.NUMBERS}):
        plain = data.table(rng, rows, **kinds)
        for title, frame, options in [
            ("weights", plain.with_columns(w=rng.lognormal(size=rows)), {"weights": "w"}),
            ("entropy", plain, {"criterion": "entropy"}),
            (
                "variance",
                plain.with_columns(pl.col("y") + rng.normal(size=rows)),
                {"criterion": "variance"},
            ),
        ]:
            rivals = {"Polars sort": partial(peers.polars_cuts, frame, **options)}
            if kind == "label":
                rivals = label_peers(frame, **options)
            versus(f"rank, {kind} columns, {title}", 2, frame, rivals, **options)


@benchmark
def pairs(settings):
    kinds = [(dtype, min(count, 20), *rest) for dtype, count, *rest in data.LABELS]
    frame = data.table(settings.rng, settings.rows(1_000_000), labels=data.repeated(kinds, 50))

    def plans():
        for a, b in combinations(data.features(frame), 2):
            cells = frame.lazy().group_by(a, b, "y").agg(n=pl.len().cast(pl.Float64))
            gain = peers.cell_gain(cells, pl.struct(a, b))
            yield gain.with_columns(feature=pl.lit(a), other=pl.lit(b))

    compare(
        "pairs of 50 columns",
        4,
        partial(rank_pairs, frame, "y"),
        {"Polars group_by": lambda: pl.concat(pl.collect_all(plans()))},
        read=lambda table: gains(table.with_columns(pl.col("feature") + pl.col("other"))),
    )


@benchmark
def auto(settings):
    """The default backend beside the two others, once the kernels are loaded."""
    for rows in 100, 10_000, 1_000_000:
        frame = data.table(settings.rng, rows, labels=data.LABELS, numbers=data.NUMBERS)
        rivals = {
            name: partial(rank_features, frame, "y", backend=name) for name in ("numba", "polars")
        }
        versus(f"backend auto, {rows:,} rows", None, frame, rivals)
        versus(
            f"rank, 17 mixed columns, {rows:,} rows",
            2,
            frame,
            {"Polars": partial(peers.polars_mixed, frame)},
        )
