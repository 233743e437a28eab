"""The folder that a command writes."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any


def checked_folder(chosen: Path | None, name: str, inputs: Iterable[Path]) -> Path:
    """Refuse, before any work, a folder that holds an input: a table could overwrite it."""
    folder = chosen or Path(f"{name}-report")
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{folder} is a file: --output names a folder")
    for source in (path for path in inputs if path.exists() and folder.exists()):
        if any(source.samefile(x) for x in (folder, *folder.iterdir()) if x.exists()):
            raise ValueError(f"{folder} holds the input {source.name}: choose another --output")
    return folder


def write(report: Any, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    report.save(folder / "report.html")
    report.save_tables(folder)
    print(f"\nOpen {folder / 'report.html'}. Its tables are beside it, as CSV.")
