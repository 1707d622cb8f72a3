"""Parquet files: speed, memory as the rows grow, an id column, and a cluster."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import polars as pl

from benchmarks import data, peers
from benchmarks.harness import benchmark, compare, gains, report
from polars_gini import rank_features

FILE_ROWS = 2_000_000
MIXED = {
    "labels": [data.LABELS[i] for i in (0, 2, 3, 4)],
    "numbers": [data.NUMBERS[i] for i in (0, 3, 4, 7)],
}
RANK = "pg.rank_features(scan, 'y')"
MEASURED = """
import json, sys, time, polars as pl, polars_gini as pg
scan, start = pl.scan_parquet(sys.argv[1:]), time.perf_counter()
rows = {}.collect().to_dicts()
peak = [line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")]
print(json.dumps([time.perf_counter() - start, int(peak[0]) / 2**20, rows]))
"""


def write_files(folder, settings, rows, change=lambda table, number: table, **kinds):
    def write(number):
        path = folder / f"{number:04}.parquet"
        if not path.exists():
            table = data.table(np.random.default_rng([settings.seed, number]), FILE_ROWS, **kinds)
            change(table, number).write_parquet(path.with_suffix(".part"))
            path.with_suffix(".part").rename(path)
        return path

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(write, range(max(settings.rows(rows) // FILE_ROWS, 1))))


def in_new_process(title, query, paths, file_rows=FILE_ROWS):
    """Seconds and peak memory, loading the kernels included. Linux only."""
    command = [sys.executable, "-c", MEASURED.format(query), *paths]
    seconds, peak, rows = json.loads(
        subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    )
    print(
        f"{title}, {len(paths) * file_rows:,} rows: {seconds:.1f} s, peak {peak:.2f} GiB",
        flush=True,
    )
    return seconds, rows


@benchmark
def parquet(settings):
    import duckdb

    for title, kinds in ("label", {"labels": data.LABELS}), ("float", {"numbers": data.FLOATS}):
        with settings.folder() as folder:
            path = folder / "table.parquet"
            pl.scan_parquet(write_files(folder, settings, 20_000_000, **kinds)).sink_parquet(path)
            scan = pl.scan_parquet(path)
            query = peers.duckdb_query(f"'{path}'", data.features(scan))
            rivals = {"Polars": partial(peers.polars_mixed, scan)}
            if title == "label":
                rivals["DuckDB"] = lambda query=query: duckdb.sql(query).pl()
            else:
                rivals["NumPy sort"] = partial(peers.numpy_cuts, scan)
            compare(f"Parquet, {title} columns", 3, rank_features(scan, "y").collect, rivals, gains)


@benchmark
def memory(settings):
    with settings.folder("mixed") as folder:
        paths = write_files(folder, settings, 200_000_000, **MIXED)
        in_new_process("to fill the kernel cache", RANK, paths[:2])
        few, _ = in_new_process("rank, 8 mixed columns", RANK, paths[: len(paths) // 10])
        many, ranking = in_new_process("rank, 8 mixed columns", RANK, paths)
        print(f"    {many / few:.1f}x the time for 10x the rows")
        _, (row,) = in_new_process(
            "select, a String column", "scan.select(pg.gini_gain('label2', 'y'))", paths
        )
        for some in paths[:5], paths[:50]:
            in_new_process("select_features, 4 of 8", "pg.select_features(scan, 'y', k=4)", some)
        assert abs(row["label2"] - gains(pl.DataFrame(ranking))["label2"]) < 1e-12


@benchmark
def wide_file(settings):
    with settings.folder() as folder:
        values = settings.rng.random((settings.rows(200_000), 3000))
        table = pl.DataFrame(values).with_columns(y=values[:, 0] > 0.7)
        table.write_parquet(folder / "table.parquet")
        in_new_process(
            "rank, 3,000 Float64 columns", RANK, [folder / "table.parquet"], table.height
        )


@benchmark
def ids(settings):
    def with_id(table, number):
        serial = pl.int_range(number * FILE_ROWS, (number + 1) * FILE_ROWS, dtype=pl.UInt64)
        return table.with_columns(
            id=pl.format("user-{}", serial * 0x9E3779B97F4A7C15)
        )  # one to one

    with settings.folder("ids") as folder:
        paths = write_files(folder, settings, 100_000_000, with_id, **MIXED)
        _, ranking = in_new_process("rank, 8 mixed columns and a unique id", RANK, paths)
        (row,) = (row for row in ranking if row["feature"] == "id")
        assert (row["branches"], row["adjusted_gain"]) == (len(paths) * FILE_ROWS, 0)


@benchmark
def billion(settings):
    with settings.folder("mixed") as folder:
        in_new_process("rank, 8 mixed columns", RANK, write_files(folder, settings, 10**9, **MIXED))


@benchmark
def cluster(settings):
    from distributed import Client, LocalCluster

    from polars_gini import distributed

    with settings.folder("mixed") as folder:
        paths = write_files(folder, settings, 100_000_000, **MIXED)
        expected = gains(rank_features(pl.scan_parquet(paths), "y").collect())
        for workers in 1, 2:
            machines = LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                processes=True,
                host="127.0.0.1",
                protocol="tcp",
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                env={"POLARS_MAX_THREADS": "1"},
            )
            with machines, Client(machines) as client:
                rank = partial(distributed.rank_files, paths, "y", client=client)
                assert gains(rank()) == expected
                report(f"cluster, {workers} one-core workers", rank)
