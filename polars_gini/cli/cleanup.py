"""Temporary folders that go away even when the command is told to stop."""

from __future__ import annotations

import os
import shutil
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

_STOP_SIGNALS = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]


@contextmanager
def temporary_folder(prefix: str, parent: Path | None = None) -> Iterator[Path]:
    with TemporaryDirectory(prefix=prefix, dir=parent) as folder, _removing_on_signal(Path(folder)):
        yield Path(folder)


@contextmanager
def _removing_on_signal(folder: Path) -> Iterator[None]:
    """A Python handler would wait until Polars returns, so a thread watches for the signal."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    with ExitStack() as undo:
        reader, writer = socket.socketpair()
        undo.enter_context(reader)
        # Signals that the caller ignores, as `nohup` does, stay ignored.
        numbers = [number for number in _STOP_SIGNALS if signal.getsignal(number) == signal.SIG_DFL]
        watcher = threading.Thread(target=_watch, args=(reader, numbers, folder), daemon=True)
        watcher.start()
        undo.callback(watcher.join)
        undo.enter_context(writer).setblocking(False)
        undo.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(writer.fileno()))
        for number in numbers:
            undo.callback(signal.signal, number, signal.signal(number, lambda *_: None))
        yield


def _watch(signals: socket.socket, numbers: list[signal.Signals], folder: Path) -> None:
    while received := signals.recv(1):
        if received[0] in numbers:
            # Under a new name, the job can add no more files to it.
            with suppress(OSError):
                folder = folder.rename(f"{folder}-stopped")
            shutil.rmtree(folder, ignore_errors=True)
            os._exit(128 + received[0])
