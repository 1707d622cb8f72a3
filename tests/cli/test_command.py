"""The command, as a subprocess, on files as people have them."""

import csv
import datetime as dt
import gzip
import io
import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import quote

import polars as pl
import pytest
import xlsxwriter
from command import COMMAND, EXPECTED, TABLE, ranking, run
from samples import assert_same

import polars_gini as pg


def text(table=TABLE, separator=",", number=str, day=str, missing="", pad=""):
    def spell(value):
        if value is None:
            return missing
        return {float: number, int: number, dt.date: day}.get(type(value), str)(value)

    buffer = io.StringIO()
    rows = ([pad + spell(value) + pad for value in row] for row in [table.columns, *table.rows()])
    csv.writer(buffer, delimiter=separator, lineterminator="\n").writerows(rows)
    return buffer.getvalue()


def saved(folder, content, name="table.csv"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


def german(value):
    return f"{value:,}".translate(str.maketrans(",.", ".,"))


SPELLINGS = {
    "BOM and CRLF": "\ufeff" + text().replace("\n", "\r\n"),
    "tabs": text(separator="\t"),
    "semicolons, decimal commas, thousands": text(separator=";", number=german),
    "quoted thousands and a currency": text(number=lambda value: f"${value:,}"),
    "spaces": text(pad="  ").replace("Côte, d", "Co\u0302te,\u00a0d", 1),
    "empty rows": "\n" + text().replace("yes\n", "yes\n\n,,,,\n  \n", 2) + "\n\n",
    "a title": "Churn report\n\nExported by finance, January\n" + text(),
    "a title from a spreadsheet": "Churn report,,,,\n,,,,\n" + text(),
    "a separator after each row but the header": text()
    .replace("\n", ",\n")
    .replace(",\n", "\n", 1),
    "a note that names the target": "Target:,churn,,,\n" + text(),
    "a repeated header": text(TABLE[:30]) + text(TABLE[30:]),
    "a separator after each row": text().replace("\n", ",\n"),
    "day first": text(day=lambda day: f"{day:%d.%m.%Y}", missing="NA"),
    "month first": text(day=lambda day: f"{day.month}/{day.day}/{day:%y}", missing="N/A"),
    "month names": text(
        day=lambda day: f"{day:%B %d, %Y}" if day.day % 2 else f"{day:%d-%b-%Y}", missing="?"
    ),
    "midnight": text(day=lambda day: f"{day}T00:00:00", missing="null"),
}


@pytest.mark.parametrize("content", SPELLINGS.values(), ids=SPELLINGS)
def test_every_spelling_gives_the_clean_result(content, tmp_path):
    assert_same(ranking(saved(tmp_path, content), target="CHURN"), EXPECTED)


def write_workbook(path):
    with xlsxwriter.Workbook(path) as book:
        TABLE.write_excel(book, "data", position="B3")
        book.get_worksheet_by_name("data").write("B1", "Churn report")
        book.add_worksheet("notes").write("A1", "Exported in January")


WRITERS = {
    "table.parquet": TABLE.write_parquet,
    "table.arrow": TABLE.write_ipc,
    "table.arrows": TABLE.write_ipc_stream,
    "table.ndjson": TABLE.write_ndjson,
    "table.tsv.gz": lambda path: path.write_bytes(gzip.compress(text(separator="\t").encode())),
    "it's [a] table.xlsx": write_workbook,
    "it's [a] table.csv": TABLE.write_csv,
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format(name, tmp_path):
    WRITERS[name](tmp_path / name)
    assert_same(ranking(tmp_path / name), EXPECTED)


def test_folders_globs_and_stdin(tmp_path):
    saved(tmp_path, text(TABLE[:20]), "a.csv")
    saved(tmp_path, text(TABLE[20:].select(reversed(TABLE.columns)), separator=";"), "b.csv")
    assert_same(ranking(tmp_path), EXPECTED)
    assert_same(ranking(tmp_path / "*.csv"), EXPECTED)
    assert_same(ranking("-", input=text().encode()), EXPECTED)
    TABLE.write_parquet(tmp_path / "hive", partition_by="churn")
    assert_same(ranking(tmp_path / "hive"), EXPECTED)


def test_no_header(tmp_path):
    path = saved(tmp_path, text().partition("\n")[2])
    assert ranking(path, target="column_4")["gain"].to_list() == EXPECTED["gain"].to_list()


def test_what_comes_late_in_a_long_file(tmp_path):
    """The first fraction, value, large integer and telling date all lie past the first batch."""
    rows = "".join(
        f"{n % 7},,{n % 5},01/02/2024,{'pad' * 20},{n % 7 > 3}\n" for n in range(300_000)
    )
    last = f"3.5,1,{2**53},02/13/2024,x,False\n3.7,2,{2**53 + 1},02/14/2024,x,True\n"
    result = ranking(saved(tmp_path, "a,b,c,d,e,y\n" + rows + last), target="y")
    rules = dict(result.select("feature", "rule").rows())
    assert [rules[name] for name in "abcd"] == [
        "a <= 3.6",
        "b <= 1.5 or missing",
        f"c <= {2**53}",
        "d <= 2024-02-13",
    ]


AMBIGUOUS = {
    "day and month": (
        "d,y\n01/02/2024,a\n02/01/2024,b\n",
        ["'d'", "day or the month"],
        "--date-order day",
    ),
    "thousands": ("n;y\n1.200;a\n850;b\n", ["'n'", "'1.200'", "thousands"], "--decimal comma"),
    "stray word": (
        "n,y\n1,a\n2,b\n3,a\nlots,b\n",
        ["'n'", "'lots'", "--categorical"],
        "--missing lots",
    ),
    "case of classes": ("n,y\n1,Yes\n2,yes\n3,no\n", ["'Yes'", "'yes'", "classes"], "--case fold"),
    "duplicate target": ("n,y,y\n1,a,2\n3,b,4\n", ["duplicate header 'y'"], "--duplicates number"),
    "short row": ("n,m,y\n1,2,a\n3,b\n5,6,b\n7,8,a\n", ["line 3", "ragged"], "--ragged skip"),
    "long row": ("n,y\n1,a\n2,b\n3,4,b\n7,a\n", ["line 4", "ragged"], "--ragged skip"),
    "stray quote": ('n,y\n1,a\n2,"b\n3,a\n4,b\n', ["line 3", "quote mark"], "--no-quotes"),
    "short year": ("d,y\n23-01-15,a\n24-02-20,b\n", ["'d'", "short year"], "--date-order year"),
    "cp1252": ("n,y\n1,é\n2,b\n".encode("cp1252"), ["not UTF-8"], "--encoding cp1252"),
    "UTF-16": ("n,y\n1,é\n2,b\n".encode("utf-16"), ["not UTF-8"], "--encoding utf-16"),
}


@pytest.mark.parametrize(("content", "words", "flag"), AMBIGUOUS.values(), ids=AMBIGUOUS)
def test_ambiguity_stops_with_the_flag_that_settles_it(content, words, flag, tmp_path):
    path = saved(tmp_path, content)
    out, err = run("rank", path, "--target", "y", code=1)
    assert not out
    assert all(word in err for word in [*words, flag.split()[0]])
    assert ranking(path, *flag.split(), target="y")["split"][0] == "threshold"


def test_labels_of_a_feature_that_differ_in_case_get_a_note(tmp_path):
    path = saved(tmp_path, "plan,y\nPlus,a\nplus,b\nfree,a\n")
    assert (
        "'Plus' and 'plus' differ only in letter case (--case fold"
        in run("rank", path, "-t", "y")[1]
    )
    assert ranking(path, "--case", "fold", target="y")["branches"][0] == 2


def test_the_librarys_options(tmp_path):
    path = saved(tmp_path, text())
    flags = "--by country --weights visits --nulls drop --criterion entropy --split bins --bins 3"
    options = {
        "by": "country",
        "weights": "visits",
        "nulls": "drop",
        "criterion": "entropy",
        "bins": 3,
    }
    expected = pg.rank_features(TABLE, "churn", split="bins", **options).filter(pl.col("rank") == 1)
    assert_same(ranking(path, *flags.split(), "--top", 1), expected)
    flags = "--features Paid,visits,joined --exclude joined --categorical visits --min-leaf 20"
    expected = pg.rank_features(
        TABLE, "churn", features=["paid", "visits"], split={"visits": "multiway"}, min_leaf=20
    )
    assert_same(ranking(path, *flags.split()), expected)


def test_the_table_the_summary_and_explain(tmp_path):
    path = saved(tmp_path, "age,y\n1,a\n2,a\n3,b\n4,b\n5,\n")
    out, err = run("rank", path, "--target", "y")
    assert err == "Read 5 rows, left out 1; y has 2 classes: a (2), b (2)\n"
    assert "█" in out
    assert "<= 2.5" in out
    assert "a 100.0%" in run("explain", path, "--target", "y", "--feature", "age")[0]
    out, _ = run("explain", path, "--target", "y", "--feature", "age", "--format", "csv")
    assert pl.read_csv(out.encode())["branch"].to_list() == ["age <= 2.5", "age > 2.5"]


@pytest.mark.parametrize(
    ("suffix", "read"),
    [
        ("csv", pl.read_csv),
        ("parquet", pl.read_parquet),
        ("json", pl.read_json),
        ("arrow", pl.read_ipc),
    ],
)
def test_output_files(suffix, read, tmp_path):
    run(
        "rank", saved(tmp_path, text()), "--target", "churn", "--output", tmp_path / f"out.{suffix}"
    )
    written = read(tmp_path / f"out.{suffix}")
    assert written.columns == EXPECTED.columns
    assert_same(written.drop("flags"), EXPECTED.drop("flags"))
    assert sorted(os.listdir(tmp_path)) == [f"out.{suffix}", "table.csv"]


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ("table.csv --target chrun", 2, "did you mean 'churn'"),
        ("table.csv --target churn --split best", 2, "--split takes"),
        ("table.csv --target churn --output out.docx", 2, "must end in"),
        ("table.csv --target churn --output ./table.csv", 2, "is an input"),
        ("table.csv --target churn --min-leaf 0.7", 2, "a share below 0.5"),
        ("table.csv --target churn --fail-on leak", 2, "'possible leak'"),
        ("table.csv", 2, "--target"),
        ("absent.csv --target churn", 1, "no table at 'absent.csv'"),
        ("table.csv --target paid", 1, "--criterion variance"),
        ("table.csv --target churn --input-format parquet", 1, "cannot read 'table.csv'"),
        ("table.csv --target churn --input-format xlsx", 1, "cannot read 'table.csv'"),
    ],
)
def test_mistakes(arguments, code, message, tmp_path):
    path = saved(tmp_path, text())
    assert message in run("rank", *arguments.split(), code=code, cwd=tmp_path)[1]
    assert path.read_text("utf-8") == text()


def test_names_stay_text(tmp_path):
    names = [
        "=1+1",
        "^x.*$",
        "[bold]x[/bold]",
        "\x1b[2Jclear",
        "</script><script>alert(1)</script>",
        "'; drop",
    ]
    path = saved(tmp_path, text(pl.DataFrame({name: [1, 2] for name in [*names, "y"]})))
    out, _ = run(
        "rank", path, "-t", "y", "-o", tmp_path / "out.csv", "--plot", tmp_path / "out.html"
    )
    assert "[bold]x[/bold]" in out
    assert "\x1b" not in out
    assert pl.read_csv(tmp_path / "out.csv").select("feature", "rule").row(0) == (
        "'=1+1",
        "'=1+1 <= 1.5",
    )
    page = (tmp_path / "out.html").read_text("utf-8")
    assert "<script>alert" not in page
    assert "alert(1)" in page
    assert "<script src" not in page
    assert ranking(path, target="y")["feature"].to_list() == names


@pytest.mark.parametrize(("suffix", "start"), [("png", b"\x89PNG"), ("svg", b"<svg")])
def test_pictures(suffix, start, tmp_path):
    run(
        "rank",
        saved(tmp_path, text()),
        "-t",
        "churn",
        "--by",
        "country",
        "--plot",
        tmp_path / f"a.{suffix}",
    )
    assert (tmp_path / f"a.{suffix}").read_bytes().startswith(start)


def test_a_closed_pipe_is_quiet(tmp_path):
    arguments = ["rank", saved(tmp_path, text()), "--target", "churn", "--format", "csv"]
    with subprocess.Popen(
        [*COMMAND, *arguments], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        process.stdout.close()
        assert process.stderr.read().decode().count("\n") == 1


def test_help_loads_no_reader():
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], "rank", "--help"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--categorical" in process.stdout
    assert not any(
        f" {name}\n" in process.stderr for name in ("numba", "numpy", "duckdb", "pyarrow")
    )


def test_more_spellings_of_dates_and_numbers(tmp_path):
    moments = [dt.datetime(1965, 1, 15, 1, 5, 7), dt.datetime(1985, 11, 20, 13, 6, 8)]
    patterns = [
        "%Y-%m-%dT%H:%MZ",
        "%Y%m%dT%H%M%S",
        "%a, %d %b %Y %T GMT",
        "%a %b %d %T %Y",
        "%F %T,123",
        "%d/%b/%Y:%T",
    ]
    patterns += [
        "%B %d, %Y at %I:%M %p",
        "%d%b%y",
        "%d.%m.%Y.",
        "%m/%d/%y",
        "%Y年%m月%d日",
        "%Y-%m",
        "%b %Y",
        "%m/%Y",
        "%T",
    ]
    columns = {pattern: [moment.strftime(pattern) for moment in moments] for pattern in patterns}
    numbers = [
        ["USD 1.50", "USD 2"],
        ["R$ 1,50", "R$ 2"],
        ["1.50-", "2"],
        ["(3)", "\u20132"],
        ["900", "1\u2009100"],
        ["5%", "12%"],
    ]
    columns |= {cells[0]: cells for cells in numbers}
    result = ranking(saved(tmp_path, text(pl.DataFrame(columns | {"y": ["a", "b"]}))), target="y")
    assert dict(result.select("feature", "split").rows()) == dict.fromkeys(columns, "threshold")
    assert all(
        "1965-01-" in rule
        for name, rule in result.select("feature", "rule").rows()
        if name in patterns[:-1]
    )


@pytest.mark.parametrize(
    ("content", "summary"),
    [
        ("x,y\n'90s,a\nrock,b\nkids',b\n", "3 rows, left out 0; y has 2 classes"),
        ('x,y\n"two\nlines",a\nrock,b\n', "2 rows, left out 0; y has 2 classes"),
        ('x, y\n1, "a"\n2, a\n3, "b"\n', "3 rows, left out 0; y has 2 classes"),
        ("x,y\n1,01\n2,1\n3,001\n", "3 rows, left out 0; y has 3 classes"),
        ('"x"\t"y"\n"1"\t5\t"a"\n"2"\t6\t"b"\n', "2 rows, left out 0; y has 2 classes: a"),
    ],
)
def test_no_row_or_class_is_lost(content, summary, tmp_path):
    assert summary in run("rank", saved(tmp_path, content), "-t", "y")[1]


def test_missing_applies_to_typed_cells(tmp_path):
    pl.DataFrame({"x": [-999, 1, 2, 3], "y": list("aabb")}).write_parquet(
        tmp_path / "table.parquet"
    )
    assert (
        ranking(tmp_path / "table.parquet", "--missing=-999", target="y")["null_share"][0] == 0.25
    )


def test_a_column_of_mostly_numbers_gets_a_note(tmp_path):
    cells = [*map(str, range(40)), *(f"A/{n}" for n in range(12))]
    path = saved(tmp_path, text(pl.DataFrame({"ticket": cells, "y": ["a", "b"] * 26})))
    assert (
        "'ticket' is read as labels, though 77% of it is numbers" in run("rank", path, "-t", "y")[1]
    )


def test_flags_are_shown_and_can_stop_a_pipeline(tmp_path):
    TABLE.with_columns(later=pl.col("churn") == "yes").write_parquet(
        path := tmp_path / "table.parquet"
    )
    arguments = "rank", path, "-t", "churn", "--output", tmp_path / "out.csv", "--fail-on"
    out, err = run(*arguments, "possible-leak", code=3)
    assert "Flagged as possible leak: 'later'" in err
    assert out.splitlines()[2].endswith("possible leak")
    assert out.splitlines()[3].startswith("-- not significant")
    assert pl.read_csv(tmp_path / "out.csv")["flags"][0] == "possible leak"
    run(*arguments, "id,constant")


def test_amounts_are_refused_with_the_flags_that_settle_it(tmp_path):
    pl.select(x=pl.int_range(300) % 3, price=pl.int_range(300)).write_csv(
        path := tmp_path / "t.csv"
    )
    _, err = run("rank", path, "-t", "price", code=1)
    assert "pass --criterion variance, or name it in --categorical" in err
    pl.read_csv(path).write_parquet(path := tmp_path / "t.parquet")
    run("rank", path, "-t", "price", "--categorical", "price")


def test_min_leaf_as_a_share(tmp_path):
    TABLE.write_parquet(path := tmp_path / "table.parquet")
    assert_same(ranking(path, "--min-leaf", 0.3), pg.rank_features(TABLE, "churn", min_leaf=18))


def test_explain_a_subset_of_numbers(tmp_path):
    pl.DataFrame({"x": [1, 2, 3], "y": [0, 1, 0]}).write_csv(path := tmp_path / "table.csv")
    out, _ = run("explain", path, "-t", "y", "-f", "x", "--split", "subset", "--format", "json")
    assert [len(row["branch"].split(", ")) for row in json.loads(out)] == [2, 1]


@pytest.mark.parametrize("above", ["plain", "visits=7"])
@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_a_path_means_what_it_does_to_polars(above, suffix, tmp_path):
    root = tmp_path / above / "table"
    for (country,), part in TABLE.partition_by("country", as_dict=True, include_key=False).items():
        (folder := root / f"country={quote(country)}").mkdir(parents=True)
        getattr(part, f"write_{suffix}")(folder / f"part.{suffix}")
    assert_same(ranking(root), EXPECTED)
    assert_same(
        ranking(root / "*" / f"*.{suffix}").select("feature"),
        EXPECTED.select("feature").filter(pl.col("feature") != "country"),
    )
    assert ranking(root, root)["rows"][0] == 2 * TABLE.height
    if suffix == "parquet":
        assert_same(ranking(root.as_uri().replace("%3D", "=") + "/"), EXPECTED)


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGTERM")
def test_sigterm_leaves_no_files(tmp_path):
    command = [*COMMAND, "rank", "-", "--target", "churn"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, env=os.environ | {"TMPDIR": str(tmp_path)}
    ) as process:
        while not list(tmp_path.rglob("stdin")):
            assert process.poll() is None
            time.sleep(0.05)
        process.send_signal(signal.SIGTERM)
        assert process.wait(30) == 128 + signal.SIGTERM
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(sys.platform == "win32", reason="limits the size of files")
def test_a_full_temporary_folder_is_named(tmp_path):
    import resource

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    TABLE.write_csv(path := tmp_path / "table.csv")
    _, err = run("rank", path, "-t", "churn", code=1, preexec_fn=limit)
    assert "set TMPDIR" in err


def test_compile_leaves_nothing_to_compile(tmp_path):
    run("compile")
    cache = Path(pg.__file__).parent / "_counting" / "kernels"
    kernels = re.findall(r"@kernel\ndef (\w+)", "".join(p.read_text() for p in cache.glob("*.py")))
    code = f"""if True:
        from polars_gini.cli import commands
        from polars_gini._counting.kernels import bins, hashing, labels, numbers
        commands.compile_kernels()
        found = vars(bins) | vars(hashing) | vars(labels) | vars(numbers)
        print([len(found[name].stats.cache_hits) for name in {kernels}])
    """
    process = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert json.loads(process.stdout) == [1] * len(kernels)
