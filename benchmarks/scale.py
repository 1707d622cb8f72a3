"""Ten times the rows, columns, labels, groups and days, with memory and time capped. Linux only."""

import subprocess
import sys

import polars as pl

from benchmarks import data
from benchmarks.harness import benchmark
from polars_gini import tally

MEMORY_GIB, CPU_SECONDS = 8, 600
CAPPED = f"""
import resource, sys, time
resource.setrlimit(resource.RLIMIT_DATA, ({MEMORY_GIB} << 30,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, ({CPU_SECONDS},) * 2)
import polars as pl, polars_gini as pg
warm = pl.DataFrame(dict(x=["a", "b"], z=[0.5, 1.5], y=[0, 1]))
pg.rank_features(pl.concat([warm] * 50_000), "y", backend="numba")
scan, start = pl.scan_parquet(sys.argv[1]), time.process_time()
eval(sys.argv[2]).lazy().collect()
peak = [line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")]
print(time.process_time() - start, int(peak[0]) / 2**20)
"""
RANK, SELECT = "pg.rank_features(scan, 'y'{})", "pg.select_features(scan, 'y', k=4)"
TALLY = "pg.tally(scan, 'y'{})"


def mixed(rng, rows, columns=8):
    kinds = {"labels": data.LABELS[:4], "numbers": data.NUMBERS[:4]}
    return data.table(rng, rows, **{k: data.repeated(v, columns // 2) for k, v in kinds.items()})


def with_labels(rng, count):
    return data.table(rng, 4_000_000, labels=[(pl.String, count, 0, 0, 10)] * 2)


def with_groups(rng, count):
    return mixed(rng, 2_000_000).with_columns(g=rng.integers(0, count, 2_000_000))


def daily_tallies(rng, count):
    day = tally(mixed(rng, 50_000, 100), "y")
    return pl.concat(day.with_columns(day=number) for number in range(count))


PLAIN = [RANK.format(""), SELECT, TALLY.format("")]
CASES = {  # The smaller count, the table for a count, and the calls on it.
    "rows": (4_000_000, mixed, PLAIN),
    "columns": (200, lambda rng, count: mixed(rng, 120_000, count), PLAIN),
    "labels": (100_000, with_labels, PLAIN),
    "groups": (2_000, with_groups, [RANK.format(", by='g'"), TALLY.format(", by='g'")]),
    "days": (100, daily_tallies, ["pg.rank_tally(scan)", "pg.drift(scan, 'day')"]),
}


def capped(path, call):
    """CPU seconds and peak GiB."""
    done = subprocess.run(
        [sys.executable, "-c", CAPPED, path, call], stdout=subprocess.PIPE, check=True
    )
    return [float(figure) for figure in done.stdout.split()]


@benchmark
def scale(settings):
    for name, (count, make, calls) in CASES.items():
        with settings.folder() as folder:
            paths = [folder / "few.parquet", folder / "many.parquet"]
            for path, own in zip(paths, (count, 10 * count), strict=True):
                make(settings.rng, own).write_parquet(path)
            for call in calls:
                (few, _), (many, peak) = (capped(path, call) for path in paths)
                print(
                    f"{10 * count:,} {name}, {call}: {many / few:.1f}x the time of a tenth "
                    f"({many:.1f} CPU seconds), peak {peak:.2f} GiB",
                    flush=True,
                )
