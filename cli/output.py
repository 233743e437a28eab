"""The folder that a command writes. Only files that an earlier run wrote there are replaced."""

import shutil
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ..data.replacing import interrupts_raised_after

_RECORD = ".posology-files"  # the SHA-256 and the name of each file that was written


def _entry(path: Path) -> str:
    return f"{sha256(path.read_bytes()).hexdigest()}  {path.name}"


class Output:
    """`names` are files that will be written, so that a clash is refused before any work."""

    def __init__(self, chosen: Path | None, name: str, inputs: Sequence[Path], *names: str) -> None:
        self.folder = chosen or Path(f"{name}-report")
        self._inputs = [path for path in inputs if path.exists()]
        if self.folder.exists() and not self.folder.is_dir():
            raise ValueError(f"{self.folder} is a file: --output names a folder")
        self._replaceable(["report.html", *names])

    def _replaceable(self, names: Iterable[str]) -> list[Path]:
        """The last report's files that nobody has changed. No other may have one of `names`."""
        record = self.folder / _RECORD
        entries = record.read_text("utf-8").splitlines() if record.exists() else []
        paths = [self.folder / Path(entry.partition("  ")[-1]).name for entry in entries]
        own = [x for x in paths if x.is_file() and not x.is_symlink() and _entry(x) in entries]
        own = [x for x in own if not any(map(x.samefile, self._inputs))]
        for path in (self.folder / name for name in names):
            if path.exists(follow_symlinks=False) and path not in own:
                problem = "is an input, or is not as posology wrote it"
                raise ValueError(f"{path} {problem}: move it, or choose another --output")
        return [*own, record] if record.exists() else own

    def write(self, report: Any, others: dict[str, Callable[[Path], Any]] | None = None) -> None:
        """Replace the last report with this one and the `others`, by name: all or nothing."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=self.folder, prefix=".posology-") as name:
            (new := Path(name) / "new").mkdir()
            report.save_tables(new)
            for file, save in {"report.html": report.save, **(others or {})}.items():
                save(new / file)
            written = sorted(new.iterdir())
            old = self._replaceable(path.name for path in written)
            (new / _RECORD).write_text("\n".join(map(_entry, written)), "utf-8")
            for path in (x for x in old if (new / x.name).exists()):
                shutil.copymode(path, new / path.name)
            moves = [(x, Path(name) / x.name) for x in old]
            moves += [(x, self.folder / x.name) for x in (new / _RECORD, *written)]
            with interrupts_raised_after(), ExitStack() as undo:
                for source, target in moves:
                    undo.callback(source.rename(target).rename, source)
                undo.pop_all()
        print(f"\nOpen {self.folder / 'report.html'}. Its tables are beside it, as CSV.")
