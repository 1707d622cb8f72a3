"""Keep frames in temporary files. These have no name, so not even a killed process leaves them."""

from __future__ import annotations

import errno
import io
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

import polars as pl

Extent = tuple[int, int]  # Where a frame starts in its file, and its length.


@contextmanager
def temporary_file() -> Iterator[IO[bytes]]:
    file = tempfile.TemporaryFile()  # noqa: SIM115
    try:
        yield file
    finally:
        with suppress(OSError):  # On a full disk, closing fails again and would hide the cause.
            file.close()


def append_frame(file: IO[bytes], frame: pl.DataFrame) -> Extent:
    # Polars never sees the file. On Windows that is a wrapper, which it would read whole.
    content = frame.write_ipc_stream(None).getbuffer()
    with naming_full_folder():
        extent = file.seek(0, io.SEEK_END), file.write(content)
        file.flush()
    return extent


def read_frame(file: IO[bytes], extent: Extent) -> pl.DataFrame:
    file.seek(extent[0])
    return pl.read_ipc_stream(file.read(extent[1]))


@contextmanager
def naming_full_folder() -> Iterator[None]:
    """Say which folder it is, if writing a temporary file fails for lack of room."""
    try:
        yield
    except (OSError, pl.exceptions.PolarsError) as error:
        # Polars and Arrow pass on the system's words, but not its number.
        for number in errno.ENOSPC, errno.EDQUOT, errno.EFBIG:
            if os.strerror(number) in str(error):
                raise OSError(
                    f"the temporary folder {tempfile.gettempdir()!r} has no room left "
                    f"({os.strerror(number)}); free some, or set TMPDIR to another folder"
                ) from error
        raise
