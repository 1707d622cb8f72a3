"""Tables as other programs export them, and clean ones that only look like those."""

import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from polars.testing import assert_frame_equal

import polars_gini as pg

RNG = np.random.default_rng(0)
CLEAN = pl.DataFrame(
    {
        "city": ["Oslo"] * 10 + ["New York"] * 10 + ["Rome"] * 10,
        "age": RNG.integers(18, 80, 30),
        "score": RNG.normal(50, 10, 30).round(2),
        "y": RNG.integers(0, 2, 30),
    }
)
CSV = CLEAN.write_csv()
TOTALS, OSLO = (
    ",".join(f"{rows[name].sum():.2f}" for name in ("age", "score", "y"))
    for rows in (CLEAN, CLEAN.filter(city="Oslo"))
)


def lines(template):
    return "".join(template.format(*row) + "\n" for row in CLEAN.rows())


EXPORTS = {
    "AutoSum": f"{CSV},{TOTALS}\n",
    "a margin": f"{CSV}Yhteensä,{TOTALS}\n",
    "statistics": f"{CSV}Median,50,50,1\nMin,18,30,0\nMax,79,70,1\n",
    "subtotals": CSV.replace("\nNew", f"\nSubtotal,{OSLO}\nNew", 1) + "Subtotal,4,5,6\n",
    "Excel's subtotals": CSV.replace("\nNew", f"\nOslo Total,{OSLO}\nNew", 1),
    "statistics set apart": f"{CSV}\nMin,18,30,0\nMax,79,70,1\n",
    "footnotes": f'{CSV},,,\n1,"Provisional figures, rounded",,\n2,Without islands,,\n',
    "psql": " city | age | score | y\n-----+---+---+--\n"
    + lines(" {} | {} | {} | {}")
    + "(30 rows)",
    "Markdown": "|city|age|score|y|\n|:---|---:|---|---|\n" + lines("|{}|{}|{}|{}|"),
    "a box": "┌───┐\n│city│age│score│y│\n├───┤\n" + lines("│{}│{}│{}│{}│") + "└───┘\n",
    "pandas' text": CLEAN.to_pandas().to_string(index=False),
    "R with commas": '"city" "age" "score" "y"\n' + lines('"{}" {} {} {}').replace(".", ","),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_gives_the_clean_table(name, read):
    assert_frame_equal(read(EXPORTS[name], target="y"), CLEAN)
    assert_frame_equal(read(EXPORTS[name], columns=["age", "y"]), CLEAN["age", "y"])


def test_totals_are_found_in_each_file_and_across_batches(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("polars_gini._reading.text_files.BATCH_VALUES", 1)
    long = pl.concat([CLEAN] * 100).head(2048)  # The totals are a batch of their own.
    for name, table in {"a": long, "b": CLEAN}.items():
        pl.concat([table, table.sum()]).write_csv(tmp_path / f"{name}.csv")
    assert_frame_equal(pg.read_table(tmp_path), pl.concat([long, CLEAN]))
    assert caplog.text.count("the last row adds up the others") == 2


LOOKALIKES = {
    "names": CSV + "Max,30,50,1\nMin,41,50,0\n",
    "a usual label beside sums": CSV + f"Rome,{TOTALS}\n",
    "one sum among three columns": CSV + f"Bern,{CLEAN['age'].sum()},50,1\n",
    "one sum among zeros": "a,b,c\n" + "1,1,2\n" * 4 + "4,0,0\n",
    "doubling": "x,y\n" + "".join(f"{2.0**power},{power}a\n" for power in range(40)),
    "too short to tell": "x,z\n1,1\n2,2\n3,3\n",
    "statistics as labels": "how,x\nmedian,1\nmin,2\navg,3\n",
    "subtotal as a label": "resection,age\n" + "biopsy,50\nbiopsy,61\nsubtotal,70\n" * 5,
    "a first row without its lag": "event,gap,y\nstart,,no\n" + "view,3,yes\nbuy,4,no\n" * 20,
    "quoted ids and a last separator": 'id,y\n"1",0,\n"2",1,\n',
}


@pytest.mark.parametrize("name", LOOKALIKES)
def test_a_clean_table_keeps_its_rows(name, read):
    assert read(LOOKALIKES[name]).height == LOOKALIKES[name].count("\n") - 1


def test_a_class_that_is_spelled_like_the_target(read):
    table = CLEAN.drop("y").with_columns(spam=pl.Series(["spam", "ham"] * 15))
    found = read(table.to_pandas().to_csv(), target="spam")
    assert_frame_equal(found.drop("column_0"), table)
    assert read("0,1,spam\nA,C,ham\nC,C,spam\n", target="spam").shape == (2, 3)
    assert read('"x" "spam"\n"1" 5 "spam"\n"2" 6 "ham"\n', target="spam").shape == (2, 3)


def test_the_choices_of_a_survey_complete_its_names(read):
    rows = "".join(f"{i},{'ab'[i % 2]},,{'Cat' * (i % 2)},Dog\n" for i in range(30))
    content = "id,y,,Pets,\n,Response,Other,Cat,Dog\n" + rows
    with pytest.raises(ValueError, match=r"line 2.*header_rows=2"):
        read(content, target="y")
    table = read(content, target="y", header_rows=2)
    assert (table.columns, table.height) == (["id", "y", "Other", "Pets Cat", "Pets Dog"], 30)


def test_a_merged_cell_holds_for_each_of_its_rows(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.merge_range(0, 0, 1, 3, "A title")
        for number, row in enumerate([CLEAN.columns, *CLEAN.rows()], start=2):
            sheet.write_row(number, 1, row[1:])
        sheet.write(2, 0, "city")
        for first in 0, 10, 20:
            sheet.merge_range(3 + first, 0, 12 + first, 0, CLEAN["city"][first])
    assert_frame_equal(pg.read_table(tmp_path / "book.xlsx"), CLEAN)


def test_opendocument(tmp_path):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    rows = [CLEAN.columns, *CLEAN.rows()]
    sheet = "".join(f"<table:table-row>{(cell * 4).format(*r)}</table:table-row>" for r in rows)
    with zipfile.ZipFile(tmp_path / "book.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", f'<table:table table:name="data">{sheet}</table:table>')
    assert_frame_equal(pg.read_table(tmp_path / "book.ods"), CLEAN)


def test_r_with_blanks_and_escaped_quotes(read):
    content = '"a" "b" "y"\n 1 "say \\"hi\\""\n2  "no"\n3 4 "no"\n'
    assert read(content, "r.txt").rows() == [(None, 1, 'say "hi"'), (2, None, "no"), (3, 4, "no")]


def test_row_names_beside_a_blank_last_column_stop_the_reader(read):
    content = '"x"\t"y"\t"z"\n"1"\t"a"\t"u"\t\n"2"\t"b"\t"v"\t\n'
    with pytest.raises(ValueError, match="extra_cell='first'"):
        read(content)
    assert read(content, extra_cell="first")["y"].to_list() == ["u", "v"]


def test_numpy(tmp_path):
    np.savetxt(tmp_path / "table.txt", CLEAN.drop("city").to_numpy(), header="age score y")
    assert_frame_equal(pg.read_table(tmp_path / "table.txt"), CLEAN.drop("city"))


def test_stray_quotes_do_not_swallow_rows(read):
    content = 'text\ty\n"Great film\ta\nok\tb\na 12"\ta\nfine\tb\n'
    with pytest.raises(ValueError, match=r"some rows later.*Great film.*no_quotes=True"):
        read(content)
    assert read(content, no_quotes=True).height == 4
    assert read(content, escape="quote").height == 2
    assert read('code\ty\n"def f():\n\treturn 1\n"\ta\nx\tb\n').height == 2


def test_an_escape_past_the_first_rows(read):
    content = "x,text\n" + "1,plain\n" * 20_000 + '2,"a \\"b\\", c"\n'
    with pytest.raises(ValueError, match=r"line 20002.*escape='backslash'"):
        read(content)
    assert read(content, escape="backslash")["text"][-1] == 'a "b", c'


def test_an_arff_integer_keeps_its_fraction(read):
    content = "@relation r\n@attribute x INTEGER\n@attribute y {a}\n@data\n1.5,a\n2,a\n"
    assert read(content, "table.arff")["x"].to_list() == [1.5, 2]


def test_a_late_word_makes_labels_of_truth_values(read, monkeypatch):
    monkeypatch.setattr("polars_gini._reading.text_files.BATCH_VALUES", 1)
    content = pd.DataFrame({"x": [True, False] * 2000 + ["maybe"], "y": "a"}).to_csv(index=False)
    assert read(content)["x"][[0, -1]].to_list() == ["True", "maybe"]
