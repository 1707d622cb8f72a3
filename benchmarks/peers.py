"""What an expert would write without this package. Each gives a table of `feature` and `gain`."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl

from benchmarks.data import features
from benchmarks.harness import Rough

N = pl.col("n")


def label_plan(frame, name, by=(), criterion="gini", weights=None):
    """Cells by `group_by`, then the gain from the cells."""
    rows = frame.lazy()
    if criterion == "variance":
        levels = rows.group_by(name).agg(n=pl.len().cast(pl.Float64), s=pl.sum("y"))
        s = pl.col("s")
        gain = (s * s / N).sum() / N.sum() - (s.sum() / N.sum()) ** 2
        return levels.select(feature=pl.lit(name), gain=gain)
    count = pl.sum(weights) if weights else pl.len().cast(pl.Float64)
    return cell_gain(rows.group_by(*by, name, "y").agg(n=count), name, by, criterion).with_columns(
        feature=pl.lit(name)
    )


def cell_gain(cells, level, by=(), criterion="gini"):
    def share(part, whole):
        return (part / whole).log(2) if criterion == "entropy" else part / whole

    total = N.sum().over(by) if by else N.sum()
    rise = N * (share(N, N.sum().over(*by, level)) - share(N.sum().over(*by, "y"), total))
    cells = cells.with_columns(gain=rise / total)
    return cells.group_by(by).agg(pl.sum("gain")) if by else cells.select(pl.sum("gain"))


def polars_labels(frame, **options):
    return pl.concat(
        pl.collect_all([label_plan(frame, name, **options) for name in features(frame)])
    )


def polars_unpivot(frame):
    long = frame.lazy().with_columns(pl.exclude("y").cast(pl.String))
    cells = long.unpivot(index="y", variable_name="feature").group_by("feature", "value", "y")
    return cell_gain(cells.agg(n=pl.len().cast(pl.Float64)), "value", ["feature"]).collect()


def cut_plan(frame, name, classes=2, by=(), criterion="gini", weights=None):
    """Sort, then running sums. Nulls are tried on either side if the column has any."""

    def within(expr):
        return expr.over(by) if by else expr

    x, y, weight = pl.col(name), pl.col("y"), pl.col(weights) if weights else None
    amounts = [y] if criterion == "variance" else [(y == k) for k in range(1, classes)]
    amounts = [a * weight if weights else a for a in amounts]
    rows = frame.lazy().select(*by, name, "y", *([weights] if weights else []))
    rows = rows.sort(*by, name, nulls_last=True)
    running = [weight.cum_sum() if weights else pl.int_range(1, pl.len() + 1)]
    running += [amount.cum_sum() for amount in amounts]
    rows = rows.with_columns(**{f"c{i}": within(r).cast(pl.Float64) for i, r in enumerate(running)})
    left = [pl.col(f"c{i}") for i in range(len(running))]
    total = [within(column.last()) for column in left]

    def purity(size, *parts):
        parts = parts if criterion == "variance" else [*parts, size - sum(parts)]
        if criterion == "entropy":
            return sum(pl.when(p > 1e-6).then(p * (p / size).log(2)).otherwise(0) for p in parts)
        return sum(p * p for p in parts) / size

    def score(left):
        right = [t - part for t, part in zip(total, left, strict=True)]
        return pl.when(right[0] > 1e-6).then(purity(*left) + purity(*right))

    best = score(left)
    if name in has_nulls(frame):
        missing = [
            t - within(c.filter(x.is_not_null()).last()) for t, c in zip(total, left, strict=True)
        ]
        best = pl.max_horizontal(best, score([c + m for c, m in zip(left, missing, strict=True)]))
    best = pl.when(x.is_not_null() & x.ne_missing(within(x.shift(-1)))).then(best)
    gain = (pl.max("best") - purity(*(c.last() for c in left))) / left[0].last()
    rows = rows.with_columns(best=best)
    result = rows.group_by(by).agg(gain=gain) if by else rows.select(gain=gain)
    return result.with_columns(feature=pl.lit(name))


def has_nulls(frame):
    """The columns with nulls, which an expert knows beforehand, from a sample here."""
    sample = frame if isinstance(frame, pl.DataFrame) else frame.head(10_000).collect()
    return {column.name for column in sample if column.has_nulls()}


def polars_cuts(frame, **options):
    return pl.concat(pl.collect_all([cut_plan(frame, name, **options) for name in features(frame)]))


def polars_mixed(frame, **options):
    plans = [
        (label_plan if name.startswith("label") else cut_plan)(frame, name, **options)
        for name in features(frame)
    ]
    return pl.concat(pl.collect_all(plans))


def label_query(table, name, criterion="gini", weights=None):
    if criterion == "variance":
        return f"""(select '{name}' feature, sum(s * s / n) / sum(n) - (sum(s) / sum(n)) ** 2 gain
            from (select count(*) n, sum(y) s from {table} group by {name}))"""
    count, log = (
        f"sum({weights})" if weights else "count(*)",
        "log2" if criterion == "entropy" else "",
    )
    return f"""(select '{name}' feature, sum(rise) / sum(n) gain from (
        select n, n * ({log}(n / sum(n) over (partition by x))
                       - {log}(sum(n) over (partition by y) / sum(n) over ())) rise
        from (select {name} x, y, {count}::double n from {table} group by all)))"""


def cut_query(table, name):
    """Two classes. Nulls are tried on either side."""

    def purity(n, p):
        return f"(({p}) ** 2 + (({n}) - ({p})) ** 2) / nullif({n}, 0)"

    return f"""(with
        cells as (select {name} x, count(*)::double n, sum(y)::double p from {table} group by 1),
        totals as (select sum(n) tn, sum(p) tp, coalesce(sum(n) filter (x is null), 0) mn,
                          coalesce(sum(p) filter (x is null), 0) mp from cells),
        cuts as (select sum(n) over w n, sum(p) over w p from cells where x is not null
                 window w as (order by x rows unbounded preceding))
        select '{name}' feature, max(greatest(
            {purity("n", "p")} + {purity("tn - n", "tp - p")},
            {purity("n + mn", "p + mp")} + {purity("tn - n - mn", "tp - p - mp")}
        ) - {purity("tn", "tp")}) / any_value(tn) gain from cuts, totals)"""


def duckdb_query(table, names, **options):
    return " union all ".join(
        label_query(table, name, **options) if name.startswith("label") else cut_query(table, name)
        for name in names
    )


def duckdb_table(frame):
    """A connection that holds the frame as its own table `t`, with Enum columns as ENUM."""
    import duckdb

    connection = duckdb.connect()
    connection.register("frame", frame.to_arrow())
    casts = []
    for name, dtype in frame.schema.items():
        labels = ", ".join(map(repr, dtype.categories)) if dtype == pl.Enum else None
        casts.append(f"{name}::enum({labels}) as {name}" if labels else name)
    connection.execute(f"create table t as select {', '.join(casts)} from frame")
    return connection


def duckdb_peer(frame, **options):
    connection, query = duckdb_table(frame), duckdb_query("t", features(frame), **options)
    return lambda: connection.sql(query).pl()


def lightgbm_peer(frame, classes=2):
    """One split over all columns. It bins the values, and names only the winner."""
    import lightgbm

    names = features(frame)
    x, y = frame.select(pl.col(names).cast(pl.Float64)).to_numpy(), frame["y"].to_numpy()
    settings = {"num_leaves": 2, "verbose": -1, "force_col_wise": True}
    settings |= {"objective": "multiclass", "num_class": classes} if classes > 2 else {}

    def run():
        gains = lightgbm.train(settings, lightgbm.Dataset(x, y), 1).feature_importance("gain")
        return Rough(names[gains.argmax()], 2 * gains.max() / len(y) if classes == 2 else None)

    return run


def stump_peer(frame):
    """A stump a column, on all threads. It rounds values to float32, so they are centred first."""
    from sklearn.tree import DecisionTreeClassifier

    y = frame["y"].to_numpy()
    columns = {
        name: (frame[name] - frame[name].median()).cast(pl.Float32).to_numpy()[:, None].copy()
        for name in features(frame)
    }

    def gain(x):
        tree = DecisionTreeClassifier(max_depth=1).fit(x, y).tree_
        return tree.impurity[0] - np.dot(tree.impurity[1:], tree.n_node_samples[1:]) / len(y)

    def run():
        with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
            return pl.DataFrame(
                {"feature": list(columns), "gain": list(pool.map(gain, columns.values()))}
            )

    return run


def numpy_cuts(frame):
    """NumPy's vectorised sort on each class, and a stable sort that merges those runs."""
    parts = frame.lazy().select(*features(frame), "y").collect().partition_by("y")
    totals = np.array([part.height for part in parts], float)

    def gain(name):
        runs = [np.sort(part[name].drop_nulls().to_numpy()) for part in parts]
        sizes, values = [len(run) for run in runs], np.concatenate(runs)
        order = values.argsort(kind="stable")
        values, labels = values[order], np.arange(len(runs), dtype=np.int8).repeat(sizes)[order]
        size, rows = np.arange(1.0, len(values) + 1), totals.sum()
        below = [np.cumsum(labels == k) for k in range(len(runs) - 1)]
        is_edge, best = np.append(values[1:] != values[:-1], True), 0.0
        missing = totals - sizes
        for moved in [0 * missing, missing] if missing.any() else [missing]:
            left = size + moved.sum() if moved.any() else size
            # Each class's excess on the left. The excesses add up to 0, which gives the last.
            excess = [
                b + (m - left * (t / rows)) for b, m, t in zip(below, moved, totals, strict=False)
            ]
            squares = (
                2 * excess[0] ** 2
                if len(excess) == 1
                else sum(e * e for e in excess) + sum(excess) ** 2
            )
            scores = squares[:-1] / (left[:-1] * (rows - left[:-1]))
            best = max(best, scores[is_edge[:-1]].max(initial=0))
            if left[-1] < rows:
                best = max(best, squares[-1] / (left[-1] * (rows - left[-1])))
        return best

    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        return pl.DataFrame(
            {"feature": features(frame), "gain": list(pool.map(gain, features(frame)))}
        )


def numpy_cuts_by(frame):
    groups = frame.partition_by("g", as_dict=True).items()
    return pl.concat(numpy_cuts(part).with_columns(g=key) for (key,), part in groups)


def numpy_matrix(frame):
    """For a short table of two classes and distinct values: all columns in one sort."""
    y, rows = frame["y"].to_numpy().astype(float), frame.height
    events = y[frame.drop("y").to_numpy(order="fortran").T.argsort(axis=1)].cumsum(axis=1)[:, :-1]
    left = np.arange(1, rows)
    gain = ((events - left * y.mean()) ** 2 * (2 / (left * (rows - left)))).max(axis=1)
    return pl.DataFrame({"feature": frame.drop("y").columns, "gain": gain})
