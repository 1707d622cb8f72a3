"""How kernels are compiled and cached.

A kernel works on a block of rows at a time, in short loops that LLVM can vectorise. Its caller
allocates all memory, which spares it counting references and halves the time to compile it.
"""

from __future__ import annotations

import contextlib
import functools
import logging
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache

from polars_gini._scoring import keys

Function = TypeVar("Function", bound=Callable[..., Any])

BLOCK = 1024  # Rows at a time, so that a kernel's scratch stays in the L1 cache.
IS_DISABLED = bool(numba.config.DISABLE_JIT)

# Numba checks only a kernel's own file for changes, not those of the steps that it calls.
_SOURCES = [*sorted(Path(__file__).parent.glob("*.py")), Path(keys.__file__)]
_BUILD = zlib.crc32(b"".join(map(Path.read_bytes, _SOURCES)), bool(numba.config.BOUNDSCHECK))
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


class _ForgivingCache(FunctionCache):  # type: ignore[misc]
    """A cache that is damaged or full costs a compilation, and never the job."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            compiled = super().load_overload(signature, context)
        except Exception:  # Unpickling a damaged file can raise anything.
            compiled = None
            with contextlib.suppress(OSError):
                self.flush()
        if compiled is None:
            _announce_compiling()
        return compiled

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(Exception):
            super().save_overload(signature, compiled)


def kernel(function: Function) -> Function:
    """Compile an entry point for Python. Call it with one signature, so that it compiles once."""
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    function.__qualname__ += f"_{_BUILD:x}"
    # If no folder is writable, not even the user's cache, each process compiles.
    with contextlib.suppress(RuntimeError):
        compiled._cache = _ForgivingCache(function)
    return cast("Function", compiled)


def step(function: Function) -> Function:
    """Compile a part of a kernel."""
    return cast("Function", numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def has_cache() -> bool:
    """Whether an earlier process has left compiled kernels to load."""
    with contextlib.suppress(RuntimeError):
        folder = Path(FunctionCache(has_cache).cache_path)
        return any(folder.glob(f"*_{_BUILD:x}-*.nbc"))
    return False


@functools.cache
def _announce_compiling() -> None:
    logging.getLogger("polars_gini").warning(
        "polars_gini is compiling its kernels, which takes some seconds; "
        "`polars-gini compile` does that ahead of time"
    )
