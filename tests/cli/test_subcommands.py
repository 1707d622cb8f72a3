"""`select`, `explain`, `tally` and `drift`."""

import json

import polars as pl
import pytest
from command import TABLE, ranking, run
from samples import assert_same

import polars_gini as pg


def printed(*arguments):
    return json.loads(run(*arguments, "--format", "json")[0])


@pytest.fixture
def path(tmp_path):
    TABLE.write_csv(tmp_path / "table.csv")
    return tmp_path / "table.csv"


def test_select(path, tmp_path):
    expected = pg.select_features(TABLE, "churn", k=2, keep="joined", bins=3)
    arguments = "select", path, "-t", "churn", "-k", 2, "--keep", "Joined", "--bins", 3
    assert_same(pl.DataFrame(printed(*arguments), expected.schema), expected)
    assert run(*arguments)[0].splitlines()[4] == "-- not selected from here on --"
    run(*arguments, "--plot", tmp_path / "chart.svg")
    assert "not selected" in (tmp_path / "chart.svg").read_text("utf-8")


def test_explain_several_features_and_their_events(path, tmp_path):
    expected = pg.branch_table(
        TABLE, ["visits", "country"], "churn", positive="yes", bins=[500, 1000]
    )
    arguments = "explain", path, "-t", "churn", "-f", "visits,country", "--bins", "visits=500,1000"
    assert printed(*arguments, "--positive", "YES") == expected.to_dicts()
    assert "woe" in run(*arguments, "--positive", "yes", "--plot", tmp_path / "chart.svg")[0]
    assert "500 &lt; visits" in (tmp_path / "chart.svg").read_text("utf-8")
    assert "are 'no', 'yes'" in run(*arguments, "--positive", "maybe", code=1)[1]


def test_counts(tmp_path):
    TABLE.group_by("country", "churn").len().write_csv(tmp_path / "sums.csv")
    assert_same(
        ranking(tmp_path / "sums.csv", "--counts", "len"),
        pg.rank_features(TABLE, "churn", features="country"),
    )


def test_the_nightly_job(tmp_path):
    (tallies := tmp_path / "tallies").mkdir()
    days = [
        part.with_columns(day=pl.lit(day, pl.Int64))
        for day, part in enumerate(TABLE.iter_slices(20))
    ]
    days[2] = days[2].with_columns(churn=None, paid=None, country=pl.lit("7"))
    for day, rows in enumerate(days):
        rows.write_csv(tmp_path / "today.csv")
        like = ["--like", tallies / "0.parquet"] if day else []
        run(
            "tally",
            tmp_path / "today.csv",
            "-t",
            "churn",
            "--by",
            "day",
            "-o",
            tallies / f"{day}.parquet",
            *like,
        )

    first = pg.tally(days[0], "churn", by="day")
    expected = pl.concat(pg.tally(rows, "churn", by="day", like=first) for rows in days)
    assert_same(ranking(tallies, "--tallies"), pg.rank_tally(expected))
    found = printed(
        "drift", tallies, "--by", "day", "--reference", 1, "--plot", tmp_path / "drift.png"
    )
    assert_same(pl.DataFrame(found), pg.drift(expected, "day", reference=1))
    assert "psi" in run("drift", tallies, "--by", "day")[0]
    assert (
        "is an input"
        in run("tally", tmp_path / "today.csv", "-t", "churn", *like, "-o", like[1], code=2)[1]
    )
    assert "does not go with" in run("rank", tallies, "--tallies", "--weights", "paid", code=2)[1]


def test_days_without_outcomes_at_first_or_with_other_spellings(tmp_path):
    def tally(day, rows, *more, code=0):
        (tmp_path / "today.csv").write_text("calls,y\n" + rows)
        like = ["--like", tmp_path / "*.parquet"] if day else []
        flags = "-t", "y", "--categorical", "calls", "-o", tmp_path / f"{day}.parquet"
        return run("tally", tmp_path / "today.csv", *flags, *like, *more, code=code)[1]

    tally(0, "1,\n2,\n")
    tally(1, "1,yes\n2,no\n")
    assert "differ only in letter case" in tally(2, "1.0,Yes\n2.0,No\n", code=1)
    tally(2, "1.0,Yes\n2.0,No\n", "--case", "fold")
    assert ranking(tmp_path / "*.parquet", "--tallies", target="y")["gain", "branches", "rows"].row(
        0
    ) == (0.5, 2, 4)


def test_one_command_serves_the_first_night_and_a_rerun(path, tmp_path):
    folder = tmp_path / "tallies"
    arguments = "tally", path, "-t", "churn", "--like", folder, "-o"
    assert "leave out --like" in run(*arguments, tmp_path / "1.parquet", code=1)[1]
    folder.mkdir()
    (folder / ".gitkeep").touch()
    assert "this is the first" in run(*arguments, folder / "1.parquet")[1]
    run(*arguments, folder / "1.parquet")
    assert_same(ranking(folder, "--tallies"), pg.rank_tally(pg.tally(TABLE, "churn")))
