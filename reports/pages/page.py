"""A self-contained HTML page, and its tables as CSV. The template escapes all text."""

import io
import re
from base64 import b64encode
from collections.abc import Callable, Iterable
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from matplotlib import pyplot as plt

from ...data.replacing import replaced
from ...inference.display import readable
from ...models.dose_response.doses import as_cell

_MOST_ROWS, _MOST_WHOLE = 30, 1000
_QUICK_PNG = {"compress_level": 3}
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_TEMPLATES = jinja2.Environment(loader=jinja2.PackageLoader(__package__ or "", ""), autoescape=True)


class Report:
    """It opens with the answer, then a verdict that lists any `problems`."""

    def __init__(
        self, title: str, answer: str, problems: Iterable[str], passed: str, basis: str = ""
    ) -> None:
        self.basis = basis  # what the answer was read from, which comes before it
        self.title, self.answer, self.passed = title, answer, passed
        self.problems = list(problems)
        self.code = ""  # Python that makes it again
        self._pictures: list[bytes] = []
        self.shown: dict[str, pd.DataFrame] = {}  # the tables as the page has them
        self._parts, self._exports = [], {}

    def section(self, heading: str) -> None:
        self._parts.append({"heading": heading})

    def bullets(self, items: Iterable[str]) -> None:
        self._parts.append({"bullets": list(items)})

    def verbatim(self, text: str) -> None:
        self._parts.append({"verbatim": text})

    def script(self) -> None:
        """Show the `code` here."""
        self._parts.append({"script": True})

    def signatures(self, *roles: str) -> None:
        self._parts.append({"signers": roles})

    def export(self, name: str, make: Callable[[], pd.DataFrame]) -> None:
        """Keep a table for `save_tables`. It is not worked out until then."""
        self._exports[name] = make

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        return {name: _flat(make()) for name, make in self._exports.items()}

    def table(
        self,
        name: str,
        data: pd.DataFrame,
        caption: str,
        whole: bool = False,
        what: str = "estimate",
    ) -> None:
        """Show a table, or unless `whole` the start of a long one, and keep it for export.

        `what` heads its column of estimates.
        """
        self.export(name, lambda: data)
        most = _MOST_WHOLE if whole else _MOST_ROWS
        if len(data) > most:
            caption += f" The first {most} of {len(data):,} rows; {name}.csv has them all."
        self.shown[name] = readable(data.head(most), what)
        self._show(self.shown[name], caption)

    def laid_out(
        self, name: str, data: pd.DataFrame, caption: str, layouts: Iterable[pd.DataFrame]
    ) -> None:
        """Keep a table's numbers for export, and show its `layouts` under one caption."""
        self.export(name, lambda: data)
        for k, layout in enumerate(layouts):
            self._show(_flat(layout), "" if k else caption)

    def _show(self, shown: pd.DataFrame, caption: str) -> None:
        rows = shown.astype(object).fillna("").astype(str).to_numpy().tolist()
        self._parts.append({"caption": caption, "headers": list(shown), "rows": rows})

    def figure(self, figure: Any, caption: str, main: bool = False) -> None:
        figure.savefig(stream := io.BytesIO(), format="png", dpi=110, pil_kwargs=dict(_QUICK_PNG))
        plt.close(figure)
        self._pictures += [stream.getvalue()] * main
        self._parts.append({"caption": caption, "png": b64encode(stream.getvalue()).decode()})

    @property
    def html(self) -> str:
        return _TEMPLATES.get_template("page.html").render(vars(self), parts=self._parts)

    def save(self, path: str | PathLike[str]) -> None:
        with replaced(path) as partial:
            partial.write_text(self.html, "utf-8")

    def save_pictures(self, path: str | PathLike[str]) -> None:
        """Write the main pictures as one PNG, each under the last."""
        pictures = [plt.imread(io.BytesIO(x)) for x in self._pictures]
        width = max(x.shape[1] for x in pictures)
        pads = [((0, 0), (0, width - x.shape[1]), (0, 0)) for x in pictures]
        padded = [np.pad(x, y, constant_values=1) for x, y in zip(pictures, pads, strict=True)]
        plt.imsave(path, np.vstack(padded), pil_kwargs=dict(_QUICK_PNG))

    def save_tables(self, folder: str | PathLike[str]) -> None:
        """Write each table as NAME.csv. Text that a spreadsheet would run gets a leading quote."""
        for name, table in self.tables.items():
            words = table.select_dtypes(exclude=[np.number, bool])
            safe = table.assign(**{str(column): words[column].map(_inert) for column in words})
            with replaced(Path(folder) / f"{name}.csv") as partial:
                safe.rename(columns=_inert).to_csv(partial, index=False)


def _flat(table: pd.DataFrame) -> pd.DataFrame:
    flat = table.reset_index().rename_axis(columns=None)
    combined = "dose" in flat and flat["dose"].dtype == object
    return flat.assign(dose=flat["dose"].map(as_cell)) if combined else flat


def _inert(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value
