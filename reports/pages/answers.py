"""The tables that every assay's report has: ECx, benchmark dose, slope and lack of fit."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import pandas as pd

from ...inference.display import INTERVAL
from ..plots.doses import Fitted, dose_label, log_base
from .page import Report

type Curves = Mapping[Any, Fitted]  # by group, or under None if there are no groups

_OUTSIDE = {"p_below": 3, "p_above": 3}  # and their decimals


class Answer(NamedTuple):
    """With no table, the caption says why."""

    section: str
    name: str
    table: pd.DataFrame | None
    caption: str
    what: str = "estimate"  # heads its estimates; or "share" if it has only probabilities


def add_answers(page: Report, answers: Iterable[Answer]) -> None:
    for section, own in groupby(answers, lambda x: x.section):
        page.section(section)
        for _, name, table, caption, what in own:
            if table is None:
                page.bullets([caption])
            else:
                page.table(name, table, caption, whole=True, what=what)


def by_group(curves: Mapping[Any, Any], answer: Callable[[Any], pd.DataFrame]) -> pd.DataFrame:
    tables = {name: answer(curve) for name, curve in curves.items()}
    return tables[None] if None in tables else pd.concat(tables, names=["group"])


def in_unit(result: Any) -> str:
    """What follows a dose in a sentence."""
    unit = f" {result.units['dose']}" if "dose" in result.units else ""
    return f" in log{unit or ' dose'}" if log_base(result) else unit


def dose_answers(curves: Curves, fractions: Sequence[float], risk: float) -> list[Answer]:
    first = next(iter(curves.values()))
    table = by_group(curves, lambda x: x.effective_dose(fractions).set_index("quantity"))
    caption = "Each is that share of the way from the control to the plateau."
    what = dose_label(first).replace(" (", " in ").removesuffix(")")
    found = [Answer("Effective doses", "effective_doses", _bounded(table), caption, what)]
    found += _benchmarks(curves, risk)
    if first.posterior.dose_range[0] >= 0 and not log_base(first):
        caption = f"At the {first.quantity(0.5)}."
        caption += " Probits are for a tenfold dose." * (first.model.outcomes == "binary")
        table = by_group(curves, lambda x: x.slope()[INTERVAL])
        found.append(Answer("Slope", "slopes", table, caption))
    return found


def _bounded(doses: pd.DataFrame) -> pd.DataFrame:
    return doses[[*INTERVAL, *_OUTSIDE]].round(_OUTSIDE)


def _benchmarks(curves: Curves, risk: float) -> list[Answer]:
    if not 0 < risk < 1:
        raise ValueError(f"risk must lie between 0 and 1, not {risk}")
    doses, reasons = {}, set()
    for name, curve in curves.items():
        try:
            doses[name] = curve.benchmark_dose(risk)
        except ValueError as error:  # one curve's control must not cost the others their answers
            reasons.add(str(error))
    whose = f" for {len(curves) - len(doses)} of the curves" if doses else ""
    said = [f"There is no benchmark dose{whose}: {x}." for x in sorted(reasons)]
    found = [Answer("Benchmark dose", "", None, x) for x in said]
    if doses:
        binary = next(iter(curves.values())).model.outcomes == "binary"
        change = "an extra risk" if binary else "a change from the control"
        table = _bounded(by_group(doses, lambda x: x.to_frame(risk).T.rename_axis("risk")))
        table = table.rename(columns={"median": "BMD", "lower": "BMDL", "upper": "BMDU"})
        caption = f"The dose of {change} of {100 * risk:g}%, with one-sided 95% limits."
        found.insert(0, Answer("Benchmark dose", "benchmark_doses", table, caption))
    return found


def fit_answers(curves: Curves) -> list[Answer]:
    checks = {name: x.lack_of_fit() for name, x in curves.items()}
    index = pd.Index(["all" if x is None else x for x in checks], name="group")
    p_values = pd.DataFrame([x.attrs for x in checks.values()], index)
    caption = (
        "A small p says that the doses' own means lie too far from the curve or, for a reversal, "
        "that the response first moves the other way."
    )
    means = by_group(checks, lambda x: x.round({"z": 2}))
    return [
        Answer("Lack of fit", "lack_of_fit", p_values, caption),
        Answer("Lack of fit", "dose_means", means, "Each dose's own mean beside the curve."),
    ]
