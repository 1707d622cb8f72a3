"""Daily files in; a monthly ranking, a drift table and a leak check out. No day is read twice."""

import datetime
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import polars_gini as pg


def made_up_day(day: datetime.date) -> pl.DataFrame:
    """In March, distances switch to kilometres and a column starts to give the outcome away."""
    rng, rows, is_march = np.random.default_rng(day.toordinal()), 2_000, day.month == 3
    contract, miles = rng.choice(["monthly", "yearly"], rows), rng.lognormal(2, 0.5, rows)
    churn = rng.random(rows) < 0.02 + 0.1 * (contract == "monthly") + 0.002 * miles
    columns = {"contract": contract, "distance": miles * (1.609 if is_march else 1), "churn": churn}
    is_closed = churn if is_march else rng.random(rows) < 0.1
    return pl.DataFrame(columns | {"closed": is_closed}).with_columns(day=day)


with tempfile.TemporaryDirectory() as name:
    folder = Path(name)

    # Each night: count that day's file, with the bins of the earlier days.
    for day in pl.date_range(
        datetime.date(2026, 1, 1), datetime.date(2026, 3, 31), "5d", eager=True
    ):
        made_up_day(day).write_csv(folder / "today.csv")
        earlier = sorted(folder.glob("*.parquet"))
        like = pl.scan_parquet(earlier) if earlier else None
        counted = pg.tally(folder / "today.csv", "churn", by="day", like=like)
        counted.write_parquet(folder / f"{day}.parquet")

    # For the meeting: read the tallies alone.
    tallies = pl.scan_parquet(folder / "*.parquet").with_columns(month=pl.col("day").dt.month())
    ranking = pg.rank_tally(tallies, by="month")
    print(ranking.select("rank", "feature", "month", "adjusted_share", "flags"))
    print(pg.drift(tallies, "month").select("month", "feature", "psi", "iv"))
    leaks = ranking.filter(pl.col("flags").list.contains("possible leak"))
    print("Possible leaks:", leaks.select("month", "feature").rows())
