"""Give each cell its `branch`. After this, every kind of split is scored alike.

Branch 0 is the left one. A missing value that `nulls="drop"` leaves out has a null branch.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from polars_gini._cells import SUMS, UNIT, run
from polars_gini._job import Feature
from polars_gini._options import Options
from polars_gini._scoring import criteria

MOST_ENUMERATED_LEVELS = 12
ENUMERATION_BATCH = 1 << 21  # cells times groupings that are scored at once

_LEVEL, _POSITION = pl.col("level"), pl.col("position")


def assign_branches(
    cells: pl.DataFrame, features: Sequence[Feature], options: Options
) -> pl.DataFrame:
    """Split each feature as it asks. `features` is indexed by the features' numbers."""
    numbers: dict[str, list[int]] = {}
    for number in cells["feature"].unique():
        numbers.setdefault(features[number].split, []).append(number)
    if "upper" not in cells.columns:
        cells = cells.with_columns(upper=_LEVEL)

    parts = []
    for split, own in numbers.items():
        part = cells.filter(pl.col("feature").is_in(own)) if len(numbers) > 1 else cells
        if options.nulls == "drop":
            dropped = part.filter(_LEVEL.is_null())
            parts.append(dropped.with_columns(branch=pl.lit(None, pl.UInt32)))
            part = part.filter(_LEVEL.is_not_null())
        if split == "threshold":
            part = _best_cut(part.with_columns(position=_LEVEL), options)
        elif split == "subset":
            part = _best_subset(part, features, options)
        elif split == "bins":
            part = _equal_bins(part, options.bins)
        else:
            part = part.with_columns(branch=_level_index())
        parts.append(part.select(*cells.columns, pl.col("branch").cast(pl.UInt32)))
    return pl.concat(parts)


def _level_index() -> pl.Expr:
    """Levels numbered from 0 in their order, the missing one last."""
    rank = _LEVEL.rank("dense")
    return (rank - 1).fill_null(rank.max().fill_null(0)).over(UNIT)


def _equal_bins(cells: pl.DataFrame, bins: int) -> pl.DataFrame:
    """A value goes to the bin that holds the middle of its rows, so ties are never parted."""
    weight = pl.when(_LEVEL.is_not_null()).then("weight").otherwise(0)
    middle = pl.col("reached").max() - pl.col("weight").sum() / 2
    share = middle.over(*UNIT, "level") / pl.col("reached").max().over(UNIT)
    # The nudge keeps a middle that lies on an edge from going either way by rounding.
    branch = (share * bins + 1e-9).floor().clip(upper_bound=bins - 1)
    return run(
        cells.lazy()
        .sort("level", "class")
        .with_columns(reached=weight.cum_sum().over(UNIT))
        .with_columns(branch=pl.when(_LEVEL.is_null()).then(bins).otherwise(branch))
    )


def _best_cut(cells: pl.DataFrame, options: Options) -> pl.DataFrame:
    """Cut once along `position`. Cells without one go, together, to the better side."""
    is_missing, goes_left = _POSITION.is_null(), pl.col("missing_left")
    lanes = cells.lazy().with_columns(missing_left=False)
    if cells["position"].has_nulls():
        mirrored = lanes.filter(is_missing.any().over(UNIT)).with_columns(missing_left=True)
        lanes = pl.concat([lanes, mirrored])
    stage = is_missing.cast(pl.Int8) * pl.when(goes_left).then(-1).otherwise(1)
    cuts = _score_prefixes(lanes.sort(stage, "position", "class"), options)
    best = _first_best(cuts, ["position", "missing_left"]).select(
        *UNIT, "missing_left", cut="position"
    )
    is_right = pl.when(is_missing).then(~goes_left).otherwise(pl.col("cut") < _POSITION)
    return run(
        cells.lazy()
        .join(best, on=UNIT, how="left", nulls_equal=True)
        .with_columns(branch=is_right.fill_null(False))
    )


def _score_prefixes(cells: pl.LazyFrame, options: Options) -> pl.LazyFrame:
    """The purity of each allowed cut along sorted cells.

    Each cell changes its own class's term alone, so running sums of those changes give every
    cut in one sweep, however many classes there are.
    """
    criterion, lane = options.criterion, (*UNIT, "missing_left")
    amount = criteria.amount(criterion) / pl.col("scale")
    steps, sides, purities = {}, {}, []
    for side, is_right in ("left", False), ("right", True):
        terms = criteria.term(criterion, amount.cum_sum(reverse=is_right))
        step = terms - terms.shift(-1 if is_right else 1, fill_value=0)
        steps[f"{side}_terms"] = step.over(*lane, "class")
        for name, source in ("terms", f"{side}_terms"), ("size", "weight"), ("rows", "rows"):
            running = pl.col(source).cum_sum(reverse=is_right)
            sides[f"{side}_{name}"] = (running.shift(-1) if is_right else running).over(lane)
        size = pl.col(f"{side}_size") / pl.col("scale")
        purities.append(criteria.pooled(criterion, pl.col(f"{side}_terms"), size))
    return (
        _with_scale(cells, options, lane)
        .with_columns(**steps)
        .with_columns(**sides, next=_POSITION.shift(-1).over(lane))
        .filter(
            _POSITION.is_not_null() & _POSITION.ne_missing(pl.col("next")),
            pl.col("left_rows") >= options.min_leaf,
            pl.col("right_rows") >= options.min_leaf,
        )
        .with_columns(purity=purities[0] + purities[1])
    )


def _with_scale(cells: pl.LazyFrame, options: Options, within: Sequence[str]) -> pl.LazyFrame:
    """Add `scale`, which brings amounts near 1 without rounding them, and a `tie` on that scale."""
    spread = pl.col("weight" if options.has_classes else "square_amount").sum().over(within)
    scale = 2.0 ** pl.col("weight").sum().over(within).log(2).floor()
    return cells.with_columns(scale=scale, tie=criteria.TIE * spread / scale)


def _first_best(candidates: pl.LazyFrame, order: list[str]) -> pl.LazyFrame:
    return _best(candidates).sort(order).unique(UNIT, keep="first")


def _best(candidates: pl.LazyFrame) -> pl.LazyFrame:
    return candidates.filter(pl.col("purity") >= pl.col("purity").max().over(UNIT) - pl.col("tie"))


def _best_subset(
    cells: pl.DataFrame, features: Sequence[Feature], options: Options
) -> pl.DataFrame:
    """The best two-way grouping of levels; the group that holds the first level is the left."""
    cells = cells.with_columns(index=_level_index(), classes=pl.col("class").n_unique().over(UNIT))
    # With two classes or a numeric target, the best grouping is a cut along the levels' means.
    is_first_class = (pl.col("class").rank("dense") == 1).over(UNIT)
    own = criteria.amount(options.criterion) * is_first_class
    mean = (pl.col("own").sum() / pl.col("weight").sum()).over(*UNIT, "index")
    ordered = (
        cells.filter(pl.col("classes") <= 2)
        .with_columns(own=own)
        .with_columns(mean=mean)
        .with_columns(position=pl.struct("mean", "index").rank("dense").over(UNIT))
    )
    cut = _best_cut(ordered, replace(options, min_leaf=1)).select(*cells.columns, "branch")
    is_allowed = (pl.col("rows").sum().over(*UNIT, "branch") >= options.min_leaf) | (
        pl.col("rows").sum().over(UNIT) < 2 * options.min_leaf
    )
    cut = cut.with_columns(is_allowed=is_allowed).with_columns(
        pl.col("is_allowed").all().over(UNIT)
    )
    is_split = pl.col("rows").sum().over(UNIT) >= 2 * options.min_leaf
    solved = cut.filter("is_allowed").with_columns(pl.col("branch") & is_split).drop("is_allowed")
    rest = pl.concat(
        [
            cells.filter(pl.col("classes") > 2),
            cut.filter(~pl.col("is_allowed")).select(cells.columns),
        ]
    )
    if rest.height:
        solved = pl.concat([solved, _enumerate(rest, features, options).select(solved.columns)])
    first_side = pl.col("branch").get(pl.col("index").arg_min()).over(UNIT)
    return solved.with_columns(pl.col("branch") != first_side) if solved.height else solved


def _enumerate(cells: pl.DataFrame, features: Sequence[Feature], options: Options) -> pl.DataFrame:
    """Try every grouping. Bit i of `mask` sends level i + 1 to the right."""
    widest = cells.sort("index", "feature", descending=[True, False]).row(0, named=True)
    if widest["index"] >= MOST_ENUMERATED_LEVELS:
        cause = "more than two classes" if widest["classes"] > 2 else "a `min_leaf` that it breaks"
        raise ValueError(
            f"split='subset' with {cause} tries every grouping, which works for up to "
            f"{MOST_ENUMERATED_LEVELS} labels, and {features[widest['feature']].name!r} has "
            f"{widest['index'] + 1:,}; merge its rare labels or give it split='multiway'"
        )
    is_right = (2 * pl.col("mask") // 2 ** pl.col("index").cast(pl.Int64)) % 2 == 1
    scaled = run(
        _with_scale(cells.lazy(), options, UNIT).with_columns(last=pl.col("index").max().over(UNIT))
    )
    size = pl.col("weight").sum().over(*UNIT, "mask", "branch")
    purity = criteria.class_purity(options.criterion, criteria.amount(options.criterion), size)
    smaller = pl.col("rows").sum().over(*UNIT, "mask", "branch")
    masks, step = 1 << widest["index"], max(ENUMERATION_BATCH // cells.height, 1)
    contenders = []
    for start in range(1, max(masks, 2), step):
        scores = (
            scaled.lazy()
            .join(pl.LazyFrame({"mask": range(start, min(start + step, masks + 1))}), how="cross")
            .filter(pl.col("mask") < 2 ** pl.col("last").cast(pl.Int64))
            .group_by(*UNIT, "mask", "class", branch=is_right)
            .agg(SUMS.sum(), pl.col("scale", "tie").first())
            .with_columns(purity=purity / pl.col("scale"), smaller=smaller)
            .group_by(*UNIT, "mask")
            .agg(pl.col("purity").sum(), pl.col("smaller").min(), pl.col("tie").first())
            .filter(pl.col("smaller") >= options.min_leaf)
        )
        contenders.append(run(_best(scores)))
    best = _first_best(pl.concat(contenders).lazy(), ["mask"]).select(*UNIT, "mask")
    return run(
        cells.lazy()
        .join(best, on=UNIT, how="left", nulls_equal=True)
        .with_columns(branch=is_right.fill_null(False))
    )
