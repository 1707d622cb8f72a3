"""What a feature would gain by chance, and how rare its own gain would be.

A fixed split's gain follows a gamma distribution with the moments that shuffling gives. The best
of many cuts is the peak of a chain of such gains, each close to its neighbours.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import polars as pl

from polars_gini._cells import UNIT, run
from polars_gini._options import Options
from polars_gini._scoring.criteria import TIE
from polars_gini._scoring.gains import Scores
from polars_gini._scoring.moments import Array, Tables, Targets, members, moments

FEW_LEVELS = 32  # up to here a feature's cuts are known one by one
NODES = 14  # cuts that stand for all the others past that
HEIGHTS = 20  # gains at which the peak's distribution is summed for its mean
CHAINS_AT_ONCE = 1024
THICKENING, LEAST_PACE, OVERSHOOT = 1.8, 1.2, 0.8  # fitted to simulated noise


def fixed_split(scores: Scores, options: Options) -> pl.DataFrame:
    """Each unit's `chance` and `p_value`, had its branches been chosen without the target."""
    with np.errstate(all="ignore"):
        targets, sizes = Targets(scores, options.criterion), scores.sizes
        unit, rows, count, weight, noise = (
            sizes[name].to_numpy() for name in ("unit", "size", "count", "weight", "noise")
        )
        share = weight / scores.units["used_weight"].to_numpy()[unit]
        effective = np.clip(weight / noise, 1, rows) if targets.is_weighted else rows
        tables = Tables(np.arange(len(targets.rows)), unit, rows, count, share, effective)
        chance, mean, spread = moments(targets, tables)
        gain, coverage = _on_used_rows(scores)
        return pl.DataFrame({"chance": chance * coverage, "p_value": _tail(gain, mean, spread)})


def tie_figures(cells: pl.DataFrame) -> pl.DataFrame:
    """What `searched_split` needs to know of ties: the rows of every level, or of the two ends.

    Narrowing keeps just these exact, so they are the same on every backend.
    """
    rows = pl.col("rows").sort_by("level")
    is_many = pl.col("is_run").any() | (pl.len() > FEW_LEVELS)
    return run(
        cells.lazy()
        .filter(pl.col("level").is_not_null())
        .group_by(*UNIT, "level")
        .agg(pl.sum("rows"), is_run=(pl.col("upper") != pl.col("level")).any())
        .group_by(UNIT)
        .agg(levels=rows.head(FEW_LEVELS), last=rows.last(), is_many=is_many)
        .with_columns(
            levels=pl.when("is_many").then(pl.col("levels").list.head(1)).otherwise("levels")
        )
    )


def searched_split(
    scores: Scores, figures: Sequence[pl.DataFrame], options: Options
) -> pl.DataFrame:
    """`unit`, `chance` and `p_value` for the features whose cut was searched for."""
    names = [name for name in ("rows", "weight", "square_weight") if name in scores.classes.columns]
    margins = scores.classes.lazy().group_by("unit").agg(margins=pl.struct(names))
    # Features with equal figures, as in most wide tables, share one mean.
    alike = pl.col("unit").first().over("levels", "last", "is_many", "null_rows", "margins")
    searched = run(
        scores.units.lazy()
        .filter(pl.col("branches") > 1, pl.col("used_impurity") > 0)
        .join(pl.concat(figures).lazy(), on=UNIT, nulls_equal=True)
        .join(margins, on="unit")
        .sort("unit")
        .with_columns(like=alike if options.has_classes else "unit")
    )
    chance, p_value = np.zeros((2, scores.units.height))
    with np.errstate(all="ignore"):
        targets = Targets(scores, options.criterion)
        gain, coverage = _on_used_rows(scores)
        originals = searched.filter(pl.col("unit") == pl.col("like"))
        for part in originals.iter_slices(CHAINS_AT_ONCE):
            units = part["unit"].to_numpy()
            chains = _Chains(part, targets, options)
            sharing = searched.filter(pl.col("like").is_between(units[0], units[-1]))
            own, chain = (
                sharing["unit"].to_numpy(),
                np.searchsorted(units, sharing["like"].to_numpy()),
            )
            chance[own] = chains.mean_peak(targets.impurity[units])[chain] * coverage[own]
            p_value[own] = chains.tail(gain[own, None], chain)[:, 0]
    own = searched["unit"].to_numpy()
    return pl.DataFrame({"unit": own, "chance": chance[own], "p_value": p_value[own]})


def _on_used_rows(scores: Scores) -> tuple[Array, Array]:
    """The gain on the rows that `nulls="drop"` keeps, and their share of the weight."""
    coverage = (scores.units["used_weight"] / scores.units["weight"]).to_numpy()
    return np.nan_to_num(scores.units["gain"].to_numpy() / coverage), coverage


def _tail(gain: Array, mean: Array, spread: Array) -> Array:
    """The chance of a gain this large. With no spread, every shuffle gives the same gain."""
    from scipy.special import gammaincc

    varies = (spread > TIE) & (mean > 0) & (gain > mean * 1e-9)
    return np.where(varies, gammaincc(1 / spread, gain / (mean * spread)), 1.0)


class _Chains:
    """For some units, the gains of their cuts under chance. Arrays are by unit, then cut."""

    def __init__(self, units: pl.DataFrame, targets: Targets, options: Options) -> None:
        unit = units["unit"].to_numpy().astype(int)
        n = targets.rows[unit, None]
        missing = units["null_rows"].to_numpy()[:, None] * (options.nulls == "branch")
        left, cuts = _cut_positions(units, n - missing, options.min_leaf)
        # Missing values go right, then left. Alone against the rest, they end the first chain.
        left = np.column_stack([left, n - missing])
        cuts = np.column_stack([cuts, np.ones(len(left))])
        sizes = np.stack([left, left + missing], axis=1)[:, : 1 + missing.any()]
        is_cut = np.minimum(sizes, n[:, None] - sizes) >= options.min_leaf
        is_cut[:, 1:] &= missing[:, None] > 0

        # Two cuts' statistics have correlation exp(-distance / 2), with distance in log odds.
        odds = np.where(is_cut, np.log(sizes / (n[:, None] - sizes)), np.nan)
        gaps = np.nan_to_num(np.diff(odds, prepend=np.nan, append=np.nan), nan=np.inf)
        between = np.column_stack([np.ones(len(left)), cuts, np.ones(len(left))])[:, None]
        between = np.where(np.isinf(gaps), 1, np.maximum(between, 1e-9))
        # Of a cut's two placements, the more even one counts only as far as it differs.
        twin = np.nan_to_num(abs(odds - odds[:, ::-1]), nan=np.inf)
        is_second = abs(odds) < abs(odds[:, ::-1]) + 1e-9 * np.array([-1, 1])[: odds.shape[1], None]
        twin = np.where(is_second, twin, np.inf)

        kept = np.nonzero(is_cut)
        before = (*kept[:2], kept[2]), (*kept[:2], kept[2] + 1)
        self._steps = [(gaps[at] / between[at], between[at]) for at in before]
        self._twin, self._owner = twin[kept], kept[0]
        _, self._mean, self._spread = moments(
            targets, _two_way(targets, unit[kept[0]], sizes[kept])
        )
        self._first = np.searchsorted(self._owner, np.arange(len(unit) + 1))
        central = np.lexsort((abs(odds[kept]), self._owner))[self._first[self._owner]]
        self._thinness = _thinness(targets, unit[self._owner], self._spread, self._spread[central])

    def tail(self, gains: Array, chains: Array, thickening: float = THICKENING) -> Array:
        """The chance that each of `chains` peaks at each of its row of `gains`, or higher."""
        row, cut = members(self._first, chains)
        mean, spread, gain = self._mean[cut, None], self._spread[cut, None], gains[row]
        # How fast the gain wanders at this height, per unit of distance.
        height, shape = gain / (mean * spread), 1 / spread
        pace = LEAST_PACE + np.nan_to_num((height - shape).clip(0) ** 2 / height, posinf=0)
        fresh = sum(n[cut, None] * _novelty(step[cut, None] * pace) for step, n in self._steps) / 2
        fresh = fresh * _novelty(self._twin[cut, None] * pace)
        tails = np.where(spread > TIE, _tail(gain, mean, spread), gain <= mean * (1 + 1e-9))
        depth = -np.log(tails.clip(1e-300)) / 6
        fresh = fresh * (1 + thickening * self._thinness[cut, None] * depth**3)
        below = np.zeros(gains.shape)
        np.add.at(below, row, fresh * np.log1p(-tails.clip(max=1 - 1e-16)))
        return np.where(np.diff(self._first)[chains, None] > 0, abs(np.expm1(below)), 1.0)

    def mean_peak(self, ceiling: Array) -> Array:
        """One cut's exact mean, plus the area between the peak's tail and that cut's."""
        chains = np.arange(len(ceiling))
        lead = self._first[:-1].clip(max=len(self._owner) - 1)
        if not len(self._owner):
            return np.zeros(len(ceiling))
        mean, spread = self._mean[lead, None], self._spread[lead, None]
        far = self._mean * (1 + 12 * self._spread + 6 * np.sqrt(self._spread))
        highest = np.minimum(np.maximum.reduceat(far, lead), ceiling)[:, None]
        step = np.log(highest / (mean / 50)) / HEIGHTS
        gains = mean / 50 * np.exp(step * (np.arange(HEIGHTS) + 0.5))
        alone = np.where(spread > TIE, _tail(gains, mean, spread), gains <= mean)
        # Past its far tail a real gain stops and a gamma does not, so the mean needs less of it.
        area = ((self.tail(gains, chains, THICKENING / 4) - alone).clip(0) * gains * step).sum(
            axis=1
        )
        return np.minimum(mean[:, 0] + np.nan_to_num(area), ceiling)  # type: ignore[no-any-return]


def _thinness(targets: Targets, units: Array, spread: Array, central: Array) -> Array:
    """For each cut, how far a gamma's far tail is too thin, which is where a peak lies.

    That is so near the ends, where a few rare or heavy rows decide the gain, and with classes of
    unequal size. The first shows in a spread above the `central` cut's, the second in that one
    being above a chi-square's.
    """
    at_end = np.nan_to_num(1 - central / spread).clip(0, 1)
    unequal = np.nan_to_num(1 - 2 / (central * (np.diff(targets.first_class)[units] - 1))).clip(
        0, 1
    )
    heavy = 1 + targets.total(targets.unevenness * targets.share)[units].clip(max=3)
    return (at_end**2 + unequal / 2) * heavy  # type: ignore[no-any-return]


def _novelty(drift: Array) -> Array:
    """The chance that a cut is over a height although its neighbour is not, given that it is.

    It is `drift` for close cuts, less the overshoot of a walk in steps, and 1 for distant ones.
    """
    drift = np.minimum(drift, 1e6)
    return -np.expm1(-drift / (1 + OVERSHOOT * np.sqrt(drift)))


def _cut_positions(units: pl.DataFrame, present: Array, min_leaf: int) -> tuple[Array, Array]:
    """The present rows left of some cuts, and how many cuts lie between one and the next."""
    is_many = units["is_many"].to_numpy()[:, None]
    lengths = units["levels"].list.len().to_numpy()
    width = max(int(lengths.max()) - 1, NODES)
    levels = np.zeros((len(lengths), width + 1))
    levels[np.arange(width + 1) < lengths[:, None]] = units["levels"].explode().to_numpy()
    # Short rows are filled up at the front, with cuts that are not there.
    known = np.take_along_axis(
        levels.cumsum(axis=1), (np.arange(width) - (width + 1 - lengths[:, None])).clip(0), 1
    )
    known[np.arange(width) < width + 1 - lengths[:, None]] = np.nan

    # Between two known ends, cuts are taken to come as often as at the less tied end.
    first, last = levels[:, :1], units["last"].to_numpy()[:, None]
    low, high = (
        np.log(size / (present - size))
        for size in (np.maximum(end, min_leaf).clip(max=present - 1) for end in (first, last))
    )
    along = np.concatenate([np.full(width - NODES, np.nan), np.linspace(0, 1, NODES)])
    modelled = np.round(present / (1 + np.exp(-(low - (low + high) * along))), 3)
    cuts = np.nan_to_num(abs(np.diff(modelled))) / np.minimum(first, last)
    return np.where(is_many, modelled, known), np.where(is_many, cuts, 1)


def _two_way(targets: Targets, units: Array, left: Array) -> Tables:
    """A table for each cut, whose branches have the weights' overall unevenness."""
    n = targets.rows[units]
    rows = np.column_stack([left, n - left]).ravel()
    unevenness = np.repeat(targets.concentration[units] * n - 1, 2) * targets.is_weighted
    table = np.repeat(np.arange(len(units)), 2)
    effective = (rows + unevenness) / (1 + unevenness)
    return Tables(units, table, rows, np.ones(len(rows)), rows / n[table], effective)
