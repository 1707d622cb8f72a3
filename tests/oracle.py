"""Slow, obvious scores in exact fractions. It shares no code with the package.

A table is a list of (x, y, w) rows of Python values.
"""

import math
from collections import defaultdict
from fractions import Fraction
from itertools import combinations
from typing import NamedTuple


class Best(NamedTuple):
    gain: Fraction
    branches: int
    cut: object = None
    nulls_left: bool = False
    is_clear: bool = True  # no other cut is so close that rounding could prefer it


def is_missing(value):
    return value is None or value != value


def usable(rows):
    return [
        (None if is_missing(x) else x, y, Fraction(w))
        for x, y, w in rows
        if not is_missing(y) and w
    ]


def weight(rows):
    return sum(w for _, _, w in rows)


def impurity(rows, criterion="gini"):
    total = weight(rows)
    if criterion == "variance":
        mean = sum(Fraction(y) * w for _, y, w in rows) / total
        return sum((Fraction(y) - mean) ** 2 * w for _, y, w in rows) / total
    shares = defaultdict(Fraction)
    for _, y, w in rows:
        shares[y] += w / total
    if criterion == "entropy":
        return -sum(p * Fraction(math.log2(p)) for p in shares.values())
    return 1 - sum(p * p for p in shares.values())


def gain_of(branches, total, criterion):
    rows = [row for branch in branches for row in branch]
    after = sum(weight(branch) * impurity(branch, criterion) for branch in branches)
    return (weight(rows) * impurity(rows, criterion) - after) / total if rows else Fraction(0)


def grouped(rows, key):
    branches = defaultdict(list)
    for row in rows:
        branches[key(row[0])].append(row)
    return list(branches.values())


def best(rows, split, criterion="gini", nulls="branch", min_leaf=1, bins=10):
    """The best split of its kind, or None if no row counts."""
    rows = usable(rows)
    if not rows:
        return None
    total = weight(rows)
    present = [row for row in rows if row[0] is not None]
    scale = impurity(rows, criterion) if criterion == "variance" else 1
    rows = present if nulls == "drop" else rows

    def bin_of(value):
        if value is None:
            return None
        below = weight([row for row in present if row[0] < value])
        own = weight([row for row in present if row[0] == value])
        return min(
            math.floor(bins * (below + own / 2) / weight(present) + Fraction(1, 10**9)), bins - 1
        )

    if split in ("multiway", "bins"):
        branches = grouped(rows, bin_of if split == "bins" else lambda x: x)
        return Best(gain_of(branches, total, criterion), len(branches))

    if split == "subset":
        levels = list({x for x, _, _ in rows})
        lefts = [set(c) for size in range(1, len(levels)) for c in combinations(levels[1:], size)]
        ways = [(None, False, grouped(rows, left.__contains__)) for left in lefts]
    else:
        ways = [
            (cut, left, grouped(rows, lambda x, c=cut, n=left: n if x is None else x <= c))
            for cut in sorted({x for x, _, _ in present})
            for left in ([False, True] if len(present) < len(rows) else [False])
        ]
    scored = [
        Best(gain_of(branches, total, criterion), 2, cut, left)
        for cut, left, branches in ways
        if len(branches) == 2 and min(map(len, branches)) >= min_leaf
    ]
    if not scored:
        return Best(Fraction(0), min(len(rows), 1))
    top = max(way.gain for way in scored)
    close = [way for way in scored if top - way.gain <= 1e-12 * scale]
    is_clear = all(top - way.gain <= 1e-15 * scale for way in close)
    winner = close[0]._replace(gain=top, is_clear=is_clear)
    alone = split == "threshold" and winner.cut == max(x for x, _, _ in present)
    return winner._replace(cut=None) if alone else winner


def coefficient(values, weights):
    pairs = [
        (Fraction(v), Fraction(w))
        for v, w in zip(values, weights, strict=True)
        if v is not None and w
    ]
    if not pairs:
        return None
    amount, total = sum(v * w for v, w in pairs), sum(w for _, w in pairs)
    gaps = sum(abs(a - b) * u * w for a, u in pairs for b, w in pairs)
    return gaps / (2 * total * amount) if amount else 0


def adjusted_gain_within(rows, strata):
    """Gini gain less G·(L - 1)/(n - 1) in each stratum, weighted by its share. No weights."""
    total = 0
    for stratum in set(strata):
        own = [row for row, key in zip(rows, strata, strict=True) if key == stratum]
        split = best(own, "multiway")
        chance = impurity(own) * Fraction(split.branches - 1, max(len(own) - 1, 1))
        total += (split.gain - chance) * len(own) / len(rows)
    return total


def pooled(values, fewest):
    """With the values that have fewer rows than that as one."""
    return [x if x is None or values.count(x) >= fewest else "the pool" for x in values]
