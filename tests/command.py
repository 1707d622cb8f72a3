"""Run the command as a subprocess, and a table to run it on."""

import datetime as dt
import json
import subprocess
import sys

import numpy as np
import polars as pl

import polars_gini as pg

RNG = np.random.default_rng(0)
TABLE = pl.DataFrame(
    {
        "country": RNG.choice(["NA", "DE", "Côte, d'Ivoire"], 60),
        "paid": pl.Series(RNG.uniform(0, 30_000, 60).round(2)).scatter([3, 9], None),
        "visits": RNG.integers(0, 2000, 60),
        "joined": [dt.date(2020, 1, 1) + dt.timedelta(int(n)) for n in RNG.integers(0, 900, 60)],
        "churn": RNG.choice(["yes", "no"], 60),
    }
)
EXPECTED = pg.rank_features(TABLE, "churn")
COMMAND = [sys.executable, "-m", "polars_gini"]


def run(*arguments, code=0, **options):
    process = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, **options)
    out, err = process.stdout.decode(), process.stderr.decode()
    assert process.returncode == code, err
    assert "Traceback" not in err
    return out, err


def ranking(*arguments, target="churn", **options):
    out, _ = run("rank", *arguments, "--target", target, "--format", "json", **options)
    return pl.DataFrame(json.loads(out), schema_overrides=EXPECTED.schema)
