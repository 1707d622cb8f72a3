"""The progress bar of the library and the command."""

from __future__ import annotations

from typing import Any, Self


class Progress:
    """The rows that each reading has come to. It draws on stderr, which a notebook shows too."""

    def __init__(self, is_shown: bool = False) -> None:
        self._is_shown = is_shown
        self._bar: Any = None
        self._pass_count = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._close()

    def start(self, description: str) -> None:
        """It expects as many rows as the last reading had."""
        if self._is_shown:
            from tqdm import tqdm

            total = None if self._bar is None else self._bar.n or None
            self._close()
            self._bar = tqdm(
                desc=description, total=total, unit=" rows", unit_scale=True, leave=False
            )

    def start_pass(self) -> None:
        self._pass_count += 1
        self.start(f"counting, pass {self._pass_count}")

    def advance(self, rows: int) -> None:
        if self._bar is not None:
            self._bar.update(rows)

    def _close(self) -> None:
        if self._bar is not None:
            self._bar.close()
