"""Rank Parquet files batch by batch. Raise FILES as far as the disk allows: memory stays flat."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from polars_gini import rank_features

FILES, ROWS = 4, 300_000


def write_events(folder):
    rng = np.random.default_rng(0)
    for number in range(FILES):
        contract, minutes = rng.integers(0, 3, ROWS), rng.lognormal(3, 1, ROWS)
        events = {
            "event_id": pl.int_range(number * ROWS, (number + 1) * ROWS, eager=True).cast(
                pl.String
            ),
            "contract": pl.Series(["monthly", "one year", "two year"])[contract],
            "minutes": minutes,
            "latency": rng.exponential(size=ROWS),
            "churned": rng.random(ROWS) < 0.4 - 0.15 * contract + 0.1 * (minutes < 10),
        }
        pl.DataFrame(events).write_parquet(Path(folder, f"{number}.parquet"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        write_events(folder)
        ranking = rank_features(pl.scan_parquet(f"{folder}/*.parquet"), "churned").collect()
    print(ranking.select("rank", "feature", "adjusted_gain", "p_value", "rule"))
