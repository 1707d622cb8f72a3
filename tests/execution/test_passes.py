"""Tables that are read in batches, pass after pass."""

import os
import subprocess
import sys
import tempfile

import numpy as np
import polars as pl
import pyarrow.dataset
import pytest
from polars.io.plugins import register_io_source
from samples import DAMAGE, OPTIONS, ORDERED, UNORDERED, assert_same, mixed_table

import polars_gini as pg
from polars_gini import _cells
from polars_gini._counting import plans
from polars_gini._counting.search import grid, refine
from polars_gini._execution import sources, spill

TABLE = mixed_table(4000, classes=3)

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
    held, merge = [], _cells.merge

    def watched(cells):
        cells = list(cells)
        held.append(_cells.count(cells))
        return merge(cells)

    monkeypatch.setattr(_cells, "merge", watched)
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
def test_a_source_that_changes_between_passes_is_ranked_from_one_reading(change):
    table = TABLE.with_columns(pl.col("w") + 1)
    options = {"features": "spend", "weights": "w", "backend": "numba"}
    ranking = pg.rank_features(source([table, change(table)], []), "y", **options)
    if change(table).is_empty():
        with pytest.raises(ValueError, match="no usable rows"):
            ranking.collect()
    else:
        assert_same(ranking, pg.rank_features(change(table), "y", **options))


def test_floats_that_differ_only_by_rounding_are_ranked():
    """Sums, and all that is made from them, come out with other last bits on each run."""
    versions = [TABLE.with_columns(pl.col("spend") * (1 + n * 1e-15)) for n in range(3)]
    reads = []
    ranking = pg.rank_features(source(versions, reads), "y", features="spend").collect()
    assert len(reads) == 3
    assert_same(ranking, pg.rank_features(versions[2], "y", features="spend"))


def test_pairs_notice_a_changed_source(backend):
    versions = [TABLE, TABLE.with_columns(pl.col("spend").reverse())]
    options = {"features": ["spend", "plan"], "backend": backend}
    assert_same(
        pg.rank_pairs(source(versions, []), "y", **options),
        pg.rank_pairs(versions[1], "y", **options),
    )


def test_a_wide_source_is_read_a_share_of_its_columns_at_a_time(monkeypatch, backend):
    monkeypatch.setattr(sources, "MAX_STREAMED_COLUMNS", 3)
    reads, options = [], {"by": "region", "backend": backend}
    assert_same(
        pg.rank_features(source([TABLE], reads), "y", **options),
        pg.rank_features(TABLE, "y", **options),
    )
    assert max(map(len, reads)) == 5
    # Shares that saw different rows must not stand in one ranking.
    labels = TABLE.select("plan", "tier", "city", "trial", "y")
    ranking = pg.rank_features(source([labels, labels[1:]], []), "y")
    assert_same(ranking, pg.rank_features(labels[1:], "y"))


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
    """Merging counts with themselves doubles them, so 24 merges stand for 2**24 copies."""
    table = pl.DataFrame({"label": ["a"] * 600 + ["b"] * 400, "y": [0] * 700 + [1] * 300})
    table = table.with_columns(number=np.arange(1000) // 250).sample(
        fraction=1, shuffle=True, seed=0
    )
    expected = pg.rank_features(table, "y", backend="polars")

    def gather_copies(pass_, batches, cleanup):
        total = pass_.merge(list(batches))
        for _ in range(24):
            total = pass_.merge([total, total])
        return total, None

    monkeypatch.setattr(spill, "gather", gather_copies)
    for backend in "polars", "numba":
        ranking = pg.rank_features(source([table], []), "y", backend=backend).collect()
        assert ranking["rows"].to_list() == [1000 * 2**24] * 2
        assert_same(*(r.select("feature", "gain", "rule") for r in (ranking, expected)))


def test_more_open_ranges_than_one_pass_holds(monkeypatch):
    monkeypatch.setattr(refine, "MAX_COUNTED_PARTS", 300)
    monkeypatch.setattr(plans, "count", None)  # The fallback, whose cells grow with the rows.
    rng, reads = np.random.default_rng(0), []
    table = pl.DataFrame(rng.normal(size=(3000, 12))).with_columns(y=rng.random(3000) < 0.5)
    ranking = pg.rank_features(source([table], reads), "y").collect()
    assert len(reads[1]) < table.width
    monkeypatch.undo()
    assert_same(ranking, pg.rank_features(table, "y", backend="polars"))


@pytest.mark.parametrize("room", [200, 600, 5000])
def test_later_batches_bring_more_groups_than_the_bins_have_room_for(room, monkeypatch):
    monkeypatch.setattr(grid, "MAX_PLACES", room)
    table = TABLE.select("spend", "noise", "y", g=(pl.row_index() - 1500).cast(int).clip(0) % 40)
    table = table.with_columns(g=pl.when(pl.row_index() < 1500).then(0).otherwise("g"))
    ranking = pg.rank_features(source([table], []), "y", by="g", backend="numba")
    assert_same(ranking, pg.rank_features(table, "y", by="g", backend="polars"))


def test_a_later_batch_brings_values_past_64_bits():
    wide = pl.col("visits").cast(pl.Int128) * pl.when(pl.row_index() > 3000).then(2**70).otherwise(
        1
    )
    table = TABLE.select("spend", "y", wide=wide)
    for function in pg.rank_features, pg.rank_pairs:
        assert_same(
            function(source([table], []), "y", backend="numba"),
            function(table, "y", backend="polars"),
        )


@pytest.mark.parametrize("dtype", ORDERED | UNORDERED, ids=str)
def test_threads_and_many_batches_on_every_dtype(dtype):
    rng = np.random.default_rng(0)
    values = pl.Series([*(ORDERED | UNORDERED)[dtype], None], dtype=dtype)
    drawn = {name: values.gather(rng.integers(0, len(values), 3000)) for name in "abg"}
    table = pl.DataFrame(drawn | {"y": rng.integers(0, 3, 3000)})
    splits = {"a": "multiway", "b": "threshold" if dtype in ORDERED else "multiway"}
    for options in {"features": ["a", "b"]}, {"by": "g"}:
        expected = pg.rank_features(table, "y", split=splits, backend="polars", **options)
        for frame in table, source([table], []):
            assert_same(
                pg.rank_features(frame, "y", split=splits, backend="numba", **options), expected
            )
    assert_same(
        pg.rank_pairs(source([table], []), "y", backend="numba"),
        pg.rank_pairs(table, "y", backend="polars"),
    )


def test_too_many_classes_are_refused_as_soon_as_they_show(backend, monkeypatch):
    monkeypatch.undo()
    batches = []

    def endless(*_):
        while True:
            batches.append(start := len(batches) * 60_000)
            yield pl.select(x=pl.lit(0.5), y=pl.int_range(start, start + 60_000))

    monkeypatch.setattr(sources, "MAX_BATCH_ROWS", 60_000)
    monkeypatch.setattr("polars_gini._execution.local.READ_AHEAD_VALUES", 1)
    frame = register_io_source(endless, schema={"x": pl.Float64, "y": pl.Int64})
    with pytest.raises(ValueError, match="more than 100,000 classes"):
        pg.rank_features(frame, "y", backend=backend).collect()
    assert len(batches) < 100


def test_passes_stream_whatever_engine_is_the_default(monkeypatch):
    engines, collect_batches = [], pl.LazyFrame.collect_batches

    def watched(frame, **options):
        engines.append(options.get("engine"))
        return collect_batches(frame, **options)

    monkeypatch.setattr(pl.LazyFrame, "collect_batches", watched)
    with pl.Config(engine_affinity="in-memory"):
        pg.rank_features(TABLE.lazy(), "y").collect()
    assert set(engines) == {"streaming"}


def test_temporary_files_may_be_wrappers_as_on_windows(monkeypatch):
    monkeypatch.setattr(tempfile, "TemporaryFile", tempfile.NamedTemporaryFile)
    table = TABLE.select("id", "spend", "y")
    assert_same(
        pg.rank_features(table.to_arrow().to_reader(300), "y"), pg.rank_features(table, "y")
    )


@pytest.mark.skipif(sys.platform == "win32", reason="limits the size of files")
def test_a_full_temporary_folder_is_named(tmp_path):
    code = """if True:
        import resource, polars as pl, polars_gini as pg
        table = pl.select(x=pl.int_range(100_000), y=pl.int_range(100_000) % 2).to_arrow()
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))
        pg.rank_features(table.to_reader(), "y")
    """
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    process = subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True
    )
    assert (
        f"the temporary folder {str(tmp_path)!r} has no room left"
        in process.stderr.splitlines()[-1]
    )


def test_an_unrelated_error_rereads_no_file(tmp_path, monkeypatch):
    for number, part in enumerate(TABLE.select("plan", "y").iter_slices(200)):
        part.write_parquet(tmp_path / f"part{number}.parquet")
    reads, collect_batches = [], pl.LazyFrame.collect_batches
    monkeypatch.setattr(
        pl.LazyFrame, "collect_batches", lambda *a, **k: reads.append(1) or collect_batches(*a, **k)
    )
    with pytest.raises(pl.exceptions.InvalidOperationError, match="conversion"):
        pg.rank_features(
            pl.scan_parquet(tmp_path), "y", features=pl.col("plan").cast(int)
        ).collect()
    assert len(reads) == 1


def test_a_junk_file_is_not_said_to_conflict(tmp_path):
    TABLE.select("plan", "y").write_parquet(tmp_path / "a.parquet")
    (tmp_path / "b.parquet").write_text("not a table, but long enough to have a footer")
    with pytest.raises(OSError, match=r"b\.parquet") as error:
        pg.rank_features(pl.scan_parquet(tmp_path), "y").collect()
    assert "conflicts" not in str(error.value)


def test_a_csv_file_that_conflicts_is_named(tmp_path):
    for number, last in enumerate(["3", "3", "three"]):
        (tmp_path / f"part{number}.csv").write_text("x,y\n" + "1,a\n2,b\n" * 100 + f"{last},a\n")
    with pytest.raises(OSError, match=r"part2\.csv"):
        pg.rank_features(pl.scan_csv(tmp_path / "*.csv"), "y").collect()
