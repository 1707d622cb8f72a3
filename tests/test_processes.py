"""What only a separate process shows: imports, caches, threads and signals."""

import os
import shutil
import signal
import subprocess
import sys
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars as pl
import pytest
from samples import assert_same, mixed_table

import polars_gini as pg

PRELUDE = """
import sys, polars as pl, polars_gini as pg
df = pl.DataFrame({"label": list("aabb"), "number": [1, 2, 3, 4], "y": [0, 0, 1, 1]})
"""


def start(code, cwd=None, **environment):
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(code)]
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, cwd=cwd, env=os.environ | environment
    )


def finish(process):
    output, _ = process.communicate(timeout=300)
    assert process.returncode == 0
    return output.strip()


def test_small_jobs_and_the_polars_backend_stay_light():
    code = """
        heavy = {"numba", "duckdb", "click", "tqdm", "altair", "sklearn", "dask", "pyarrow"}
        df.select(pg.gini_gain("label", "y", backend="polars"))
        print(sorted((heavy | {"numpy", "scipy"}) & set(sys.modules)))
        df.select(pg.gini_gain(pl.col("label", "number"), "y"))
        pg.rank_features(df.lazy(), "y").collect()
        large = df.sample(1_200_000, with_replacement=True).lazy()
        pg.rank_features(large, "y", backend="polars").collect()
        print(sorted(heavy & set(sys.modules)))
    """
    assert finish(start(code)) == "[]\n[]"


def test_the_polars_backend_is_a_native_plan_that_streams(running):
    plan = running.lazy().select(pg.gini_gain("weather", "running", backend="polars"))
    assert "python" not in plan.explain().lower()
    graph = plan.show_graph(plan_stage="physical", engine="streaming", raw_output=True)
    assert "group-by" in graph


def test_one_thread_does_not_deadlock():
    code = """
        gains = df.lazy().group_by("label").agg(pg.gini_gain("number", "y", backend="numba"))
        rankings = [pg.rank_features(df.lazy(), "y", backend=b) for b in ("numba", "polars")]
        print(gains.collect().height, [r["gain"][0] for r in pl.collect_all(rankings)])
    """
    assert finish(start(code, POLARS_MAX_THREADS="1")) == "2 [0.5, 0.5]"


def test_eight_threads_at_once():
    tables = [mixed_table(20_000, seed) for seed in range(8)]

    def work(table):
        gain = table.select(pg.gini_gain(pl.col("spend", "noise"), "y", backend="numba"))
        return gain, pg.rank_features(table.lazy(), "y", backend="numba").collect()

    with ThreadPoolExecutor(8) as pool:
        for table, results in zip(tables, pool.map(work, tables), strict=True):
            for result, expected in zip(results, work(table), strict=True):
                assert_same(result, expected)


def test_two_processes_fill_one_cold_cache_from_a_read_only_install(tmp_path):
    package = tmp_path / "polars_gini"
    shutil.copytree(Path(pg.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    for folder in [package, *filter(Path.is_dir, package.rglob("*"))]:
        (folder / "__pycache__").touch()  # a file there stops even root from making the folder
    code = """
        print(pg.rank_features(df, "y", features="label", backend="numba")["gain"][0], end=" ")
        from polars_gini._counting.kernels.labels import count_labels
        print(bool(count_labels.stats.cache_hits))
    """
    home = {"XDG_CACHE_HOME": str(tmp_path / "cache"), "HOME": str(tmp_path), "NUMBA_CACHE_DIR": ""}
    racing = [start(code, tmp_path, **home) for _ in range(2)]
    assert [finish(process)[:3] for process in racing] == ["0.5"] * 2
    assert finish(start(code, tmp_path, **home)) == "0.5 True"

    # A damaged cache costs a compilation, and is whole again afterwards.
    index, *_ = (tmp_path / "cache").rglob("*count_labels*.nbi")
    index.write_bytes(b"")
    for compiled in (tmp_path / "cache").rglob("*encode_labels*.nbc"):
        compiled.write_bytes(compiled.read_bytes()[:100])
    assert finish(start(code, tmp_path, **home)) == "0.5 False"
    assert finish(start(code, tmp_path, **home)) == "0.5 True"


@pytest.mark.skipif(sys.platform == "win32", reason="limits the size of files")
def test_a_full_cache_disk(tmp_path):
    code = """
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
        print(pg.rank_features(df, "y", features="number", backend="numba")["gain"][0])
    """
    assert finish(start(code, NUMBA_CACHE_DIR=str(tmp_path))) == "0.5"


def test_without_a_compiler():
    code = """
        large = df.sample(200_000, with_replacement=True)
        print(pg.rank_features(large, "y", backend="numba")["gain_share"].to_list())
    """
    assert finish(start(code, NUMBA_DISABLE_JIT="1")) == "[1.0, 1.0]"


def test_up_to_20_million_values_need_no_kernels():
    code = """
        long = df.sample(1_000_000, with_replacement=True)
        wide = long.select("y", "number", **{f"x{i}": "label" for i in range(17)})
        pg.rank_features(wide.lazy(), "y").collect()
        print("numba" in sys.modules)
    """
    assert finish(start(code)) == "False"


@pytest.mark.skipif(os.environ["NUMBA_BOUNDSCHECK"] == "0", reason="this is that run")
def test_the_kernels_as_they_ship_without_bounds_checks():
    tests = Path(__file__).parent
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        tests / "counting",
        tests / "execution" / "test_passes.py",
    ]
    process = subprocess.run(
        command, env=os.environ | {"NUMBA_BOUNDSCHECK": "0"}, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stdout


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_ctrl_c_stops_an_endless_job_and_leaves_no_files(tmp_path):
    code = """
        import itertools, time
        from polars.io.plugins import register_io_source
        batches = []

        def endless(*_):
            for n in itertools.count():
                batches.append(n)
                if n == 30:
                    print("spilling", flush=True)
                yield pl.select(id=pl.int_range(n * 200_000, (n + 1) * 200_000).cast(str), y=n % 2)

        source = register_io_source(endless, schema={"id": pl.String, "y": pl.Int32})
        try:
            try:
                pg.rank_features(source, "y").collect()
            finally:
                time.sleep(0.1)  # Polars raises the interrupt, and then Python does again
        except KeyboardInterrupt:
            time.sleep(2)
            seen = len(batches)
            time.sleep(1)
            print("stopped" if len(batches) == seen else "still reading")
    """
    process = start(code, TMPDIR=str(tmp_path))
    try:
        assert process.stdout.readline() == "spilling\n"
        time.sleep(0.2)
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=30)[0] == "stopped\n"
    finally:
        process.kill()
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]
