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
    tables: str | None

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


def seconds_of(work):
    start = time.perf_counter()
    answer = work()
    return time.perf_counter() - start, answer


def medians(works, patience=3.0):
    """By name, the answer and the median seconds of up to nine warm calls, taken in turns.

    The first call counts only if it is so slow that warming up cannot matter.
    """
    first = {name: seconds_of(work) for name, work in works.items()}
    times = {name: [took] if took > 4 * patience else [] for name, (took, _) in first.items()}
    for _ in range(9):
        for name, work in works.items():
            if sum(times[name]) < patience:
                times[name].append(seconds_of(work)[0])
    return {name: (first[name][1], float(np.median(times[name]))) for name in works}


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


def compare(title, goal, ours, peers, read=lambda answer: answer):
    """Print one row. `read` puts an answer in a form to check; None is for peers that differ."""
    results = medians({"ours": ours, **peers})
    answer, seconds = results.pop("ours")
    for name, (theirs, _) in results.items() if read else ():
        check(name, read(answer), theirs if isinstance(theirs, Rough) else read(theirs))
    ratio = min(took for _, took in results.values()) / seconds
    verdict = "" if goal is None else f", goal {goal}x {'met' if ratio >= goal else 'MISSED'}"
    others = "".join(f"; {name} {took * 1e3:,.1f}" for name, (_, took) in results.items())
    print(f"{title}: {ratio:.2f}x{verdict} (ms: ours {seconds * 1e3:,.1f}{others})", flush=True)


def report(title, work):
    """Print the time of work that has no peer."""
    ((_, seconds),) = medians({title: work}).values()
    print(f"{title}: {seconds * 1e3:,.1f} ms", flush=True)
    return seconds


def gains(table):
    """An answer from a table with `feature`, `gain` and perhaps a group `g`."""
    keys = table.select("g", "feature").rows() if "g" in table.columns else table["feature"]
    return dict(zip(keys, table["gain"], strict=True))
