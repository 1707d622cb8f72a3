"""On a real cluster of two worker processes."""

import os

import polars as pl
import pytest
from distributed import Client, LocalCluster, WorkerPlugin
from tables import assert_same, mixed_table
from test_command import ranking as command_ranking
from test_large import DAMAGE, OPTIONS

import polars_gini as pg
from polars_gini import distributed
from polars_gini._counting import pile
from polars_gini._counting.narrowing import search
from polars_gini.distributed import rank_files, scan_files

TABLE = mixed_table(6000, classes=3)


@pytest.fixture(scope="module")
def client():
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        protocol="tcp",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    )
    with cluster, Client(cluster) as client:
        yield client


def write(folder, parts):
    for number, part in enumerate(parts):
        part.write_parquet(folder / f"part{number}.parquet", row_group_size=500)
    return folder / "*.parquet"


@pytest.mark.parametrize("options", OPTIONS)
def test_any_partitioning_gives_the_same_table(options, client, tmp_path, monkeypatch):
    monkeypatch.setattr(distributed, "FEWEST_PIECE_ROWS", 100)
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
    monkeypatch.setattr(search, "PICK_BUDGET", 0)
    paths = write(tmp_path, TABLE.iter_slices(2000))
    for backend in "numba", "polars":
        assert_same(
            rank_files(paths, "y", client=client, backend=backend), pg.rank_features(TABLE, "y")
        )


def test_an_ids_cells_are_shuffled_between_workers_and_never_reach_the_driver(
    client, tmp_path, monkeypatch
):
    monkeypatch.setattr(pile, "MOST_CELLS", 1500)
    table = pl.concat([TABLE, TABLE.with_columns(pl.col("y").reverse())]).select("id", "plan", "y")
    received, gather = [], client.gather
    monkeypatch.setattr(
        client, "gather", lambda *a, **k: received.append(gather(*a, **k)) or received[-1]
    )
    ranking = rank_files(write(tmp_path, table.iter_slices(1000)), "y", client=client)
    assert_same(ranking, pg.rank_features(table, "y"))
    shards = received[-1]
    assert len(shards) >= distributed.FAN
    assert all(
        "level" not in frame.columns and frame.height < 20
        for shard in shards
        for frame in shard.loose
    )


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


def test_refusals(client, tmp_path):
    paths = write(tmp_path, [TABLE.clear()])
    with pytest.raises(ValueError, match="no usable rows"):
        rank_files(paths, "y", client=client)
    with pytest.raises(ValueError, match="'spend' may depend on other rows"):
        rank_files(paths, "y", client=client, features=pl.col("spend").rank())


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
