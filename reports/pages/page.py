"""A self-contained HTML page, and its tables as CSV. Users' text is always escaped here."""

import base64
import io
import re
from collections.abc import Callable, Iterable
from functools import cached_property
from html import escape
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import pyplot as plt

_MOST_ROWS = 80
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_CSS = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2530; max-width: 56rem; margin: 2rem auto;
  padding: 0 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.6rem; margin-bottom: .3rem }
h2 { font-size: 1.2rem; margin-top: 2.2rem; border-bottom: 1px solid #c9d3dc; break-after: avoid }
.answer { font-size: 1.2rem; margin: .5rem 0 }
.verdict { padding: .6rem 1rem; border-left: 6px solid #2d7a46; background: #eef6f0 }
.verdict.doubt { border-left: 6px double #b3560a; background: #fdf3e7 }
.verdict ul { margin: .3rem 0 }
figure { margin: 1rem 0; break-inside: avoid }
img { max-width: 100%; max-height: 52rem }
figcaption, .caption { color: #55616d; font-size: .9rem }
.caption { margin-bottom: .2rem; break-after: avoid }
.table { overflow-x: auto }
table { border-collapse: collapse; font-size: .85rem; font-variant-numeric: tabular-nums }
th, td { padding: .15rem .6rem; text-align: right; border-bottom: 1px solid #e3e8ed;
  overflow-wrap: normal }
tr { break-inside: avoid }
pre { background: #f4f6f8; padding: .6rem; white-space: pre-wrap; font-size: .85rem }
@media print { body { margin: 0; font-size: 10pt } .table { overflow: visible }
  img { max-height: 11cm } th, td { padding: .1rem .35rem } }
"""


def number(x: float) -> str:
    return f"{x:,.0f}" if 1000 <= abs(x) < 1e12 else f"{x:.4g}"


class Report:
    """It opens with the answer, then a verdict that lists any `problems`."""

    def __init__(self, title: str, answer: str, problems: Iterable[str], passed: str) -> None:
        self.title, self._exports, self.problems = title, {}, list(problems)
        if self.problems:
            verdict = (
                f'<div class="verdict doubt"><b>Treat this with care.</b>{_list(self.problems)}'
            )
        else:
            verdict = f'<div class="verdict"><b>No check failed.</b> {escape(passed)}'
        self._parts = [
            f'<h1>{escape(title)}</h1><p class="answer">{escape(answer)}</p>{verdict}</div>'
        ]

    def section(self, heading: str) -> None:
        self._parts.append(f"<h2>{escape(heading)}</h2>")

    def bullets(self, items: Iterable[str]) -> None:
        self._parts.append(_list(items))

    def verbatim(self, text: str) -> None:
        self._parts.append(f"<pre>{escape(text)}</pre>")

    def export(self, name: str, make: Callable[[], pd.DataFrame]) -> None:
        """Keep a table for `save_tables`. It is not worked out until then."""
        self._exports[name] = make

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        return {name: _flat(make()) for name, make in self._exports.items()}

    def table(self, name: str, whole: pd.DataFrame, caption: str) -> None:
        """Show a table, and keep it for export."""
        self.export(name, lambda: whole)
        table = _flat(whole)
        if len(table) > _MOST_ROWS:
            caption += f" The first {_MOST_ROWS} of {len(table):,} rows; {name}.csv has them all."
        shown = table.head(_MOST_ROWS).dropna(axis=1, how="all")
        html = shown.to_html(index=False, border=0, na_rep="", float_format=number, escape=True)
        self._parts.append(
            f'<p class="caption">{escape(caption)}</p><div class="table">{html}</div>'
        )

    def figure(self, figure: Any, caption: str) -> None:
        figure.savefig(stream := io.BytesIO(), format="png", dpi=110)
        plt.close(figure)
        source = f"data:image/png;base64,{base64.b64encode(stream.getvalue()).decode()}"
        caption = escape(caption)
        self._parts.append(
            f'<figure><img src="{source}" alt="{caption}">'
            f"<figcaption>{caption}</figcaption></figure>"
        )

    @property
    def html(self) -> str:
        policy = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
        return (
            f'<!doctype html><html lang="en"><head><meta charset="utf-8">'
            f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
            f'<meta name="viewport" content="width=device-width, initial-scale=1">'
            f"<title>{escape(self.title)}</title><style>{_CSS}</style></head>"
            f"<body>{chr(10).join(self._parts)}</body></html>"
        )

    def save(self, path: str | PathLike[str]) -> None:
        Path(path).write_text(self.html, "utf-8")

    def save_tables(self, folder: str | PathLike[str]) -> None:
        """Write each table as NAME.csv. Text that a spreadsheet would run gets a leading quote."""
        for name, table in self.tables.items():
            words = table.select_dtypes(exclude=[np.number, bool])
            safe = table.assign(**{str(column): words[column].map(_inert) for column in words})
            safe.rename(columns=_inert).to_csv(Path(folder) / f"{name}.csv", index=False)


def _flat(table: pd.DataFrame) -> pd.DataFrame:
    return table.reset_index().rename_axis(columns=None)


def _inert(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def _list(items: Iterable[str]) -> str:
    return "<ul>" + "".join(f"<li>{escape(item)}</li>" for item in items) + "</ul>"
