"""When `backend="auto"` takes the kernels."""

import polars as pl
import pytest

from polars_gini._counting import backends
from polars_gini._counting.kernels import jit
from polars_gini._execution.callbacks import job_for
from polars_gini._request.columns import Selected
from polars_gini._request.options import Options
from polars_gini._scoring.criteria import GINI

JOB = job_for(
    Selected("x", pl.String()), Selected("y", pl.String()), None, "multiway", Options(GINI)
)


@pytest.mark.parametrize("has_cache", [True, False])
def test_a_second_long_stream_loads_the_kernels_but_does_not_compile_them(has_cache, monkeypatch):
    monkeypatch.setattr(jit, "has_cache", lambda: has_cache)
    history = backends.History()

    def stream():
        chosen = {backends.choose_backend(JOB, 100_000, history, is_part=True) for _ in range(150)}
        backends.note_stream(15_000_000, history)
        return chosen

    assert stream() == {"polars"}
    assert stream() == {"numba" if has_cache else "polars"}
