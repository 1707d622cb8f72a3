"""Timing, agreement and printing."""

import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

BENCHMARKS = {}


class Settings(NamedTuple):
    seed: int
    scale: float
    parent: str | None

    def rows(self, usual):
        return int(usual * self.scale)

    @property
    def rng(self):
        return np.random.default_rng(self.seed)

    @contextmanager
    def folder(self, keep_as=None):
        """A temporary folder or, under --folder, one whose files later runs may use again."""
        if keep_as and self.parent:
            kept = Path(self.parent, f"{keep_as}-{self.seed}")
            kept.mkdir(parents=True, exist_ok=True)
            yield kept
            return
        with tempfile.TemporaryDirectory(dir=self.parent) as name:
            yield Path(name)


class Rough(NamedTuple):
    """An inexact peer's answer: the column that it split on, and that gain if it is comparable."""

    feature: str
    gain: float | None


def benchmark(function):
    BENCHMARKS[function.__name__] = function
    return function


def timed(work, patience=3.0):
    """The answer, the first call's seconds, and the best of up to seven further calls."""
    times = []
    while len(times) < 2 or (len(times) < 8 and sum(times[1:]) < patience):
        start = time.perf_counter()
        answer = work()
        times.append(time.perf_counter() - start)
    return answer, times[0], min(times[1:])


def check(name, ours, theirs):
    """Answers map a feature, or a group and a feature, to its gain."""
    if isinstance(theirs, Rough):
        top = max(ours.values())
        assert ours[theirs.feature] > 0.9 * top, f"{name} split on {theirs.feature}"
        assert theirs.gain is None or abs(theirs.gain - top) < 0.05 * top, f"{name} disagrees"
        return
    assert ours.keys() == theirs.keys(), f"{name} scored other features"
    worst = max(abs(ours[key] - theirs[key]) for key in ours)
    # scikit-learn merges values that are equal in float32, so it may miss the best cut by a hair.
    assert worst < (1e-7 if "scikit-learn" in name else 1e-9), f"{name} differs by {worst}"


def compare(title, goal, ours, peers, floor=None, read=lambda answer: answer):
    """Print one row. `read` puts an answer in a form to check, outside the timing."""
    answer, first, warm = timed(ours)
    seconds = {}
    for name, peer in peers.items():
        theirs, _, seconds[name] = timed(peer)
        check(name, read(answer), theirs if isinstance(theirs, Rough) else read(theirs))
    ratio = min(seconds.values()) / warm
    verdict = "" if goal is None else f", goal {goal}x {'met' if ratio >= goal else 'MISSED'}"
    distance = f", {warm / timed(floor)[2]:.1f}x the floor" if floor else ""
    print(f"{title}: {ratio:.2f}x{verdict}")
    print(f"    ours {warm * 1e3:,.1f} ms (first call {first * 1e3:,.0f} ms{distance})", end="")
    print("".join(f"; {name} {took * 1e3:,.1f} ms" for name, took in seconds.items()), flush=True)


def gains(table):
    """An answer from a table with `feature`, `gain` and perhaps a group `g`."""
    keys = table.select("g", "feature").rows() if "g" in table.columns else table["feature"]
    return dict(zip(keys, table["gain"], strict=True))
