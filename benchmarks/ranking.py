"""`rank_features` and `rank_pairs` on tables in memory."""

import threading
from functools import partial
from itertools import combinations
from statistics import median

import polars as pl

from benchmarks import data, peers
from benchmarks.harness import benchmark, compare, gains, seconds_of
from polars_gini import rank_features, rank_pairs
from polars_gini._counting import threads

ROWS = 5_000_000


def versus(title, goal, frame, rivals, **options):
    ours = partial(rank_features, frame, "y", **options)
    compare(title, goal, ours, rivals, gains)


def label_peers(frame, **options):
    return {
        "Polars group_by": partial(peers.polars_labels, frame, **options),
        "DuckDB": peers.duckdb_peer(frame, **options),
    }


@benchmark
def labels(settings):
    frame = data.table(settings.rng, 2 * settings.rows(ROWS), labels=data.LABELS[7:8])
    versus("rank, one String column", 2, frame, label_peers(frame))
    for classes in 2, 10:
        frame = data.table(settings.rng, settings.rows(ROWS), labels=data.LABELS, classes=classes)
        versus(f"rank, 9 label columns, {classes} classes", 5, frame, label_peers(frame))


@benchmark
def thresholds(settings):
    for classes in 2, 6:
        frame = data.table(settings.rng, settings.rows(ROWS), numbers=data.NUMBERS, classes=classes)
        rivals = {
            "NumPy sort": partial(peers.numpy_cuts, frame),
            "Polars sort": partial(peers.polars_cuts, frame, classes=classes),
            "LightGBM": peers.lightgbm_peer(frame, classes),
        }
        if classes == 2:
            rivals["scikit-learn"] = peers.stump_peer(frame)
        versus(f"rank, 8 number columns, {classes} classes", 5, frame, rivals)


@benchmark
def groups(settings):
    rng, rows = settings.rng, settings.rows(ROWS)
    few_labels = [kind for kind in data.LABELS if kind[1] <= 12]
    for title, goal, count, height, kinds, peer in (
        ("label", 2, 36, rows, {"labels": data.LABELS}, partial(peers.polars_labels, by=["g"])),
        (
            "label",
            1,
            50_000,
            rows // 2,
            {"labels": few_labels},
            partial(peers.polars_labels, by=["g"]),
        ),
        ("number", 3, 36, rows, {"numbers": data.NUMBERS}, peers.numpy_cuts_by),
    ):
        frame = data.table(rng, height, **kinds).with_columns(g=rng.integers(0, count, height))
        rivals = {"Polars group_by" if title == "label" else "NumPy sort": partial(peer, frame)}
        versus(f"rank by {count:,} groups, {title} columns", goal, frame, rivals, by="g")


@benchmark
def wide(settings):
    rng, rows = settings.rng, settings.rows(10_000)
    frame = data.table(rng, rows, labels=[(pl.String, 15, 1, 0, 4)] * 3000)
    versus("rank, 3,000 label columns", 2, frame, {"unpivot": partial(peers.polars_unpivot, frame)})
    frame = data.table(rng, 200, numbers=data.FLOATS[:2] * 10_000)
    rivals = {"NumPy matrix sort": partial(peers.numpy_matrix, frame)}
    versus("rank, 200 rows by 20,000 float columns", 0.5, frame, rivals)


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
def small(settings):
    for rows in 100, 10_000, 1_000_000:
        frame = data.table(settings.rng, rows, labels=data.LABELS, numbers=data.NUMBERS)
        rivals = {"Polars": partial(peers.polars_mixed, frame)}
        versus(f"rank, 17 mixed columns, {rows:,} rows", 2, frame, rivals)


@benchmark
def serial_share(settings):
    """The share of the work, on this machine's threads, that only one thread can do."""
    frame = data.table(
        settings.rng, settings.rows(4 * ROWS), labels=data.LABELS, numbers=data.NUMBERS
    )
    in_parallel, spans = threads.in_parallel, []

    def watched(function, items):
        if len(items) < 2 or threading.current_thread() is not threading.main_thread():
            return in_parallel(function, items)
        threads.in_parallel = in_parallel
        took, results = seconds_of(partial(in_parallel, function, items))
        threads.in_parallel = watched
        spans.append(took)
        return results

    shares = []
    for _ in range(6):
        spans.clear()
        threads.in_parallel = watched
        serial = seconds_of(partial(rank_features, frame, "y", backend="numba"))[0] - sum(spans)
        threads.in_parallel = in_parallel
        shares.append(serial / (serial + sum(spans) * pl.thread_pool_size()))
    print(f"serial share of a ranking of {frame.height:,} rows: {median(shares[1:]):.1%}")
