"""Large and hostile inputs: the kernels must make fewer cells and change no answer."""

import ctypes
import functools
import gc
import tracemalloc

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from samples import assert_same, mixed_table

import polars_gini as pg
from polars_gini._counting.kernels import hashing
from polars_gini._counting.kernels.buffers import VALUES, buffers_of
from polars_gini._counting.search import refine

ROWS = 60_000
SHAPES = {
    "normal": lambda rng, z: z,
    "long tail": lambda rng, z: np.exp(12 * z),
    "narrow spike": lambda rng, z: np.where(rng.random(ROWS) < 0.02, z * 1e9, 7 + z * 1e-12),
    "heavy ties": lambda rng, z: np.where(abs(z) < 1.5, 0, z),
    "few values": lambda rng, z: 1e15 + z.round(),
    "just over few values": lambda rng, z: (z.clip(-2, 2) * 8.4).round(),
    "sorted": lambda rng, z: np.arange(ROWS),
    "every magnitude": lambda rng, z: np.sign(z) * 10 ** (abs(z) * 100 - 200).clip(max=300),
    "huge integers": lambda rng, z: (z * 1e3).astype(np.int64) + 2**62,
    "all of UInt64": lambda rng, z: rng.integers(0, 2**64, ROWS, np.uint64),
    "infinities": lambda rng, z: np.where(abs(z) > 1, z * np.inf, z),
    "mostly missing": lambda rng, z: np.where(z + rng.normal(size=ROWS) < 1, np.nan, z),
}
TARGETS = {
    "signal": lambda rng, z: z + rng.normal(size=ROWS) > 0.5,
    "noise": lambda rng, z: rng.random(ROWS) < 0.03,
    "a thin band": lambda rng, z: (abs(z - 0.3) < 2e-4) | (rng.random(ROWS) < 0.01),
    "alternating": lambda rng, z: np.arange(ROWS) % 2,
    "tied cuts": lambda rng, z: np.arange(ROWS) * 3 // ROWS == 1,
    "constant": lambda rng, z: np.zeros(ROWS, int),
    "seven classes": lambda rng, z: (z + rng.normal(size=ROWS)).round().clip(-3, 3),
}


def hostile_table(target):
    rng = np.random.default_rng(0)
    z = rng.normal(size=ROWS)
    columns = {name: shape(rng, z) for name, shape in SHAPES.items()}
    columns |= {
        "y": TARGETS[target](rng, z),
        "w": rng.integers(0, 9, ROWS) / 4,
        "g": rng.integers(0, 3, ROWS),
    }
    return pl.DataFrame(columns)


@pytest.fixture
def cells_scored(monkeypatch):
    """How many cells reach scoring, call by call."""
    counts, split_cells = [], refine.split_cells
    monkeypatch.setattr(
        refine,
        "split_cells",
        lambda cells, *rest: counts.append(len(cells.unit)) or split_cells(cells, *rest),
    )
    monkeypatch.setattr(refine, "MAX_SORTED_ROWS", 50)
    return counts


def check_narrowing(table, cells_scored, **options):
    options |= {"features": list(SHAPES)}
    narrowed = pg.rank_features(table, "y", backend="numba", **options)
    assert 0 < sum(cells_scored) < ROWS / 10
    assert_same(narrowed, pg.rank_features(table, "y", backend="polars", **options))


@pytest.mark.parametrize("target", TARGETS)
def test_narrowing_finds_the_cut_that_sorting_does(target, cells_scored):
    check_narrowing(hostile_table(target), cells_scored)


@pytest.mark.parametrize(
    "options",
    [
        {"weights": "w"},
        {"by": "g", "nulls": "drop"},
        {"criterion": "entropy", "weights": "w"},
        {"criterion": "variance"},
        {"criterion": "variance", "weights": "w", "by": "g"},
        {"min_leaf": 25_000},
        {"min_leaf": 40, "criterion": "entropy"},
        {"split": "bins", "bins": 7, "weights": "w"},
    ],
)
@pytest.mark.parametrize("target", ["seven classes", "noise"])
def test_narrowing_under_every_option(target, options, cells_scored):
    check_narrowing(hostile_table(target), cells_scored, **options)


def test_too_many_classes_or_groups_to_narrow():
    table = mixed_table(20_000).with_columns(row=pl.int_range(20_000))
    for options in (
        {"target": pl.col("row") % 1500},
        {"target": pl.col("row") % 900, "by": (pl.col("row") // 5).alias("g")},
    ):
        options |= {"features": ["spend", "plan"]}
        assert_same(*(pg.rank_features(table, backend=b, **options) for b in ("numba", "polars")))


@pytest.mark.parametrize("classes", [3, 300])
def test_threads_number_labels_in_different_orders(classes):
    rows = 450_000
    code = np.arange(rows) * 7 % classes
    code[rows // 2 :] = code[rows // 2 :][::-1] + 1
    table = pl.DataFrame({"y": code, "x": code // 2 + np.arange(rows) % 3}).cast(pl.String)
    table = table.with_columns(
        long="a label long enough for the heap " + pl.col("x"), number=pl.col("x").cast(int)
    )
    for feature in "x", "long", "number":
        assert_same(
            *(
                pg.rank_features(table, "y", features=feature, backend=b)
                for b in ("numba", "polars")
            )
        )


def test_null_slots_may_hold_anything():
    validity = pa.py_buffer(bytes([0b0101]))
    views = (
        b"\x01\0\0\0a".ljust(16, b"\0")
        + b"\xff" * 16
        + b"\x01\0\0\0b".ljust(16, b"\0")
        + b"\x7f" * 16
    )
    text = pa.Array.from_buffers(pa.string_view(), 4, [validity, pa.py_buffer(views)])
    numbers = pa.Array.from_buffers(
        pa.uint8(), 4, [validity, pa.py_buffer(bytes([0, 255, 1, 200]))]
    )
    table = pl.DataFrame(
        {"text": pl.Series(text), "numbers": pl.Series(numbers), "y": [0, 1, 0, 1]}
    )
    ranking = pg.rank_features(table, "y", split="multiway", backend="numba")
    assert ranking.select("gain", "branches").rows() == [(0.5, 3)] * 2


@np.errstate(over="ignore")
@pytest.mark.parametrize("head", [b"twenty bytes of head", b"twenty-eight bytes of a head"])
def test_long_strings_with_equal_hashes_stay_apart(head):
    """They differ in two words, of which the second cancels what the first did to the hash."""
    mix, strings, last = hashing._hash.py_func, [], np.uint64(7)
    undo = np.uint64(pow(int(hashing.SCRAMBLE), -1, 2**64))
    for first in np.uint64(1), np.uint64(2):
        hashed = functools.reduce(mix, [*np.frombuffer(head[20:], np.uint64), first], last)
        strings.append(head + np.array([first, mix(hashed, np.uint64(0)) * undo, last]).tobytes())
    table = pl.DataFrame({"x": strings * 3, "y": [0, 1] * 3})
    assert pg.rank_features(table, "y", backend="numba")["gain"][0] == 0.5


def test_buffers_keep_their_column_alive():
    gc.collect()
    (column,) = buffers_of([pl.Series(np.arange(1_000_000)) + 1])
    chunks = column.chunks[:]
    del column
    gc.collect()
    litter = [pl.Series(np.zeros(1_000_000, np.int64)) + 7 for _ in range(4)]
    first_values = (ctypes.c_int64 * 3).from_address(int(chunks[0, VALUES]))
    assert (list(first_values), len(litter)) == ([1, 2, 3], 4)


def test_an_unknown_arrow_type_is_never_read_through_addresses():
    with pytest.raises(TypeError, match="cannot read the Arrow type"):
        buffers_of([pl.Series([[1]])])


def test_a_decimal_column_on_many_threads_and_batches(small_batches):
    table = mixed_table(20_000).select(pl.col("spend").cast(pl.Decimal(20, 4)), "y")
    expected = pg.rank_features(table, "y", backend="polars")
    for _ in range(5):
        assert_same(pg.rank_features(table.lazy(), "y", backend="numba"), expected)


def test_an_id_that_starts_with_nulls_needs_little_memory():
    number = pl.int_range(400_000)
    table = pl.select(id=pl.when(number % 200_000 > 5000).then(number.cast(str)), y=number % 2)
    pg.rank_features(table[:10], "y", backend="numba")
    tracemalloc.start()
    pg.rank_features(table, "y", backend="numba")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 400 * table.height


def test_the_best_cut_on_a_very_rare_class(backend):
    """The two best cuts differ by less than 1e-14, which is still 0.1% of their gain."""
    rows = 3_000_000
    y = np.zeros(rows, bool)
    y[np.linspace(0, rows - 1, 32).astype(int)[1:-1]] = True
    found = (
        pl.DataFrame({"x": np.arange(rows), "y": y})
        .select(pg.best_split("x", "y", backend=backend))
        .item()
    )
    left = np.arange(1, rows)
    gains = 2 * (y.cumsum()[:-1] - left * y.mean()) ** 2 / (left * (rows - left))
    assert found["gain"] == pytest.approx(gains.max(), rel=1e-8)


@pytest.mark.parametrize("options", [{}, {"weights": "w", "by": "g", "nulls": "drop"}])
def test_many_short_columns_are_counted_together(options):
    rng = np.random.default_rng(0)

    def labels(count, stem):
        return pl.Series([None, *(f"{stem}{i}" for i in range(count))]).gather(
            rng.integers(0, count + 1, 900)
        )

    columns = {f"shared{i}": labels(5, "v") for i in range(45)}
    columns |= {f"own{i}": labels(800, f"c{i}_").cast(pl.Binary) for i in range(10)}
    columns |= {f"number{i}": rng.integers(-3, 9, 900) for i in range(9)}
    columns |= {f"byte{i}": rng.integers(0, 256, 900, np.uint8) for i in range(3)}
    roles = {"y": labels(3, "y"), "w": rng.integers(0, 9, 900) / 4, "g": rng.integers(0, 4, 900)}
    table = pl.DataFrame(columns | roles)
    options |= {"features": list(columns), "split": "multiway"}
    wider = table.cast({pl.UInt8: pl.UInt16})
    assert_same(
        pg.rank_features(table, "y", backend="numba", **options),
        pg.rank_features(wider, "y", backend="polars", **options),
    )
