"""Whole processes: the command on a large CSV, and small jobs from a cold start."""

import io
import os
import subprocess
import sys
import tempfile
from functools import partial

import polars as pl

from benchmarks import data, peers
from benchmarks.harness import benchmark, compare, gains, report

DUCKDB = """
import duckdb, json, sys
duckdb.execute("set enable_progress_bar = false")
duckdb.execute("create table t as from read_csv(?)", [sys.argv[1]])
print(json.dumps([{"feature": f, "gain": g} for f, g in duckdb.sql(sys.argv[2]).fetchall()]))
"""
READ = "import sys, polars as pl\ndf = pl.read_parquet(sys.argv[1])\n"
EXPRESSION = """
from polars_gini import gini_gain
print(df.select(feature=pl.lit("label0"), gain=gini_gain("label0", "y")).write_json())
"""
GROUP_BY = """
n = pl.col("len").cast(pl.Float64)
gain = (n * (n / n.sum().over("label0") - n.sum().over("y") / n.sum())).sum() / n.sum()
print(df.group_by("label0", "y").len().select(feature=pl.lit("label0"), gain=gain).write_json())
"""
RANK = """
from polars_gini import rank_features
print(rank_features(df, "y").write_json())
"""
STUMPS = """
from sklearn.tree import DecisionTreeClassifier
rows = []
for name in df.drop("y").columns:
    x = (df[name] - df[name].median()).to_numpy()[:, None]
    tree = DecisionTreeClassifier(max_depth=1).fit(x, df["y"]).tree_
    rows.append((name, tree.impurity[0] - tree.impurity[1:] @ tree.n_node_samples[1:] / len(x)))
print(pl.DataFrame(rows, ["feature", "gain"], orient="row").write_json())
"""


def python(*arguments):
    return partial(
        subprocess.run, [sys.executable, *map(str, arguments)], capture_output=True, check=True
    )


def printed_gains(process):
    return gains(pl.read_json(io.BytesIO(process.stdout)))


@benchmark
def command(settings):
    with settings.folder() as folder:
        path = folder / "table.csv"
        table = data.table(
            settings.rng, settings.rows(5_400_000), labels=data.LABELS, numbers=data.NUMBERS
        )
        table.write_csv(path)
        ours = python("-m", "polars_gini", "rank", path, "--target", "y", "--format", "json")
        script = python("-c", DUCKDB, path, peers.duckdb_query("t", data.features(table)))
        title = f"the command on a {path.stat().st_size / 1e9:.1f} GB CSV"
        compare(title, 2, ours, {"DuckDB script": script}, read=printed_gains)


@benchmark
def start_up(settings):
    with settings.folder() as folder:
        for title, goal, kinds, ours, name, theirs in [
            ("one expression", 0.8, {"labels": data.LABELS}, EXPRESSION, "group_by", GROUP_BY),
            ("rank", 2, {"numbers": data.NUMBERS}, RANK, "scikit-learn stumps", STUMPS),
        ]:
            data.table(settings.rng, 1000, **kinds).write_parquet(folder / "table.parquet")
            first, second = (
                python("-c", READ + code, folder / "table.parquet") for code in (ours, theirs)
            )
            compare(
                f"a new process, {title}, 1,000 rows",
                goal,
                first,
                {name: second},
                read=printed_gains,
            )


@benchmark
def empty_cache(settings):
    """A new process with Numba's cache, and one without."""
    with settings.folder() as folder:
        data.table(settings.rng, 1_100_000, labels=data.LABELS, numbers=data.NUMBERS).write_parquet(
            folder / "table.parquet"
        )
        rank = python("-c", READ + RANK, folder / "table.parquet")

        def without_cache(run):
            return lambda: run(env=os.environ | {"NUMBA_CACHE_DIR": tempfile.mkdtemp(dir=folder)})

        compare(
            "20 million values, empty cache",
            0.5,
            without_cache(rank),
            {"warm cache": rank},
            printed_gains,
        )
        report("polars-gini compile", without_cache(python("-m", "polars_gini", "compile")))


@benchmark
def many_columns(settings):
    with settings.folder() as folder:
        for suffix in "parquet", "csv":
            runs = {}
            for count in 5, 500:
                kinds = {
                    "labels": data.repeated(data.LABELS, count),
                    "numbers": data.repeated(data.NUMBERS, count),
                }
                getattr(data.table(settings.rng, 200, **kinds), f"write_{suffix}")(
                    path := folder / f"{count}.{suffix}"
                )
                runs[count] = python("-m", "polars_gini", "rank", path, "--target", "y")
            compare(
                f"the command on 1,000 {suffix} columns",
                0.33,
                runs[500],
                {"10 columns": runs[5]},
                None,
            )
