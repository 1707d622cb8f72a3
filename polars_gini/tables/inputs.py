"""Open whatever a user passes as `frame`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from polars_gini._execution.local import Frame, as_input
from polars_gini._execution.passes import Input
from polars_gini._request.columns import Column, Columns


@contextmanager
def opened(
    frame: Frame, target: Column, features: Columns | None, *roles: Columns | None, progress: bool
) -> Iterator[Input]:
    yield as_input(frame)
