"""`read_table`, and paths as the `frame` of the table functions."""

import datetime as dt
import gzip
import json

import pandas as pd
import polars as pl
import pyreadstat
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import polars_gini as pg

CLEAN = pl.DataFrame({"x": [1, 2, 30, 40], "y": ["a", "a", "b", "b"]})
BODY = "1,a\n2,a\n30,b\n40,b\n"
RECORDS = CLEAN.to_dicts()


SPELLINGS = {
    "aligned.txt": "  x   y\n  1   a\n  2   a\n 30   b\n 40   b\n",
    "spaces.data": "x y\n" + BODY.replace(",", " "),
    "r.txt": '"x" "y"\n"1" 1 "a"\n"2" 2 "a"\n"3" 30 "b"\n"4" 40 "b"\n',
    "r.tsv": '"x"\t"y"\n"1"\t1\t"a"\n"2"\t2\t"a"\n"3"\t30\t"b"\n"4"\t40\t"b"\n',
    "trailing comma.csv": "x,y,\n" + BODY,
    "footer.csv": "x,y\n" + BODY + "\nSource: a survey, 2020\n* rounded\n",
    "padded footer.csv": "x,y\n" + BODY + ",\nAll figures are rounded,\n",
    "title.csv": 'The 3.5" disks\n\n"Two\nlines"\nx,y\n' + BODY,
    "totals.csv": "y,x\nSum,73\na,1\na,2\nb,30\nb,40\nGrand Total,73\n",
    "line ends.csv": "x,y\r\n1,a\n2,a\r30,b\r\n40,b",
    "full width.csv": "\uff58,y\n\uff11,\uff41\n2,a\n\uff13\uff10,b\n40,b\n",
    "[a]*.csv.gz": gzip.compress(("x,y\n" + BODY).encode()),
    "array.json": "\ufeff" + json.dumps(RECORDS, indent=1),
    "lines.json": "\n\n".join(map(json.dumps, RECORDS)),
    "weka.arff": "% A note\n@relation r\n@attribute x numeric\n@attribute y {a,b}\n@data\n" + BODY,
}


def test_a_summary_below_the_table_is_skipped(read):
    rows = "".join(f"n{i},{i},{'ab'[i % 2]}\n" for i in range(12))
    summary = ",,\nBy class,,\nclass,rows,\na,6,\nb,6,\n"
    assert_frame_equal(read("name,x,y\n" + rows + summary), read("name,x,y\n" + rows))


@pytest.mark.parametrize("name", SPELLINGS)
@pytest.mark.parametrize("target", ["y", None])
def test_every_spelling_gives_the_clean_table(name, target, read):
    table = read(SPELLINGS[name], name.replace("*", "_"), target=target)
    assert_frame_equal(table.select("x", pl.col("y").cast(pl.String)), CLEAN)


STOPS = {
    "units": ("x,y\nkg,\n" + BODY, "line 2.*header_rows=2", {"header_rows": 2}),
    "types": (
        "x\ty\nc\td\n\tclass\n" + BODY.replace(",", "\t") * 9,
        "header_rows=3",
        {"header_rows": 3},
    ),
    "last cell": (
        "x,y\n" + BODY.replace("\n", ",p\n"),
        "line 2.*extra_cell='last'",
        {"extra_cell": "last"},
    ),
    "NA as a class": ("x,y\n" + BODY + "5,NA\n", "missing='NA'", {"missing": "NA"}),
    "cut off": ("x,y\n" + BODY + "5", "line 6.*ragged='skip'", {"ragged": "skip"}),
}


@pytest.mark.parametrize(("content", "words", "options"), STOPS.values(), ids=STOPS)
def test_a_stop_names_the_option_that_gives_the_clean_table(content, words, options, read):
    with pytest.raises(ValueError, match=words):
        read(content, target="y")
    table = read(content, target="y", **options)["x", "y"]
    assert_frame_equal(table.drop_nulls().unique(maintain_order=True), CLEAN)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", ".", ".", "-", "#DIV/0!"], [1, None, None, None, None]),
        (["1", "\\N", "..", ":", "2"], [1, None, None, None, 2]),
        (["TRUE", "false", "True", "NA"], [True, False, True, None]),
        (["2024-01-02", "NaT", "<NA>"], [dt.date(2024, 1, 2), None, None]),
        (["-inf", "1.5", "2"], [float("-inf"), 1.5, 2]),
        (["01", "1", "10"], ["01", "1", "10"]),
        (["0", "0.5", "-0.25"], [0, 0.5, -0.25]),
        (['"1990, May"', '"1991, June"'], [dt.date(1990, 5, 1), dt.date(1991, 6, 1)]),
        ([r'"say \"hi\", ok"', r'"C:"'], ['say "hi", ok', "C:"]),
        (['"C:\\"', '"D:\\"'], ["C:\\", "D:\\"]),
        (["($1.50)", "$2"], [-1.5, 2]),
        (["+", "-", "-"], ["+", "-", "-"]),
    ],
)
def test_cells(cells, values, read):
    assert (
        read("x,y\n" + "".join(f"{cell},a\n" for cell in cells), target="y")["x"].to_list()
        == values
    )


def test_a_code_past_the_first_batch_makes_labels(read, monkeypatch):
    monkeypatch.setattr("polars_gini._reading.text_files.BATCH_VALUES", 1)
    assert read("x,y\n" + BODY * 2000 + "01,a\n")["x"][[0, -1]].to_list() == ["1", "01"]


def test_guesses_are_logged(read, caplog):
    table = read("Title\nx,x,y\n1,NA,a\n2,3,NA\n3,4,b\n", target="y")
    assert table.rows(named=True)[1] == {"x": 2, "x_2": 3, "y": None}
    assert [record.name for record in caplog.records] == ["polars_gini"] * 3
    assert all(words in caplog.text for words in ("above the header", "'x_2'", "'NA' is missing"))


def test_labels_that_differ_in_a_full_stop_get_a_note(read, caplog):
    assert read("x,y\n.,low\n..,high\n1,high.\n", target="y")["y"].n_unique() == 3
    (record,) = caplog.records
    assert "'high' and 'high.' differ only in a full stop" in record.message


def test_no_header_among_labels(read):
    assert read("p,u,a\np,v,a\nq,w,b\n", target="column_2").height == 3
    assert read(",x,y\n0,p,a\n1,q,b\n", target="column_0").height == 2


@given(
    st.lists(st.text('ab ,;"\n\t|é', min_size=1).map("v{}v".format), min_size=2, max_size=6),
    st.sampled_from(",;\t"),
)
def test_what_polars_writes_comes_back(tmp_path_factory, labels, separator):
    table = pl.DataFrame({"n": range(len(labels)), "x": labels, "y": "a"})
    table.write_csv(path := tmp_path_factory.mktemp("csv") / "table.csv", separator=separator)
    assert_frame_equal(pg.read_table(path, target="y"), table)


def workbook(path, **sheets):
    with xlsxwriter.Workbook(path) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                for place, cell in enumerate(row):
                    sheet.write(
                        number, place, *(("=1/0", None, cell) if cell == "#DIV/0!" else (cell,))
                    )
    return path


def test_the_sheet_is_the_one_whose_header_has_the_target(tmp_path):
    data, dictionary = (
        [CLEAN.columns, *CLEAN.rows()],
        [["name", "meaning"], ["x", "size"], ["y", "kind"]],
    )
    path = workbook(
        tmp_path / "one.xlsx", about=dictionary, data=[["Title"], *data, [], ["Source: us"]]
    )
    assert_frame_equal(pg.read_table(path, target="y"), CLEAN)
    path = workbook(tmp_path / "two.xlsx", train=data, test=data)
    with pytest.raises(ValueError, match=r"several sheets.*\['train', 'test'\].*sheet"):
        pg.read_table(path, target="y")
    assert_frame_equal(pg.read_table(path, sheet="test"), CLEAN)


def test_cells_of_a_workbook_keep_their_digits(tmp_path):
    rows = [["x", "z", "y"], [1e-12, 2e-12, "a"], [1.234, "NA", "b"], ["#DIV/0!", 1.234, "b"]]
    table = pg.read_table(workbook(tmp_path / "book.xlsx", data=rows))
    assert table["x", "z"].rows() == [(1e-12, 2e-12), (1.234, None), (None, 1.234)]


@pytest.mark.parametrize(
    ("suffix", "write"), [("dta", pyreadstat.write_dta), ("sav", pyreadstat.write_sav)]
)
def test_value_labels_become_labels(suffix, write, tmp_path):
    table = pd.DataFrame({"x": [1, 2, 30, 40], "y": [1, 1, 2, 2]})
    labels = {"y": {1: "a", 2: "b"}, "x": {40: "40 or more"}}
    write(table, path := str(tmp_path / f"table.{suffix}"), variable_value_labels=labels)
    assert pg.read_table(path).rows() == CLEAN.rows()


def test_sas(tmp_path):
    pyreadstat.write_xport(CLEAN.to_pandas(), path := str(tmp_path / "table.xpt"))
    assert pg.read_table(path).rows() == CLEAN.rows()


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.jsonl", '{"x": 1}\n{"x": NaN}\n{"x": }\n', "line 3, is not valid JSON"),
        ("a.json", '[{"x": 1},\n{"x" 2}]', "line 2, is not valid JSON"),
        ("a.json", "[1, 2]", "holds no objects"),
        ("a.json", '{"x": [1, 2], "y": [0, 1]}', "is one object"),
        ("a.json", json.dumps({"data": RECORDS}, indent=1), "an object of several lines"),
        ("a.rds", b"\x1f\x8b\x08", "is a .rds file"),
        ("a.csv", b"PK\x03\x04\xff", "is a workbook or a ZIP archive"),
    ],
)
def test_faults_are_named(name, content, words, read):
    with pytest.raises(ValueError, match=words):
        read(content, name)


def test_table_functions_take_paths_and_read_only_the_named_columns(tmp_path):
    for day in "ab":
        (tmp_path / f"{day}.csv").write_text(
            "when,x,y\n" + "01/02/2024,".join(["", *BODY.splitlines(True)])
        )
    both = pl.concat([CLEAN] * 2)
    for paths in tmp_path, str(tmp_path / "*.csv"), sorted(tmp_path.iterdir()):
        for function in pg.rank_features, pg.select_features, pg.tally:
            assert_frame_equal(function(paths, "y", features="x"), function(both, "y"))
    with pytest.raises(ValueError, match=r"date_order='day'.*options of `read_table`"):
        pg.rank_features(tmp_path, "y")
    CLEAN.write_parquet(tmp_path / "table.parquet")
    assert_frame_equal(
        pg.branch_table(tmp_path / "table.parquet", "x", "y"), pg.branch_table(CLEAN, "x", "y")
    )


@pytest.mark.parametrize(
    "lines",
    [
        ["       city  x y", "1  New York  1 a", "2      Oslo    a", "10     Rome 30 b"],
        ["city      x   y", "New York  1   a", "Oslo          a", "Rome      30  b"],
    ],
)
def test_aligned_text_is_cut_by_position(lines, read):
    table = read("\n".join(lines), "table.txt")
    assert table["city", "x"].rows() == [("New York", 1), ("Oslo", None), ("Rome", 30)]


def test_the_rows_do_not_depend_on_the_columns_that_are_read(read):
    assert read("a,b,c\n1,x,5\n,,6\n , ,\n-9,-9,-9\n", columns=["a", "b"], missing="-9").height == 3


def test_one_column(read):
    assert read("fee\n1,5\n2,25\n", decimal="comma").rows() == [(1.5,), (2.25,)]
    assert read("a\nb\na\n").height == 3


def test_arff_with_quoted_and_foreign_labels(read):
    content = "@relation r\n@attribute x {Zürich,'New York'}\n@attribute n real\n"
    content += "@data\nZürich,1\n'New York',2\n?,3\n"
    assert read(content, "table.arff")["x"].to_list() == ["Zürich", "New York", None]


def test_missing_and_categorical_on_typed_cells(tmp_path):
    columns = {
        "x": pl.Series([-99.9, 1], dtype=pl.Float32),
        "n": [2**53, 2**53 + 1],
        "s": ["NA", "b"],
        "code": [1.0, 2.5],
    }
    pl.DataFrame(columns).write_parquet(path := tmp_path / "table.parquet")
    table = pg.read_table(path, missing=["-99.9", 2**53, "na"], categorical="code")
    assert table.rows() == [(None, None, None, "1"), (1, 2**53 + 1, "b", "2.5")]


def test_percentages_beside_shares_stop_the_reader(read, tmp_path):
    assert read("x,y\n5%,a\n7,b\n0,a\n0.5%,b\n")["x"].to_list() == [5, 7, 0, 0.5]
    (tmp_path / "first.csv").write_text("x,y\n0.05,a\n0.07,b\n")
    with pytest.raises(ValueError, match=r"'x' holds both '5%' and '0\.05'"):
        pg.read_table([tmp_path / "first.csv", tmp_path / "table.csv"])
