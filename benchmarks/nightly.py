"""Tallies, drift and tables of deciles."""

import warnings
from functools import partial

import numpy as np
import polars as pl

from benchmarks import data
from benchmarks.harness import benchmark, compare, report
from polars_gini import branch_table, drift, rank_tally, tally


@benchmark
def tallies(settings):
    kinds = {"labels": data.repeated(data.LABELS, 100), "numbers": data.repeated(data.NUMBERS, 100)}
    for rows in 1_000, settings.rows(1_000_000):
        frame = data.table(settings.rng, rows, **kinds)
        first = tally(frame, "y")
        report(f"tally, {rows:,} rows by 200", partial(tally, frame, "y"))
        report(
            f"tally, {rows:,} rows by 200, like an earlier one",
            partial(tally, frame, "y", like=first),
        )

    week = [tally(frame.sample(20_000, seed=day), "y", like=first) for day in range(7)]
    for count in 36, 365:
        year = pl.concat(
            week[day % 7].with_columns(day=day, month=day // 31) for day in range(count)
        )
        report(f"rank_tally, {count} days, {year.height:,} rows", partial(rank_tally, year))
        report(f"drift by month, {count} days", partial(drift, year, "month"))


@benchmark
def deciles(settings):
    from optbinning import BinningProcess

    frame = data.table(
        settings.rng, settings.rows(1_000_000), numbers=data.repeated(data.FLOATS, 100)
    )
    names = data.features(frame)
    x, y = frame[names].to_numpy(order="fortran"), frame["y"].to_numpy()

    def optbinning():
        # Its fastest way to plain deciles: quantiles, and no constraint for the solver to meet.
        plain = {"prebinning_method": "quantile", "max_n_prebins": 10, "monotonic_trend": None}
        process = BinningProcess(names, binning_fit_params=dict.fromkeys(names, plain), n_jobs=-1)
        with warnings.catch_warnings(action="ignore"):
            process.fit(x, y)
        tables = (process.get_binned_variable(name).binning_table for name in names)
        return [table.build().loc["Totals", "IV"] for table in tables]

    def ours():
        table = branch_table(frame, names, "y", positive=1, split="bins")
        return table.group_by("feature", maintain_order=True).agg(pl.sum("iv"))["iv"].to_list()

    # Its quantiles come from a sample, so the two agree only closely.
    np.testing.assert_allclose(ours(), optbinning(), rtol=0.01, atol=1e-4)
    compare("deciles of 100 columns", 10, ours, {"optbinning": optbinning}, None)
