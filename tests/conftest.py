import os

# Before Numba loads: a kernel that reads out of bounds must fail a test, not pass by luck.
os.environ.setdefault("NUMBA_BOUNDSCHECK", "1")

import polars as pl
import pytest
from hypothesis import HealthCheck, settings

import polars_gini as pg

settings.register_profile(
    "quick",
    max_examples=int(os.environ.get("EXAMPLES", "60")),
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(params=["polars", "numba"])
def backend(request):
    return request.param


@pytest.fixture
def running():
    return pl.DataFrame(
        {
            "weather": ["Sunny", "Rainy", "Sunny", "Rainy", "Rainy", "Sunny", "Rainy"],
            "just_ate": ["yes", "yes", "no", "no", "no", "yes", "no"],
            "late_at_work": ["no", "yes", "yes", "no", "no", "no", "yes"],
            "running": ["yes", "no", "yes", "no", "yes", "yes", "no"],
        }
    )


@pytest.fixture
def small_batches(monkeypatch):
    """Make a table of a few thousand rows take every path that billions would."""
    from polars_gini._counting import counter, threads
    from polars_gini._counting.search import grid, refine
    from polars_gini._execution import local, sources, spill

    monkeypatch.setattr(sources, "MAX_BATCH_ROWS", 700)
    monkeypatch.setattr(local, "READ_AHEAD_VALUES", 500)
    monkeypatch.setattr(threads, "MIN_RANGE_ROWS", 100)
    monkeypatch.setattr(threads, "MIN_ROWS_PER_PLACE", 0)
    monkeypatch.setattr(spill, "MAX_CELLS", 300)
    monkeypatch.setattr(spill, "SHARD_COUNT", 3)
    monkeypatch.setattr(counter, "MIN_SEARCHED_ROWS", 0)
    monkeypatch.setattr(counter, "MIN_OUTCOME_ROWS", 0)
    monkeypatch.setattr(grid, "MAX_BINS", 16)
    monkeypatch.setattr(refine, "MAX_PICKED_ROWS", 200)
    monkeypatch.setattr(refine, "MAX_SORTED_ROWS", 10)


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, name="table.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return pg.read_table(tmp_path / name, **options)

    return write_and_read
