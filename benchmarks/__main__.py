"""Time polars_gini beside its peers, in one run, and check that their answers agree."""

import argparse
import os
import platform

import polars as pl

from benchmarks import (  # noqa: F401
    calibration,
    expressions,
    interfaces,
    large,
    nightly,
    processes,
    ranking,
    scale,
    selection,
)
from benchmarks.harness import BENCHMARKS, Settings
from polars_gini import rank_features

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument(
    "names", nargs="*", help=f"all but billion, or some of: {', '.join(BENCHMARKS)}"
)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--scale", type=float, default=1, help="multiplies the rows")
parser.add_argument("--folder", help="where to keep the large files between runs")
parser.add_argument("--tables", help="a folder of real tables, for the benchmark quality")

if __name__ == "__main__":
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(BENCHMARKS):
        parser.error(f"no such benchmark: {', '.join(unknown)}")
    print(f"{os.cpu_count()} cores, Python {platform.python_version()}, Polars {pl.__version__}")
    # Warm means that the kernels are loaded, as they are in a process that does large jobs.
    rank_features(pl.DataFrame({"x": ["a"], "y": [0]}), "y", backend="numba")
    for name in arguments.names or [name for name in BENCHMARKS if name != "billion"]:
        BENCHMARKS[name](
            Settings(arguments.seed, arguments.scale, arguments.folder, arguments.tables)
        )
