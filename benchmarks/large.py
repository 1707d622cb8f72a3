"""Parquet files: speed, memory as the rows grow, an id column, and a cluster."""

import json
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import polars as pl

from benchmarks import data, peers
from benchmarks.harness import benchmark, compare, gains, timed
from polars_gini import rank_features

FILE_ROWS = 2_000_000
MIXED = {
    "labels": [data.LABELS[i] for i in (0, 2, 3, 4)],
    "numbers": [data.NUMBERS[i] for i in (0, 3, 4, 7)],
}
PLAIN_STRINGS = [(pl.String, levels, 1, 0, 8) for levels in (3, 10, 30, 100, 300, 1000)]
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


def in_new_process(title, query, paths):
    """Seconds and peak memory, loading the kernels included. Linux only."""
    command = [sys.executable, "-c", MEASURED.format(query), *paths]
    seconds, peak, rows = json.loads(
        subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    )
    print(
        f"{title}, {len(paths) * FILE_ROWS:,} rows: {seconds:.1f} s, peak {peak:.2f} GiB",
        flush=True,
    )
    return seconds, rows


@benchmark
def parquet(settings):
    import duckdb

    for title, goal, kinds in (
        ("label", 3, {"labels": data.LABELS}),
        ("String without nulls", 3, {"labels": PLAIN_STRINGS}),
        ("float", 5, {"numbers": data.FLOATS}),
    ):
        with settings.folder() as folder:
            path = folder / "table.parquet"
            pl.scan_parquet(write_files(folder, settings, 20_000_000, **kinds)).sink_parquet(path)
            scan = pl.scan_parquet(path)
            query = peers.duckdb_query(f"'{path}'", data.features(scan))
            rivals = {
                "Polars": partial(peers.polars_mixed, scan),
                "DuckDB": lambda q=query: duckdb.sql(q).pl(),
            }
            ours = rank_features(scan, "y").collect
            compare(f"Parquet, {title} columns", goal, ours, rivals, peers.floor(scan), gains)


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
        assert abs(row["label2"] - gains(pl.DataFrame(ranking))["label2"]) < 1e-12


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
                ranking, first, warm = timed(
                    partial(distributed.rank_files, paths, "y", client=client)
                )
                assert gains(ranking) == expected
                print(
                    f"cluster, {workers} one-core workers: {warm:.1f} s (first call {first:.1f} s)"
                )
                if workers == 2:
                    rank_features(_Metered(distributed.scan_files(paths, client=client)), "y")


class _Metered:
    """A source that prints the bytes that each of its passes moves."""

    def __init__(self, files):
        self.files, self.collect_schema, self.check = files, files.collect_schema, files.check

    def run_pass(self, view, start, summarise):
        from polars_gini.distributed import _count

        tally, count = self.files.run_pass(view, start, summarise)
        piece = _count(self.files.pieces[0], view, count)
        request, each, total = (len(pickle.dumps(part)) / 1e6 for part in (count, piece, tally))
        print(f"    a pass: {request:.2f} MB to each worker, {each:.2f} MB from each of ", end="")
        print(f"{len(self.files.pieces)} pieces, {total:.2f} MB to the driver")
        return tally, count
