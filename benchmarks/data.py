"""Generated tables. Each has a target `y`; some columns bear on it and the others are noise."""

from itertools import cycle, islice

import numpy as np
import polars as pl

LABELS = [  # dtype, levels, skew, null share, length of a label
    (pl.String, 3, 0, 0, 5),
    (pl.Enum, 12, 1, 0, 8),
    (pl.Boolean, 2, 1, 0, 0),
    (pl.String, 1000, 1, 0.1, 10),
    (pl.Enum, 1000, 0, 0.05, 8),
    (pl.String, 50, 1.5, 0, 24),
    (pl.Boolean, 2, 0, 0.2, 0),
    (pl.String, 200, 0, 0, 7),
    (pl.Enum, 4, 2, 0.3, 8),
]
NUMBERS = [
    lambda rng, z: z,
    lambda rng, z: np.exp(2 * z),
    lambda rng, z: (z * 1e6).astype(np.int64),
    lambda rng, z: np.where(rng.random(len(z)) < 0.1, np.nan, z),
    lambda rng, z: np.exp(1 + z / 2).astype(np.int32),
    lambda rng, z: 1.7e9 + 1e4 * z,
    lambda rng, z: np.maximum(z, 0).round(2),
    lambda rng, z: z.astype(np.float32),
]
FLOATS = [NUMBERS[i] for i in (0, 1, 3, 5)]


def table(rng, rows, *, labels=(), numbers=(), classes=2):
    hidden = rng.standard_normal(rows)
    edges = np.quantile(hidden[:100_000], np.linspace(0, 1, classes + 1)[1:-1] ** 0.7)
    columns = {"y": np.searchsorted(edges, hidden).astype(np.uint8)}
    for index, (dtype, levels, skew, null_share, length) in enumerate(labels):
        odds = 1 / np.arange(1, levels + 1) ** skew
        codes = np.searchsorted(np.cumsum(odds / odds.sum()), rng.random(rows)).clip(max=levels - 1)
        if index % 2 == 0:
            codes[(hidden > 1) & (rng.random(rows) < 0.2)] = levels - 1
        names = [f"{level:_>{length}}" for level in range(levels)]
        if dtype == pl.Boolean:
            values = pl.Series([False, True])
        else:
            values = pl.Series(names, dtype=pl.Enum(names) if dtype == pl.Enum else dtype)
        present = pl.Series(codes).scatter(np.flatnonzero(rng.random(rows) < null_share), None)
        column = values.gather(present)
        # As after parsing, each long string has its own bytes; a gather would share them.
        columns[f"label{index}"] = column.str.to_lowercase() if dtype == pl.String else column
    for index, shape in enumerate(numbers):
        strength = 0.6 / (1 + index) if index % 3 < 2 else 0
        values = shape(rng, strength * hidden + rng.standard_normal(rows))
        columns[f"number{index}"] = pl.Series(values, nan_to_null=True)
    return pl.DataFrame(columns)


def repeated(kinds, count):
    return list(islice(cycle(kinds), count))


def features(frame):
    return [name for name in frame.collect_schema() if name.startswith(("label", "number"))]
