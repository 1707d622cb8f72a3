"""On a real cluster of two worker processes."""

import os

import polars as pl
import pytest
from command import ranking as command_ranking
from dask.sizeof import sizeof
from distributed import Client, LocalCluster, WorkerPlugin
from samples import DAMAGE, OPTIONS, assert_same, mixed_table

import polars_gini as pg
from polars_gini._counting.counts import Counts
from polars_gini._counting.search import refine
from polars_gini._execution import cluster, pieces, spill
from polars_gini.distributed import rank_files, scan_files

TABLE = mixed_table(6000, classes=3)


@pytest.fixture(scope="module")
def client():
    workers = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        protocol="tcp",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    )
    with workers, Client(workers) as client:
        client.run(lambda: setattr(pieces, "MIN_PIECE_ROWS", 100))
        yield client


def write(folder, parts):
    for number, part in enumerate(parts):
        part.write_parquet(folder / f"part{number}.parquet", row_group_size=500)
    return folder / "*.parquet"


@pytest.mark.parametrize("options", OPTIONS)
def test_any_partitioning_gives_the_same_table(options, client, tmp_path):
    expected = pg.rank_features(TABLE, "y", **options)
    layouts = {
        "one file": [TABLE],
        "own labels and classes": [TABLE.clear(), *TABLE.partition_by("y", "plan")],
        "sorted": [*TABLE.sort("spend").iter_slices(2500), TABLE.clear()],
    }
    for name, parts in layouts.items():
        (tmp_path / name).mkdir()
        assert_same(
            rank_files(write(tmp_path / name, parts), "y", client=client, **options), expected
        )


def test_passes_that_subdivide_and_the_polars_backend(client, tmp_path, monkeypatch):
    monkeypatch.setattr(refine, "MAX_PICKED_ROWS", 0)
    paths = write(tmp_path, TABLE.iter_slices(2000))
    for backend in "numba", "polars":
        assert_same(
            rank_files(paths, "y", client=client, backend=backend), pg.rank_features(TABLE, "y")
        )


def test_an_ids_cells_are_shuffled_between_workers_and_never_reach_the_driver(
    client, tmp_path, monkeypatch
):
    monkeypatch.setattr(spill, "MAX_CELLS", 750)
    table = pl.concat([TABLE, TABLE.with_columns(pl.col("y").reverse())]).select("id", "plan", "y")
    received, gather = [], client.gather
    monkeypatch.setattr(
        client, "gather", lambda *a, **k: received.append(gather(*a, **k)) or received[-1]
    )
    ranking = rank_files(write(tmp_path, table.iter_slices(1000)), "y", client=client)
    assert_same(ranking, pg.rank_features(table, "y"))
    shards = received[-1]
    assert len(shards) >= cluster.FAN
    assert not any(shard.multiway_cells for shard in shards)
    assert all(frame.height < 20 for shard in shards for frame in shard.shard_totals)


def test_dask_sees_the_size_of_a_result():
    cells = pl.select(level=pl.int_range(1_000_000))
    assert sizeof((Counts(None, 0, multiway_cells=[cells]), {})) > 8_000_000


@pytest.mark.parametrize("hive_partitioning", [None, True, False])
def test_a_path_means_what_it_does_to_polars(hive_partitioning, client, tmp_path):
    """A key lies above the root, and another is stored in the files too, with other values."""
    root = tmp_path / "trial=true" / "table"
    for number, part in enumerate(TABLE.select("visits", "trial", "y").iter_slices(2000)):
        (root / f"visits={number}" / "day=2024-02-29").mkdir(parents=True)
        part.write_parquet(root / f"visits={number}" / "day=2024-02-29" / "part.parquet")
    files = sorted(root.rglob("*.parquet"))
    for paths in root, root / "**/*.parquet", files, [files[0], *files], sorted(root.iterdir()):
        local = pl.scan_parquet(paths, hive_partitioning=hive_partitioning)
        try:
            expected = pg.rank_features(local, "y").collect()
        except pl.exceptions.InvalidOperationError:
            continue  # Polars takes no keys from several folders.
        assert_same(
            rank_files(paths, "y", client=client, hive_partitioning=hive_partitioning), expected
        )


def test_a_file_that_grows_after_the_scan(client, tmp_path):
    files = scan_files(write(tmp_path, [TABLE[:1000]]), client=client)
    write(tmp_path, [TABLE])
    assert_same(pg.rank_features(files, "y"), pg.rank_features(TABLE, "y"))


def test_secrets_are_not_shown(client, tmp_path):
    files = scan_files(
        write(tmp_path, [TABLE]), client=client, storage_options={"token": "hunter2"}
    )
    assert "hunter2" not in repr(files)


def test_hive_partitions_pairs_and_branches(client, tmp_path):
    table = TABLE.select("plan", "spend", "trial", "y")
    table.write_parquet(tmp_path / "run=1", partition_by="plan")
    for path in (tmp_path / "run=1").rglob("*.parquet"):
        pl.read_parquet(path, hive_partitioning=False).drop("plan").write_parquet(path)
    files, local = (
        scan_files(tmp_path / "run=1", client=client),
        pl.scan_parquet(tmp_path / "run=1"),
    )
    assert_same(pg.rank_features(files, "y", by="plan"), pg.rank_features(table, "y", by="plan"))
    assert_same(pg.rank_pairs(files, "y"), pg.rank_pairs(local, "y"))
    assert_same(pg.branch_table(files, "spend", "y"), pg.branch_table(table, "spend", "y"))


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_bad_file_is_named(damage, client, tmp_path):
    write(tmp_path, TABLE.select("spend", "y").iter_slices(2000))
    paths = sorted(tmp_path.iterdir())
    damage(paths[1])
    with pytest.raises(OSError, match=r"part1\.parquet"):
        rank_files(paths, "y", client=client)


def test_selection_and_tallies(client, tmp_path):
    files = scan_files(write(tmp_path, TABLE.sort("spend").iter_slices(2000)), client=client)
    for options in {"k": 4}, {"weights": "w", "criterion": "variance"}:
        assert_same(
            pg.select_features(files, "y", **options), pg.select_features(TABLE, "y", **options)
        )
    options = {"by": "region", "counts": "visits", "bins": {"spend": [1, 2]}}
    assert_same(pg.tally(files, "y", progress=True, **options), pg.tally(TABLE, "y", **options))


def test_refusals(client, tmp_path):
    paths = write(tmp_path, [TABLE.clear()])
    with pytest.raises(ValueError, match="no usable rows"):
        rank_files(paths, "y", client=client)
    with pytest.raises(ValueError, match="'spend' may depend on other rows"):
        rank_files(paths, "y", client=client, features=pl.col("spend").rank())
    for codes in pl.col("city").to_physical(), pl.col("plan").cast(pl.Categorical).to_physical():
        with pytest.raises(ValueError, match="takes the codes of a Categorical"):
            rank_files(paths, "y", client=client, features=codes)


def test_a_worker_killed_mid_job(client, tmp_path):
    marker = tmp_path / "killed"

    class DieHoldingResults(WorkerPlugin):
        counted = 0

        def transition(self, key, start, finish, **_):
            self.counted += "count" in key and finish == "memory"
            if self.counted == 3 and not marker.exists():
                marker.touch()
                os._exit(1)

    client.register_plugin(DieHoldingResults(), "die")
    ranking = rank_files(write(tmp_path, TABLE.iter_slices(500)), "y", client=client)
    assert marker.exists()
    assert_same(ranking, pg.rank_features(TABLE, "y"))
    client.wait_for_workers(2)
    client.unregister_worker_plugin("die")


def test_the_command_on_a_cluster(client, tmp_path):
    paths = write(tmp_path, TABLE.iter_slices(2000))
    ranking = command_ranking(paths, "--scheduler", client.scheduler.address, target="y")
    assert_same(ranking, pg.rank_features(TABLE, "y"))
