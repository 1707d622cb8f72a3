"""Rank Parquet files on two Dask workers. For a real cluster, use Client("tcp://host:8786")."""

import tempfile

from distributed import Client, LocalCluster
from large_table import write_events

from polars_gini.distributed import rank_files

if __name__ == "__main__":
    # These settings keep every socket on this machine; Dask's defaults do not.
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        protocol="tcp",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    )
    with cluster, Client(cluster) as client, tempfile.TemporaryDirectory() as folder:
        write_events(folder)
        ranking = rank_files(f"{folder}/*.parquet", "churned", client=client)
    print(ranking.select("rank", "feature", "adjusted_gain", "p_value", "rule"))
