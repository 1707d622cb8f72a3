"""Selection: how well a model does on the chosen features, and how long the choice takes."""

import warnings
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import data
from benchmarks.harness import benchmark, compare, report
from polars_gini import read_table, select_features

SIZES = 5, 15
# One split of a small table is noisier than the gaps between the methods.
HELD_OUT_ROWS, TEST_SHARE, MAX_SPLITS = 10_000, 0.3, 25
PADDED_WIDTH = 120


def real_tables(folder):
    """Each table's name, rows with the target as `y`, and whether that is a number.

    A folder adds the files that its `expected.csv` lists, with the columns `file` and `target`.
    """
    from sklearn import datasets

    for name in "breast_cancer", "wine", "digits", "diabetes":
        x, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        yield name, pl.DataFrame(x).with_columns(y=y), name == "diabetes"
    listed = (
        pl.read_csv(Path(folder, "expected.csv"))["file", "target"].unique() if folder else None
    )
    for file, target in sorted(listed.rows()) if folder else ():
        table = read_table(Path(folder, file), target=target)
        y, is_number = (
            table[target],
            table[target].dtype.is_numeric() and table[target].n_unique() > 2,
        )
        table = table.drop(target).rename(lambda name, t=table: f"column_{t.columns.index(name)}")
        yield (
            file,
            table.with_columns(y=y.cast(pl.Float64) if is_number else y.rank("dense") - 1),
            is_number,
        )


def padded(table, rng):
    """With up to three noisy copies of each column, then noise and an id, in a random order."""
    rows, columns = table.height, {column.name: column for column in table.drop("y")}
    for number in range(max(min(3, PADDED_WIDTH // len(columns) - 1), 1)):
        for column in table.drop("y"):
            if column.dtype.is_numeric():
                copy = column + pl.Series(rng.normal(0, 0.1 * column.std(), rows))
            else:
                copy = column.gather(
                    np.where(rng.random(rows) < 0.05, rng.permutation(rows), np.arange(rows))
                )
            columns[f"{column.name}_copy{number}"] = copy
    columns["id"] = pl.Series(rng.permutation(rows)).cast(pl.String)
    while len(columns) < PADDED_WIDTH:
        noise = (
            pl.Series(rng.integers(0, 30, rows)).cast(pl.String)
            if len(columns) % 2
            else rng.normal(size=rows)
        )
        columns[f"noise{len(columns)}"] = noise
    return pl.DataFrame(columns).select(rng.permutation(list(columns))).with_columns(table["y"])


def for_lightgbm(table):
    x = table.drop("y").to_pandas()
    return x.astype(dict.fromkeys(table.select(pl.col(pl.String)).columns, "category"))


def model(is_number):
    import lightgbm

    return (lightgbm.LGBMRegressor if is_number else lightgbm.LGBMClassifier)(
        verbose=-1, importance_type="gain"
    )


def by_lightgbm(table, k, is_number):
    fitted = model(is_number).fit(for_lightgbm(table), table["y"].to_numpy())
    return [table.columns[index] for index in np.argsort(-fitted.feature_importances_)[:k]]


def by_mrmr(table, k, is_number):
    import mrmr

    labels, choose = (
        table.select(pl.col(pl.String)).columns,
        mrmr.mrmr_regression if is_number else mrmr.mrmr_classif,
    )
    x, y = table.drop("y").to_pandas(), table["y"].to_pandas()
    return choose(x, y, k, cat_features=labels or None, show_progress=False)


def by_mutual_information(table, k, is_number):
    from sklearn.feature_selection import mutual_info_classif, mutual_info_regression

    x = table.drop("y").with_columns(pl.col(pl.String).rank("dense").fill_null(0))
    x = x.with_columns(pl.all().fill_null(pl.all().median()))
    is_label = np.array([dtype == pl.String for dtype in table.drop("y").dtypes])
    if is_number:  # It refuses a label that has one row.
        is_label &= np.array([column.n_unique() < table.height / 2 for column in x])
    score = mutual_info_regression if is_number else mutual_info_classif
    scores = score(x.to_numpy(), table["y"], discrete_features=is_label, random_state=0, n_jobs=-1)
    return [table.columns[index] for index in np.argsort(-scores)[:k]]


def by_us(table, k, is_number):
    selection = select_features(table, "y", k=k, criterion="variance" if is_number else "gini")
    return selection.filter("selected")["feature"].to_list()


CHOOSERS = {
    "ours": by_us,
    "mrmr": by_mrmr,
    "LightGBM": by_lightgbm,
    "mutual information": by_mutual_information,
}


def held_out_score(table, is_test, names, is_number):
    from sklearn.metrics import r2_score, roc_auc_score

    x, y = for_lightgbm(table.select(*names, "y")), table["y"].to_numpy()
    fitted = model(is_number).fit(x[~is_test], y[~is_test])
    if is_number:
        return r2_score(y[is_test], fitted.predict(x[is_test]))
    chances = fitted.predict_proba(x[is_test])
    return roc_auc_score(
        y[is_test], chances[:, 1] if chances.shape[1] == 2 else chances, multi_class="ovr"
    )


@benchmark
def quality(settings):
    """LightGBM's hold-out AUC, or R², on the top 5 and 15: the mean of several splits."""
    rng, results = settings.rng, []
    for name, raw, is_number in real_tables(settings.tables):
        for form, table in ("raw", raw), ("padded", padded(raw, rng)):
            test_rows = TEST_SHARE * table.height
            for _ in range(min(round(HELD_OUT_ROWS / test_rows) or 1, MAX_SPLITS)):
                is_test = rng.permutation(table.height) < test_rows
                for chooser, choose in CHOOSERS.items():
                    with warnings.catch_warnings(action="ignore"):
                        names = choose(table.filter(~is_test), max(SIZES), is_number)
                    results += [
                        (
                            name,
                            form,
                            k,
                            chooser,
                            held_out_score(table, is_test, names[:k], is_number),
                        )
                        for k in SIZES
                    ]
    scores = pl.DataFrame(results, ["table", "form", "k", "chooser", "score"], orient="row")
    scores = scores.pivot("chooser", values="score", aggregate_function="mean")
    scores = scores.with_columns(behind=pl.max_horizontal(list(CHOOSERS)) - pl.col("ours"))
    with pl.Config(
        tbl_rows=-1,
        tbl_cols=-1,
        float_precision=3,
        tbl_formatting="ASCII_MARKDOWN",
        tbl_width_chars=140,
    ):
        print(
            scores, scores.group_by("form", "k", maintain_order=True).agg(pl.col(pl.Float64).mean())
        )
        print(scores.select(pl.col(pl.Float64).mean()))


@benchmark
def selection(settings):
    kinds = {
        "labels": [(pl.Enum, 12, 1, 0, 8)] * 40,
        "numbers": data.repeated(data.FLOATS[:2], 160),
    }
    for rows, goal in (1_000, 2), (settings.rows(1_000_000), 5):
        table = data.table(settings.rng, rows, **kinds)
        numbers = table.with_columns(pl.col(pl.Enum).to_physical())
        x, y = numbers.drop("y").to_numpy(), table["y"].to_numpy()
        rivals = {
            "LightGBM": partial(model(False).fit, x, y),
            "mrmr": partial(by_mrmr, numbers, 20, False),
        }
        compare(
            f"20 of 200 columns, {rows:,} rows",
            goal,
            partial(select_features, table, "y", k=20),
            rivals,
            None,
        )


@benchmark
def sparse(settings):
    from scipy.sparse import csr_array
    from sklearn.feature_selection import mutual_info_classif

    from polars_gini.sklearn import GiniSelector, gini_scores

    rng, rows, terms = settings.rng, settings.rows(20_000), 50_000
    places = np.arange(rows).repeat(150), (terms ** rng.random(150 * rows)).astype(np.int32) - 1
    x = csr_array(
        (np.ones(150 * rows), tuple(p.astype(np.int32) for p in places)), shape=(rows, terms)
    ).sign()
    y = (x[:, 20:30].sum(axis=1) + rng.normal(size=rows) > 4).astype(int)
    rivals = {"mutual_info_classif": partial(mutual_info_classif, x, y, discrete_features=True)}
    compare("20,000 documents by 50,000 terms", 10, partial(gini_scores, x, y), rivals, None)
    report(
        "10 of those terms, with skip_redundant",
        partial(GiniSelector(10, skip_redundant=True).fit, x, y),
    )
