"""Feature selection for scikit-learn. Needs the extra `sklearn`."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.stats import false_discovery_control
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags, check_consistent_length, column_or_1d
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from polars_gini._counting.sources import from_pandas
from polars_gini._job import Splits
from polars_gini._options import Backend, CriterionName, Nulls, check_whole
from polars_gini.ranking import rank_features

__all__ = ["GiniSelector", "gini_scores"]

Floats = NDArray[np.float64]


def gini_scores(
    X: Any, y: Any, *, sample_weight: Any = None, **options: Any
) -> tuple[Floats, Floats]:
    """Each column's adjusted gain and p-value, as `SelectKBest` and `SelectFdr` want them.

    The `options` are those of `rank_features`.

    Examples
    --------
    >>> from sklearn.feature_selection import SelectKBest
    >>> X = np.array([[1, 5], [2, 7], [8, 5], [9, 7]])
    >>> SelectKBest(gini_scores, k=1).fit(X, [0, 0, 1, 1]).get_support()
    array([ True, False])
    """
    check_consistent_length(X, y, sample_weight)
    table = _as_table(X)
    names = table.columns
    target, weights = (_unused(role, names) for role in ("y", "sample_weight"))
    table = table.with_columns(_as_column(y).alias(target))
    if sample_weight is not None:
        table = table.with_columns(_as_column(sample_weight).alias(weights))
        options["weights"] = weights
    ranking = rank_features(table, target, **options)
    in_order = ranking.sort(pl.col("feature").cast(pl.Enum(names)))
    return in_order["adjusted_gain"].to_numpy(writable=True), in_order["p_value"].to_numpy(
        writable=True
    )


class GiniSelector(SelectorMixin, BaseEstimator):  # type: ignore[misc]
    """Keep the columns with the highest adjusted gain.

    It takes Polars and pandas frames with mixed dtypes and nulls as they are, and NumPy arrays.

    Parameters
    ----------
    k
        How many columns to keep, or "all". The default is 10, or all that pass if `fdr` is given.
    fdr
        Keep only columns that pass the Benjamini-Hochberg test at this false-discovery rate.
    split, nulls, criterion, min_leaf, bins, backend
        As in `rank_features`. The columns of an array are named `x0`, `x1`...

    Attributes
    ----------
    scores_
        Each column's adjusted gain.
    pvalues_
        Each column's p-value; NaN with `criterion="variance"`.

    Examples
    --------
    >>> X = pl.DataFrame({"id": list("abcdef"), "plan": ["x", "x", "x", None, None, None]})
    >>> GiniSelector(k=1).fit(X, [0, 0, 0, 1, 1, 1]).get_feature_names_out().tolist()
    ['plan']
    """

    def __init__(
        self,
        k: int | Literal["all"] | None = None,
        *,
        fdr: float | None = None,
        split: Splits = "auto",
        nulls: Nulls = "branch",
        criterion: CriterionName = "gini",
        min_leaf: int = 1,
        bins: int = 10,
        backend: Backend = "auto",
    ) -> None:
        self.k = k
        self.fdr = fdr
        self.split = split
        self.nulls = nulls
        self.criterion = criterion
        self.min_leaf = min_leaf
        self.bins = bins
        self.backend = backend

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> GiniSelector:
        """Score the columns of `X` against `y`."""
        options = self.get_params()
        k, fdr = options.pop("k"), options.pop("fdr")
        if k not in (None, "all"):
            check_whole("k", k, 0)
        if fdr is not None and not 0 < fdr <= 1:
            raise ValueError(f"`fdr` must be above 0 and at most 1, not {fdr!r}")
        if fdr is not None and self.criterion == "variance":
            raise ValueError("`fdr` needs p-values, which criterion='variance' lacks; use `k`")
        table = _as_table(X)
        validate_data(self, X, y, skip_check_array=True)
        self.scores_, self.pvalues_ = gini_scores(table, y, sample_weight=sample_weight, **options)
        return self

    def transform(self, X: Any) -> Any:
        """The kept columns of `X`. A frame keeps its kind and dtypes, short of `set_output`."""
        check_is_fitted(self)
        if not _is_frame(X):
            return super().transform(X)
        validate_data(self, X, reset=False, skip_check_array=True)
        kept = self.get_support(indices=True)
        return X[:, kept.tolist()] if isinstance(X, pl.DataFrame) else X.iloc[:, kept]

    def _get_support_mask(self) -> NDArray[np.bool_]:
        check_is_fitted(self)
        order = np.argsort(-self.scores_, kind="stable")
        if self.fdr is not None:
            order = order[false_discovery_control(self.pvalues_)[order] <= self.fdr]
        k = 10 if self.k is None and self.fdr is None else self.k
        return np.isin(np.arange(len(self.scores_)), order if k == "all" else order[:k])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _unused(name: str, names: list[str]) -> str:
    return _unused(f"{name}_", names) if name in names else name


def _is_frame(X: Any) -> bool:
    return isinstance(X, pl.DataFrame) or hasattr(X, "iloc")


def _as_table(X: Any) -> pl.DataFrame:
    if isinstance(X, pl.LazyFrame):
        raise TypeError("`X` is a LazyFrame; collect it first, or use `rank_features`")
    if isinstance(X, pl.DataFrame):
        return X
    if _is_frame(X) and X.ndim == 2:
        return from_pandas(X)
    # NumPy would turn a list of mixed rows into text.
    array = check_array(X, dtype=object if isinstance(X, list) else None, ensure_all_finite=False)
    return pl.DataFrame({f"x{i}": _as_column(column) for i, column in enumerate(array.T)})


def _as_column(values: Any) -> pl.Series:
    if isinstance(values, pl.Series):
        return values
    if _is_frame(values) and len(values.shape) == 1 and values.dtype != object:
        return pl.Series(values)
    array = np.asarray(values, dtype=object if isinstance(values, list) else None)
    array = array if array.ndim == 1 else column_or_1d(array, warn=True)
    if array.dtype != object:
        return pl.Series(array)
    # NaN is unequal to itself, and pandas' NA is neither equal nor unequal.
    known = [value if str(value == value) == "True" else None for value in array]
    return pl.Series(known, strict=False)
