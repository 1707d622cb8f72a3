"""Feature selection for scikit-learn. Needs the extra `sklearn`."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import compress
from typing import Any, Literal

import numpy as np
import polars as pl
import polars.selectors as cs
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags, check_consistent_length, column_or_1d
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from polars_gini._execution.pandas_frames import from_objects, from_pandas, from_pandas_column
from polars_gini._request.bins import Bins
from polars_gini._request.options import Backend, Nulls, check_whole
from polars_gini._request.planning import Splits
from polars_gini._scoring.criteria import CriterionName
from polars_gini.tables.ranking import rank_features
from polars_gini.tables.selection import select_features
from polars_gini.tables.sparse import rank_sparse, select_sparse

__all__ = ["GiniSelector", "gini_scores"]

Floats = NDArray[np.float64]
_SPARSE_CHECKS = {"accept_sparse": ["csr", "csc"], "dtype": None, "ensure_all_finite": False}


def gini_scores(
    X: Any, y: Any, *, sample_weight: Any = None, **options: Any
) -> tuple[Floats, Floats]:
    """Each column's adjusted gain and p-value, as `SelectKBest` and `SelectFdr` want them.

    Parameters
    ----------
    X
        A Polars or pandas frame, an array, a SciPy sparse matrix, or a list of rows. The columns
        of all but a frame are named `x0`, `x1`...
    y
        The classes, or numbers with `criterion="variance"`.
    sample_weight
        A finite weight of 0 or more for each row.
    **options
        Those of `rank_features`, but for `by`.

    Returns
    -------
    scores, p_values
        An entry for each column of `X`. One that `features` leaves out has NaN and 1.

    Raises
    ------
    TypeError, ValueError
        As `rank_features`, and if the options would not give one score for each column.

    Examples
    --------
    >>> from sklearn.feature_selection import SelectKBest
    >>> X = np.array([[1, 5], [2, 7], [8, 5], [9, 7]])
    >>> SelectKBest(gini_scores, k=1).fit(X, [0, 0, 1, 1]).get_support()
    array([ True, False])
    """
    by_column = _rank_columns(X, y, sample_weight, options)
    scores, p_values = by_column["adjusted_gain"], by_column["p_value"].fill_null(1)
    return scores.to_numpy(writable=True), p_values.to_numpy(writable=True)


def _rank_columns(
    X: Any, y: Any, sample_weight: Any, options: dict[str, Any], *, selects: bool = False
) -> pl.DataFrame:
    """The ranking, or the selection, with a row for each column of `X` in their order."""
    if options.get("by") is not None:
        raise ValueError("`by` would give each column several scores; use `rank_features`")
    check_consistent_length(X, y, sample_weight)
    table = _as_table(X)
    names = _names_of(table)
    roles = _as_column(y).to_frame(_unused("y", names))
    if sample_weight is not None:
        options = options | {"weights": _unused("sample_weight", names)}
        roles = roles.with_columns(_as_column(sample_weight).alias(options["weights"]))

    if issparse(table):
        result = (select_sparse if selects else rank_sparse)(table, roles, **options)
    elif selects:
        result = select_features(table.with_columns(roles), roles.columns[0], **options)
    else:
        result = rank_features(table.with_columns(roles), roles.columns[0], **options)
    if made := set(result["feature"]).difference(names):
        raise ValueError(f"`features` makes {min(made)!r}, which is not a column of `X`")
    return pl.DataFrame({"feature": names}).join(result, "feature", "left", maintain_order="left")


class GiniSelector(SelectorMixin, BaseEstimator):  # type: ignore[misc]
    """Keep the columns that `rank_features` ranks first, or those that `select_features` selects.

    It takes Polars and pandas frames with mixed dtypes and nulls as they are, NumPy arrays, and
    SciPy sparse matrices, which stay sparse.

    Parameters
    ----------
    k
        How many columns to keep, or "all". The default is 10, or all that pass if `fdr` is given.
    fdr
        Keep only columns that pass the Benjamini-Hochberg test at this false-discovery rate.
    skip_redundant
        Choose with `select_features`, which passes over columns that repeat earlier ones. Without
        `k`, it keeps as many as add more than chance would. It bins numbers and makes missing
        values a level, so `nulls`, `min_leaf` and the two-way splits affect only the scores.
    split, nulls, criterion, min_leaf, bins, backend
        As in `rank_features`. The columns of an array are named `x0`, `x1`...

    Attributes
    ----------
    scores_
        Each column's adjusted gain.
    pvalues_
        Each column's p-value.
    qvalues_
        Each column's p-value, corrected for the number of columns.
    ranks_
        Each column's rank, or with `skip_redundant` its place in the selection; 1 is best.

    Raises
    ------
    TypeError, ValueError
        In `fit`, as `rank_features` does, and for an invalid `k` or `fdr`.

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
        skip_redundant: bool = False,
        split: Splits = "auto",
        nulls: Nulls = "branch",
        criterion: CriterionName = "gini",
        min_leaf: int | float = 1,
        bins: Bins = 10,
        backend: Backend = "auto",
    ) -> None:
        self.k = k
        self.fdr = fdr
        self.skip_redundant = skip_redundant
        self.split = split
        self.nulls = nulls
        self.criterion = criterion
        self.min_leaf = min_leaf
        self.bins = bins
        self.backend = backend

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> GiniSelector:
        """Score the columns of `X` against `y`, with an optional weight for each row."""
        options = self.get_params()
        k, fdr = options.pop("k"), options.pop("fdr")
        del options["skip_redundant"]
        if k not in (None, "all"):
            check_whole("k", k, 0)
        if fdr is not None and not 0 < fdr <= 1:
            raise ValueError(f"`fdr` must be above 0 and at most 1, not {fdr!r}")
        table = _as_table(X)
        validate_data(self, X, y, skip_check_array=True)
        by_column = _rank_columns(table, y, sample_weight, options)
        self.scores_, self.pvalues_, self.qvalues_, self.ranks_ = (
            by_column[name].to_numpy(writable=True)
            for name in ("adjusted_gain", "p_value", "q_value", "rank")
        )
        if self.skip_redundant:
            self._select(table, y, sample_weight)
        return self

    def _select(self, table: Any, y: Any, sample_weight: Any) -> None:
        passes = self.qvalues_ <= (self.fdr or 1)
        self._is_selected = np.zeros(len(passes), bool)
        if not passes.any():
            return
        names = list(compress(_names_of(table), passes))
        options: dict[str, Any] = {
            "k": len(names) if self.k == "all" else self.k,
            "features": names,
        }
        options |= {"criterion": self.criterion, "backend": self.backend, "bins": self.bins}
        if isinstance(self.bins, Mapping):
            options["bins"] = {name: self.bins[name] for name in names if name in self.bins}
        splits = self.split if isinstance(self.split, Mapping) else dict.fromkeys(names, self.split)
        as_labels = (name for name in names if splits.get(name) in ("multiway", "subset"))
        options["split"] = dict.fromkeys(as_labels, "multiway")
        selection = _rank_columns(table, y, sample_weight, options, selects=True)
        self._is_selected = selection["selected"].fill_null(False).to_numpy(writable=True)
        order = np.lexsort((self.ranks_, selection["rank"].fill_null(len(passes) + 1).to_numpy()))
        self.ranks_ = order.argsort() + 1

    def transform(self, X: Any) -> Any:
        """The kept columns of `X`. A frame keeps its kind and dtypes, short of `set_output`."""
        check_is_fitted(self)
        output = getattr(self, "_sklearn_output_config", {}).get("transform")
        output = output or get_config()["transform_output"]
        if _is_frame(X):
            validate_data(self, X, reset=False, skip_check_array=True)
            kept = self.get_support(indices=True)
            if isinstance(X, pl.DataFrame):
                selected = X.drop(cs.by_index(np.flatnonzero(~self.get_support()).tolist()))
                return selected.to_pandas() if output == "pandas" else selected
            return from_pandas(X.iloc[:, kept]) if output == "polars" else X.iloc[:, kept]

        if issparse(X):
            matrix = validate_data(self, X, reset=False, **_SPARSE_CHECKS)
            return matrix[:, self.get_support(indices=True)]

        array = _as_array(X)
        validate_data(self, array, reset=False, skip_check_array=True)
        array = array[:, self.get_support()]
        if output == "default" or array.dtype != object or not array.size:
            return array
        # Each column gets the dtype of its own values.
        return _as_table(array).to_pandas() if output == "pandas" else _as_table(array)

    def _get_support_mask(self) -> NDArray[np.bool_]:
        check_is_fitted(self)
        if self.skip_redundant:
            return self._is_selected
        order = np.argsort(self.ranks_)
        if self.fdr is not None:
            order = order[self.qvalues_[order] <= self.fdr]
        k = 10 if self.k is None and self.fdr is None else self.k
        return np.isin(np.arange(len(self.scores_)), order if k == "all" else order[:k])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _unused(name: str, names: list[str]) -> str:
    return _unused(f"{name}_", names) if name in names else name


def _is_frame(X: Any) -> bool:
    return isinstance(X, pl.DataFrame) or hasattr(X, "iloc")


def _names_of(table: Any) -> list[str]:
    return [f"x{i}" for i in range(table.shape[1])] if issparse(table) else list(table.columns)


def _as_table(X: Any) -> Any:
    """A DataFrame, or a sparse matrix."""
    if issparse(X):
        return check_array(X, **_SPARSE_CHECKS)
    if isinstance(X, pl.LazyFrame):
        raise TypeError("`X` is a LazyFrame; collect it first, or use `rank_features`")
    if isinstance(X, pl.DataFrame):
        return X
    if _is_frame(X) and X.ndim == 2:
        return from_pandas(X)
    # As objects, a list's large integers stay exact beside its floats.
    is_list = isinstance(X, list | tuple)
    array = check_array(X, dtype=object if is_list else None, ensure_all_finite=False)
    if array.dtype.kind in "fiub":
        return pl.from_numpy(array, [f"x{i}" for i in range(array.shape[1])], orient="row")
    return pl.DataFrame({f"x{i}": _as_column(column) for i, column in enumerate(array.T)})


def _as_array(X: Any) -> Any:
    array = check_array(X, dtype=None, ensure_all_finite=False)
    if isinstance(X, list | tuple) and array.dtype.kind in "US":
        # NumPy has turned the numbers of mixed rows into text.
        return check_array(X, dtype=object, ensure_all_finite=False)
    return array


def _as_column(values: Any) -> pl.Series:
    if isinstance(values, pl.Series):
        return values
    if _is_frame(values) and len(values.shape) == 1:
        return from_pandas_column(values)
    array = np.asarray(values, dtype=object if isinstance(values, list | tuple) else None)
    array = array if array.ndim == 1 else column_or_1d(array, warn=True)
    if array.dtype != object:
        return pl.Series(array)
    # NaN is unequal to itself, and pandas' NA is neither equal nor unequal.
    return from_objects([value if str(value == value) == "True" else None for value in array])
