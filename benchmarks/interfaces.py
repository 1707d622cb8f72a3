"""Each feature through each interface that users call, on a short and on a long table."""

from functools import partial

import numpy as np
import polars as pl

import polars_gini as pg
from benchmarks import data
from benchmarks.harness import benchmark, report
from benchmarks.processes import python

KINDS = {"labels": data.LABELS[:4], "numbers": data.NUMBERS[:4]}
SHOWN = ["label1", "number0"]


@benchmark
def interfaces(settings):
    from polars_gini.sklearn import GiniSelector

    for rows in 1_000, settings.rows(10_000_000):
        table = data.table(settings.rng, rows, **KINDS)
        x, y = table.drop("y"), table["y"]
        table = table.with_columns(day=pl.row_index() * 7 // rows)
        week = pg.tally(table, "y", by="day")
        with settings.folder() as folder:
            table.write_parquet(path := folder / "table.parquet")
            week.write_parquet(tallies := folder / "week.parquet")
            command = partial(python, "-m", "polars_gini")
            works = {
                "rank_features": partial(pg.rank_features, table, "y"),
                "GiniSelector": partial(GiniSelector(4).fit, x, y),
                "rank": command("rank", path, "-t", "y"),
                "select_features": partial(pg.select_features, table, "y", k=4),
                "GiniSelector, skip_redundant": partial(
                    GiniSelector(4, skip_redundant=True).fit, x, y
                ),
                "select": command("select", path, "-t", "y", "-k", 4),
                "tally, by day": partial(pg.tally, table, "y", by="day"),
                "tally": command(
                    "tally", path, "-t", "y", "--by", "day", "-o", folder / "t.parquet"
                ),
                "drift, by day": partial(pg.drift, week, "day"),
                "drift": command("drift", tallies, "--by", "day"),
                "branch_table": partial(pg.branch_table, table, SHOWN, "y", positive=1),
                "explain": command("explain", path, "-t", "y", "-f", SHOWN[0], "-f", SHOWN[1]),
            }
            for title, work in works.items():
                report(f"{title}, {rows:,} rows", work)


def write_arff(table, path):
    kinds = {
        name: "numeric" if dtype.is_numeric() else "string" for name, dtype in table.schema.items()
    }
    header = "".join(f"@attribute {name} {kind}\n" for name, kind in kinds.items())
    path.write_text(
        f"@relation r\n{header}@data\n" + table.write_csv(include_header=False, null_value="?")
    )


@benchmark
def formats(settings):
    """Each kind of file. Those that are read whole get only as many rows as a sheet holds."""
    import pyreadstat

    streamed = {
        "parquet": pl.DataFrame.write_parquet,
        "arrow": pl.DataFrame.write_ipc,
        "csv": pl.DataFrame.write_csv,
        "jsonl": pl.DataFrame.write_ndjson,
        "json": pl.DataFrame.write_json,
    }
    whole = {
        "xlsx": pl.DataFrame.write_excel,
        "arff": write_arff,
        "dta": pyreadstat.write_dta,
        "sav": pyreadstat.write_sav,
        "xpt": pyreadstat.write_xport,
    }
    for long, writers in (10_000_000, streamed), (1_000_000, whole):
        for rows in 1_000, settings.rows(long):
            table = data.table(settings.rng, rows, **KINDS).cast(
                {"label1": pl.String, "label2": pl.String}
            )
            for suffix, write in writers.items():
                with settings.folder() as folder:
                    write(table, path := folder / f"table.{suffix}")
                    title = f"{rows:,} rows of {suffix}"
                    report(f"rank_features, {title}", partial(pg.rank_features, path, "y"))
                    report(f"rank, {title}", python("-m", "polars_gini", "rank", path, "-t", "y"))


@benchmark
def sparse_rows(settings):
    """One-hot codes of four columns with 250 labels each."""
    from scipy.sparse import csr_array

    from polars_gini.sklearn import GiniSelector

    rng = settings.rng
    for rows in 1_000, settings.rows(10_000_000):
        places = (rng.integers(0, 250, (rows, 4)) + np.arange(0, 1000, 250)).astype(np.int32)
        x = csr_array((np.ones(4 * rows), places.ravel(), np.arange(rows + 1, dtype=np.int32) * 4))
        y = rng.random(rows) < 0.1 + 0.2 * (places[:, 0] < 20)
        for skips in False, True:
            fit = partial(GiniSelector(4, skip_redundant=skips).fit, x, y)
            report(f"GiniSelector, sparse, skip_redundant={skips}, {rows:,} rows", fit)
