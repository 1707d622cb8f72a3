"""From pandas to Polars, with each column meaning what it does in pandas."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
import polars as pl


def from_pandas(frame: Any) -> pl.DataFrame:
    """Without the index. A column that Polars cannot hold is an Object column, refused if used."""
    columns = [from_pandas_column(values).alias(str(name)) for name, values in frame.items()]
    return pl.DataFrame(columns or None, height=len(frame))


def from_pandas_column(values: Any) -> pl.Series:
    import pandas as pd

    if isinstance(values.dtype, pd.SparseDtype):
        values = values.sparse.to_dense()
    if isinstance(values.dtype, pd.CategoricalDtype):
        # Categories are labels even where they look like numbers.
        labels = _as_labels(values.cat.categories.tolist())
        dtype = pl.Enum(labels) if values.cat.ordered else pl.Categorical()
        return labels.cast(dtype).gather(pl.Series(values.cat.codes.to_numpy()).replace(-1, None))
    if isinstance(values.dtype, pd.ArrowDtype):
        from polars_gini._execution.arrow import dtype_of

        if dtype_of(values.dtype.pyarrow_dtype) == pl.Object:
            return pl.Series([None] * len(values), dtype=pl.Object)
    if values.dtype == object and pd.api.types.infer_dtype(values).startswith("mixed"):
        present = values.dropna()
        if len(set(map(type, present))) > 1 and all(isinstance(v, Hashable) for v in present):
            return from_objects(values.where(values.notna(), None).tolist())
    try:
        return pl.Series(values)
    except (TypeError, ValueError, OverflowError, NotImplementedError):
        return pl.Series(list(values), dtype=pl.Object)


def from_objects(values: Sequence[object]) -> pl.Series:
    """Python values, of which None is missing: as numbers if all are numbers, else as labels."""
    kinds = set(map(type, values)) - {type(None)}
    if len(kinds) <= 1:
        return pl.Series(values, strict=False)
    if all(issubclass(kind, Integral | np.bool_) for kind in kinds):
        return pl.Series([None if v is None else int(v) for v in values], strict=False)  # type: ignore[call-overload]
    if all(issubclass(kind, Real | np.bool_) for kind in kinds):
        return pl.Series(np.array(values, float), nan_to_null=True)
    distinct = [value for value in dict.fromkeys(values) if value is not None]
    label_of = dict(zip(distinct, _as_labels(distinct), strict=True))
    return pl.Series([label_of.get(value) for value in values], dtype=pl.String)


def _as_labels(distinct: Sequence[object]) -> pl.Series:
    """Distinct values as text. Those that would read alike, such as 1 and "1", stay apart."""
    uses = Counter(map(str, distinct))
    labels = [
        str(value) if uses[str(value)] == 1 else f"{value} ({type(value).__name__})"
        for value in distinct
    ]
    return pl.Series(labels, dtype=pl.String)
