"""Numbers and tables as people read them: on a page, in a terminal or in a notebook."""

import math
from collections.abc import Iterable, Sequence
from html import escape
from shutil import get_terminal_size
from typing import Any

import pandas as pd

from ..models.dose_response.doses import as_cell

type Part = str | Sequence[str] | pd.DataFrame  # a paragraph, a list or a table

INTERVAL = ["median", "lower", "upper"]
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_CHANCES = {
    "p_under": "P(under)",
    "p_target": "P(on target)",
    "p_over": "P(overdose)",
    "p_below": "P(below the doses)",
    "p_above": "P(above the doses)",
    "p_outside": "P(outside the doses)",
    "p_wild": "P(wild)",
    "p_wild_subject": "P(wild subject)",
    "probability": "probability",
    "censored": "censored",
}
_P_VALUES = {"p_value": "p", "p_reversal": "p for a reversal", "fit_p": "p for lack of fit"}
_HEADERS = {
    "r_hat": "R-hat",
    "ess_bulk": "bulk ESS",
    "ess_tail": "tail ESS",
    "mcse_mean": "Monte Carlo error",
    "se": "SE",
    "dse": "SE of the difference",
    "elpd_diff": "difference",
    "p_loo": "effective parameters",
    "largest_k": "largest Pareto k",
    "z": "standard errors apart",
    "follow_up": "follow-up",
}
_DECIMALS = {"r_hat": 3, "ess_bulk": 0, "ess_tail": 0, "z": 1}
_GIVEN = {
    "dose",
    "time",
    "study_time",
    "concentration",
    "follow_up",
    "risk",
    "fraction",
    "start",
    "end",
}


def _decimals(x: float, digits: int) -> int:
    """Those that give so many significant figures. They are negative for a large number."""
    return digits - 1 - int(f"{x:.{digits - 1}e}".partition("e")[2])


def figure(x: float, decimals: int | None = None) -> str:
    """To three significant figures, by default."""
    if not math.isfinite(x):
        return "" if math.isnan(x) else "∞" if x > 0 else "-∞"
    if x == 0:
        return "0"
    if not 1e-5 <= abs(x) < 1e10:
        digits, _, power = f"{x:.2e}".partition("e")
        return f"{digits} × 10{str(int(power)).translate(_SUPERSCRIPTS)}"
    decimals = _decimals(x, 3) if decimals is None else decimals
    return f"{round(x, decimals) + 0.0:,.{max(decimals, 0)}f}"


def as_given(x: float) -> str:
    """A number that the user stated, such as a dose, which must not look like another."""
    return f"{x:,.10g}" if abs(x) >= 1e4 else "" if math.isnan(x) else f"{x:.6g}"


def _ends(median: float, lower: float, upper: float) -> str:
    """An end has no more decimals than the median, but two figures."""

    def end(x: float) -> str:
        if not (math.isfinite(x) and math.isfinite(median)):
            return figure(x)
        return figure(x, min(_decimals(x, 3), max(_decimals(median, 3), _decimals(x, 2))))

    return f"{end(lower)} to {end(upper)}"


def estimate(median: float, lower: float, upper: float) -> str:
    """As in "102 (90 to 117)"."""
    if not math.isfinite(median) or math.isnan(lower) or lower == upper:
        return figure(median)
    return f"{figure(median)} ({_ends(median, lower, upper)})"


def interval(row: Any, unit: str = "") -> str:
    """An estimate in a sentence."""
    return f"{figure(row['median'])}{unit} (95% interval {_ends(*(row[x] for x in INTERVAL))})"


def percent(x: float) -> str:
    return "" if pd.isna(x) else "<1%" if x < 0.005 else ">99%" if x > 0.995 else f"{x:.0%}"


def _cells(name: str, column: Any) -> Any:
    if column.dtype.kind == "b":
        return column.map({True: "yes", False: "no"})
    if column.dtype.kind != "f":
        return column.map(lambda x: "" if pd.isna(x) else str(as_cell(x)))
    if name in _CHANCES or name.startswith("P("):
        return column.map(percent)
    if name in _P_VALUES:
        return column.map(lambda p: "<0.001" if p < 1e-3 else f"{p:.2g}")
    if name in _DECIMALS:
        return column.map(lambda x: figure(x, _DECIMALS[name]))
    whole = (column.dropna() % 1 == 0).all() and not column.abs().max() > 1e6
    return column.map(as_given if whole or name in _GIVEN else figure)


def readable(table: pd.DataFrame, what: str = "estimate") -> pd.DataFrame:
    """Cells of text under plain headers. A summary's fields become one column, named `what`.

    If that is "share", every number is instead a probability.
    """
    flat = table.reset_index(drop=table.index.names == [None]).rename_axis(columns=None)
    if drugs := list(flat.filter(regex=r"^dose_\d+$")) * (table.index.names[:1] == ["dose_1"]):
        flat.insert(0, "dose", list(flat[drugs].itertuples(index=False, name=None)))
        flat = flat.drop(columns=drugs)
    if what == "share":
        flat = flat.assign(**{str(x): y.map(percent) for x, y in flat.select_dtypes(float).items()})
    if set(INTERVAL) <= set(flat):
        flat["median"] = [estimate(*x) for x in flat[INTERVAL].to_numpy(float)]
        flat = flat.drop(columns=["lower", "upper", "mean", "sd"], errors="ignore")
    flat = flat.dropna(axis=1, how="all") if len(flat) else flat
    names = _HEADERS | _CHANCES | _P_VALUES | {"median": f"{what} (95% interval)"}
    columns = {
        names.get(str(x), str(x).replace("_", " ")): _cells(str(x), y) for x, y in flat.items()
    }
    return pd.DataFrame(columns, flat.index, dtype=object)


def verdict(problems: Sequence[str]) -> list[Part]:
    return ["Treat this with care:", problems] if problems else ["No check failed."]


def as_text(parts: Iterable[Part]) -> str:
    width = max(get_terminal_size((160, 24)).columns, 60)
    lines = []
    for part in parts:
        if isinstance(part, pd.DataFrame):
            labelled = part.set_index(part.columns[0]).rename_axis(
                index=None, columns=part.columns[0]
            )
            lines += [
                labelled.to_string(line_width=width).replace("\\\n", "\n") if len(part) else "",
                "",
            ]
        else:
            lines += [part] if isinstance(part, str) else [f"  - {x}" for x in part]
    return "\n".join(lines).rstrip()


def as_html(parts: Iterable[Part]) -> str:
    """Every text is escaped, and a notebook is told not to take a $ in it for mathematics."""

    def html(part: Part) -> str:
        if isinstance(part, pd.DataFrame):
            return part.to_html(index=False, border=0, max_rows=60)
        if isinstance(part, str):
            return f"<p>{escape(part)}</p>"
        return f"<ul>{''.join(f'<li>{escape(x)}</li>' for x in part)}</ul>"

    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(map(html, parts))}</div>'


class Displayed:
    """A notebook shows its `overview`."""

    def overview(self) -> list[Part]:
        """The main answers and the verdict, as paragraphs, lists and tables of text."""
        raise NotImplementedError

    def _repr_html_(self) -> str:
        return as_html(self.overview())
