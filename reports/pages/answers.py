"""The sections that every assay's report has: ECx, benchmark dose, slope and lack of fit."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pandas as pd

from ..plots.doses import Fitted
from .page import Report

type Curves = Mapping[str | None, Fitted]  # by group, or under None if there are no groups

MOST_TABLED = 12  # curves; beyond them a report shows a summary, and exports the rest
INTERVAL = ["median", "lower", "upper"]
_OUTSIDE = {"p_below": 3, "p_above": 3}  # and their decimals


def by_group(curves: Curves, answer: Callable[[Any], pd.DataFrame]) -> pd.DataFrame:
    tables = {name: answer(curve) for name, curve in curves.items()}
    return tables[None] if None in tables else pd.concat(tables, names=["group"])


def add_table(page: Report, curves: Curves, name: str, table: pd.DataFrame, caption: str) -> None:
    if len(curves) <= MOST_TABLED:
        page.table(name, table, caption, whole=True)
    else:
        page.export(name, lambda: table)
        page.bullets([f"{name}.csv: {caption}"])


def in_unit(result: Any) -> str:
    """What follows a dose in a sentence."""
    unit = f" {result.units['dose']}" if "dose" in result.units else ""
    logged = getattr(getattr(result, "responses", None), "log_base", None)
    return f" in log{unit or ' dose'}" if logged else unit


def add_doses(page: Report, curves: Curves, fractions: Sequence[float], risk: float) -> None:
    first = next(iter(curves.values()))
    unit = f" Doses are in {first.units['dose']}." if "dose" in first.units else ""
    page.section("Effective doses")
    table = by_group(curves, lambda x: x.effective_dose(fractions).set_index("quantity"))
    caption = (
        "Each is that share of the way from the control to the plateau, with a 95% interval. "
        f"p_below and p_above are the probabilities that it lies outside the doses.{unit}"
    )
    table = table[[*INTERVAL, *_OUTSIDE]].round(_OUTSIDE)
    add_table(page, curves, "effective_doses", table, caption)
    _add_benchmark(page, curves, risk)
    if first.posterior.dose_range[0] >= 0:
        page.section("Slope")
        caption = f"At the {first.quantity(0.5)}, with a 95% interval."
        caption += " Probits are for a tenfold dose." * (first.model.outcomes == "binary")
        add_table(page, curves, "slopes", by_group(curves, lambda x: x.slope()[INTERVAL]), caption)


def _add_benchmark(page: Report, curves: Curves, risk: float) -> None:
    if not 0 < risk < 1:
        raise ValueError(f"risk must lie between 0 and 1, not {risk}")
    page.section("Benchmark dose")
    found, reasons = {}, set()
    for name, curve in curves.items():
        try:
            found[name] = curve.benchmark_dose(risk)
        except ValueError as error:  # one curve's control must not cost the others their answers
            reasons.add(str(error))
    if found:
        binary = next(iter(curves.values())).model.outcomes == "binary"
        change = "an extra risk" if binary else "a change from the control"
        table = pd.DataFrame(found.values(), pd.Index(found, name="group"))
        table = table[[*INTERVAL, *_OUTSIDE]].round(_OUTSIDE)
        table = table.rename(columns={"median": "BMD", "lower": "BMDL", "upper": "BMDU"})
        table = table.assign(risk=risk).set_index("risk", append=None not in found)
        caption = f"The dose of {change} of {100 * risk:g}%, with one-sided 95% limits."
        add_table(page, curves, "benchmark_doses", table, caption)
    whose = f" for {len(curves) - len(found)} of the curves" if found else ""
    page.bullets(f"There is no benchmark dose{whose}: {x}." for x in sorted(reasons))


def add_lack_of_fit(page: Report, curves: Curves) -> None:
    page.section("Lack of fit")
    checks = {name: x.lack_of_fit() for name, x in curves.items()}
    p_values = pd.DataFrame([x.attrs for x in checks.values()], pd.Index(checks, name="group"))
    means = checks[None] if None in checks else pd.concat(checks, names=["group"])
    meaning = (
        "A small p_value says that the doses' own means lie too far from the curve, and a small "
        "p_reversal that the response first moves the other way."
    )
    if None in checks:
        said = ", ".join(f"{name} {p:.2g}" for name, p in checks[None].attrs.items())
        page.table("dose_means", means, f"{meaning} Here: {said}.")
        page.export("lack_of_fit", lambda: p_values.set_index("p_value"))
    else:
        caption = f"{meaning} dose_means.csv has each mean."
        add_table(page, curves, "lack_of_fit", p_values, caption)
        page.export("dose_means", lambda: means)
