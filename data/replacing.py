"""Replace users' files whole or not at all, and take charge of Ctrl-C where it would do harm."""

import os
import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def interrupts_raised_after(meanwhile: type[BaseException] | None = None) -> Iterator[None]:
    """Ctrl-C in the block is raised when the block ends. It ends it early by `meanwhile`."""
    received = []

    def handler(*details: object) -> None:
        received.append(details)
        if meanwhile:
            raise meanwhile

    usual = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    with ExitStack() as stack:
        if usual and threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, handler))
        try:
            yield
        finally:
            if received:
                raise KeyboardInterrupt from None


@contextmanager
def replaced(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A path to write, which then replaces the file at `path`. Links and permissions stay."""
    target = Path(path).resolve()
    if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
        raise PermissionError(f"{path} is not a file that can be written")
    with TemporaryDirectory(dir=target.parent, prefix=".posology-") as folder:
        yield (partial := Path(folder) / target.name)
        if target.exists():
            shutil.copymode(target, partial)
        partial.replace(target)
