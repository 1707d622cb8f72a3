"""Tables that are read in batches, pass after pass."""

import itertools
import os
import tempfile
from dataclasses import replace

import numpy as np
import polars as pl
import pyarrow.dataset
import pytest
from polars.io.plugins import register_io_source
from tables import assert_same, mixed_table

import polars_gini as pg
from polars_gini._counting import counter, pile, plans, sources, tally
from polars_gini._counting.narrowing import search

TABLE = mixed_table(4000, classes=3)
OPTIONS = [
    {},
    {"weights": "w", "by": "region"},
    {"criterion": "variance", "by": "tier", "nulls": "drop"},
    {"criterion": "entropy", "split": {"spend": "bins", "plan": "subset"}, "min_leaf": 30},
]

pytestmark = pytest.mark.usefixtures("small_batches")


def source(versions, reads):
    """A LazyFrame that gives the next of `versions` on each pass, and notes the columns read."""

    def scan(columns, predicate, limit, batch_size):
        table = versions[min(len(reads), len(versions) - 1)]
        reads.append(set(columns or table.columns))
        yield from table.select(columns or table.columns).iter_slices(500)

    return register_io_source(scan, schema=versions[0].schema)


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("order", ["id", "y", "spend", "region"])
def test_batches_give_the_in_memory_result(options, order, backend):
    """Sorted rows bring new classes, groups and ranges of values in later batches."""
    ranking = pg.rank_features(source([TABLE.sort(order)], []), "y", backend=backend, **options)
    assert_same(ranking, pg.rank_features(TABLE, "y", backend="polars", **options))


def test_files_filters_joins_and_hive_partitions(tmp_path):
    table = TABLE.drop("tier", "city").with_columns(pl.col("noise").fill_nan(None))
    table.write_parquet(tmp_path / "hive", partition_by="plan")
    table.write_csv(tmp_path / "table.csv")
    table.write_ipc(tmp_path / "table.arrow")
    prices = pl.LazyFrame({"plan": ["free", "plus", "team"], "price": [0, 5, 20]})

    def prepare(frame):
        return frame.filter(pl.col("visits") > 0).join(prices, on="plan")

    expected = pg.rank_features(prepare(table.lazy()).collect(), "y")
    for scan in (
        pl.scan_parquet(tmp_path / "hive"),
        pl.scan_csv(tmp_path / "table.csv", schema=table.schema),
        pl.scan_ipc(tmp_path / "table.arrow"),
    ):
        assert_same(pg.rank_features(prepare(scan), "y"), expected)
    dataset = pyarrow.dataset.dataset(tmp_path / "table.arrow", format="ipc")
    assert_same(pg.branch_table(dataset, "spend", "y"), pg.branch_table(table, "spend", "y"))


def test_only_the_needed_columns_and_passes():
    reads = []
    pg.rank_features(source([TABLE], reads), "y", features=["id", "plan", "trial"]).collect()
    assert reads == [{"id", "plan", "trial", "y"}]
    reads.clear()
    pg.rank_features(source([TABLE], reads), "y", features=["plan", "spend", "noise"]).collect()
    assert reads[:2] == [{"plan", "spend", "noise", "y"}, {"spend", "noise", "y"}]


def test_an_id_columns_cells_are_never_all_in_memory(monkeypatch):
    held, merge = [], tally.merge
    monkeypatch.setattr(
        pile,
        "merge",
        lambda parts: held.append(sum(f.height for t in parts for f in t.loose)) or merge(parts),
    )
    twice = pl.concat([TABLE, TABLE.with_columns(pl.col("y").reverse())]).select("id", "plan", "y")
    ranking = pg.rank_features(source([twice], []), "y").collect()
    assert 0 < max(held) < 2000
    assert_same(ranking, pg.rank_features(twice, "y"))


@pytest.mark.parametrize("features", [["plan"], ["plan", "spend"]])
def test_a_one_shot_stream_is_spooled_only_if_it_is_read_again(features, monkeypatch, tmp_path):
    spools, temporary = [], tempfile.TemporaryFile
    monkeypatch.setattr(
        tempfile, "TemporaryFile", lambda: spools.append(temporary(dir=tmp_path)) or spools[-1]
    )
    ranking = pg.rank_features(TABLE.to_arrow().to_reader(300), "y", features=features)
    assert_same(ranking, pg.rank_features(TABLE, "y", features=features))
    assert [spool.closed for spool in spools] == [True] * ("spend" in features)
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize(
    "change",
    [
        lambda table: table[:-1],
        lambda table: table.clear(),
        lambda table: pl.concat([table, table]),
        lambda table: table.with_columns(pl.col("spend").reverse()),
        lambda table: table.with_columns(pl.col("spend") * 1.01),
        lambda table: table.with_columns(pl.col("y") + 1),
        lambda table: table.with_columns(pl.col("w") * 2),
    ],
)
def test_a_source_that_changes_between_passes_gets_no_answer(change):
    table = TABLE.with_columns(pl.col("w") + 1)
    ranking = pg.rank_features(
        source([table, change(table)], []), "y", features="spend", weights="w"
    )
    with pytest.raises(RuntimeError, match="different rows on a later pass"):
        ranking.collect()


def test_floats_that_differ_only_by_rounding_are_ranked():
    """Sums, and all that is made from them, come out with other last bits on each run."""
    versions = [TABLE.with_columns(pl.col("spend") * (1 + n * 1e-15)) for n in range(3)]
    reads = []
    ranking = pg.rank_features(source(versions, reads), "y", features="spend").collect()
    assert len(reads) == 3
    assert_same(ranking, pg.rank_features(versions[2], "y", features="spend"))
    pairs = pg.rank_pairs(
        source(versions[:2], []), "y", features=["spend", "plan"], backend="polars"
    )
    assert_same(pairs, pg.rank_pairs(TABLE, "y", features=["spend", "plan"]))


def test_pairs_notice_a_changed_source(backend):
    versions = [TABLE, TABLE.with_columns(pl.col("spend").reverse())]
    pairs = pg.rank_pairs(source(versions, []), "y", features=["spend", "plan"], backend=backend)
    with pytest.raises(RuntimeError, match="different rows on a later pass"):
        pairs.collect()


def truncate(path):
    os.truncate(path, path.stat().st_size // 2)


def corrupt(path):
    with path.open("r+b") as file:
        file.write(b"PAR1" + b"\xff" * 200)


DAMAGE = {
    "missing": os.remove,
    "truncated": truncate,
    "corrupt": corrupt,
    "other dtype": lambda path: (
        pl.read_parquet(path).cast({"spend": pl.String}).write_parquet(path)
    ),
    "absent column": lambda path: pl.read_parquet(path).drop("spend").write_parquet(path),
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
@pytest.mark.parametrize("damaged", [0, 2])
def test_a_bad_file_is_named(damage, damaged, tmp_path):
    paths = [tmp_path / f"part{i}.parquet" for i in range(4)]
    for path, part in zip(paths, TABLE.select("spend", "y").iter_slices(1000), strict=True):
        part.write_parquet(path)
    damage(paths[damaged])
    with pytest.raises(
        (OSError, pl.exceptions.ColumnNotFoundError), match=f"part{damaged}|no column"
    ):
        pg.rank_features(pl.scan_parquet(paths), "y", features="spend").collect()


def test_counts_past_32_bits(monkeypatch):
    """Merging a tally with itself doubles it, so 24 merges stand for 2**24 copies of the table."""
    table = pl.DataFrame({"label": ["a"] * 600 + ["b"] * 400, "y": [0] * 700 + [1] * 300})
    table = table.with_columns(number=np.arange(1000) // 250)
    expected = pg.rank_features(table, "y", backend="polars")

    def pile_copies(tallies, summarise):
        total = tally.merge(list(tallies))
        for _ in range(24):
            total = tally.merge([total, total])
        return replace(total, loose=summarise(total.loose))

    monkeypatch.setattr(sources, "pile_up", pile_copies)
    for backend in "polars", "numba":
        ranking = pg.rank_features(table, "y", backend=backend)
        assert ranking["rows"].to_list() == [1000 * 2**24] * 2
        assert_same(
            ranking.select("feature", "gain", "rule"), expected.select("feature", "gain", "rule")
        )


def test_more_open_ranges_than_one_table_holds(monkeypatch):
    monkeypatch.setattr(search, "TABLE_BUDGET", 1000)
    monkeypatch.setattr(plans, "count", None)  # the fallback, whose cells grow with the rows
    rng, reads = np.random.default_rng(0), []
    table = pl.DataFrame(rng.normal(size=(3000, 12))).with_columns(y=rng.random(3000) < 0.5)
    ranking = pg.rank_features(source([table], reads), "y").collect()
    assert len(reads[1]) < table.width
    monkeypatch.undo()
    assert_same(ranking, pg.rank_features(table, "y", backend="polars"))


def test_a_csv_file_that_conflicts_is_named(tmp_path):
    for number, last in enumerate(["3", "3", "three"]):
        (tmp_path / f"part{number}.csv").write_text("x,y\n" + "1,a\n2,b\n" * 100 + f"{last},a\n")
    with pytest.raises(OSError, match=r"part2\.csv"):
        pg.rank_features(pl.scan_csv(tmp_path / "*.csv"), "y").collect()


def test_auto_may_change_backend_between_batches(monkeypatch):
    choices = itertools.chain([False] * 3, itertools.repeat(True))
    labels = TABLE.select("id", "plan", "tier", "city", "trial", "region", "w", "y")
    expected = pg.rank_features(labels, "y", by="trial", weights="w")
    monkeypatch.setattr(counter, "_uses_kernels", lambda job, rows: next(choices))
    assert_same(pg.rank_features(source([labels], []), "y", by="trial", weights="w"), expected)
