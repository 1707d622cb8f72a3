import os

# Before Numba loads: a kernel that reads out of bounds must fail a test, not pass by luck.
os.environ.setdefault("NUMBA_BOUNDSCHECK", "1")

import polars as pl
import pytest
from hypothesis import HealthCheck, settings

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
    from polars_gini._counting import pile, sources
    from polars_gini._counting.narrowing import passes, search

    monkeypatch.setattr(sources, "MOST_ROWS", 700)
    monkeypatch.setattr(pile, "MOST_CELLS", 600)
    monkeypatch.setattr(pile, "SHARDS", 3)
    monkeypatch.setattr(passes, "MOST_BINS", 16)
    monkeypatch.setattr(search, "PICK_BUDGET", 200)
