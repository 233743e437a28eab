"""What the report of an assay that was averaged over shapes says."""

from collections.abc import Sequence
from itertools import batched
from typing import Any

import pandas as pd

from ...inference import AssayFit
from ...inference.display import INTERVAL, figure, interval
from ..plots.doses import curve_doses
from ..plots.responses import MOST_INTERVALS, MOST_PANELS, plot_dose_response, plot_effective_doses
from .answers import (
    Answer,
    Curves,
    add_answers,
    by_group,
    dose_answers,
    fit_answers,
    in_unit,
)
from .page import Report
from .sections import add_notes, add_record, digest

_PASSED = "The runs agree, the doses span the effect, and the curve fits each dose's own mean."
_MOST_SAID, _MOST_DRAWN = 6, 120


def assay_report(
    result: AssayFit, fractions: Sequence[float], risk: float, reference: Any
) -> Report:
    curves: Curves = result.fits if result.groups else {None: result.fits["all"]}
    responses = result.responses
    medians = [x.effective_dose().iloc[0] for x in result.fits.values()]
    halves = pd.DataFrame(medians, pd.Index(result.fits, name="group"))
    page = Report(
        f"Assay: {responses.name}",
        _opening(result, halves),
        result.problems,
        _PASSED,
        responses.account,
    )
    answers = [*dose_answers(curves, fractions, risk), _weights(result)]
    if len(curves) > 1 or reference is not None:
        answers += _comparisons(result, reference)
    answers += fit_answers(curves)
    caption = "What all shapes have. R-hat should be at most 1.01, and each ESS at least 400."
    answers.append(Answer("Diagnostics", "parameters", result.summary(), caption))
    if len(curves) <= _MOST_SAID:
        _add_curves(page, result)
        add_answers(page, answers)
    else:
        _add_summary(page, result, halves, answers)
        _add_curves(page, result)
        _add_exports(page, answers)
    page.export("curves", lambda: _curve_table(curves))
    add_notes(page, result.notes)
    rows = responses.outcomes if responses.tanks is None else responses.tanks
    page.export("outcomes", lambda: rows.rename_axis("row"))
    settings = _settings(result) | {"SHA-256 of the outcomes": digest(rows)}
    add_record(page, "Sigmoid curves with default priors, averaged by their evidence", settings)
    return page


def _opening(result: AssayFit, halves: pd.DataFrame) -> str:
    name, unit = result.quantity(), in_unit(result)
    rows = dict(halves.iterrows())
    if len(rows) <= _MOST_SAID:
        whose = {x: f" of “{x}”" if result.groups else "" for x in rows}
        return " ".join(f"The {name}{whose[x]} is {_estimate(rows[x], unit)}." for x in rows)
    within = {x: row["median"] for x, row in rows.items() if not _side(row)}
    if not within:
        return f"The {name} of each of the {len(rows)} curves is probably outside its doses."
    ends = (f(within, key=within.__getitem__) for f in (min, max))
    low, high = (f"{interval(rows[x], unit)} for “{x}”" for x in ends)
    outside = len(rows) - len(within)
    rest = f" For {outside} of them it is probably outside the doses." if outside else ""
    return f"Over {len(rows)} curves, the {name} runs from {low} to {high}.{rest}"


def _side(row: pd.Series) -> str:
    sides = {"p_below": "below the lowest dose", "p_above": "above the highest dose"}
    return next((said for chance, said in sides.items() if row[chance] > 0.5), "")


def _estimate(row: pd.Series, unit: str) -> str:
    if side := _side(row):
        ends = f"{figure(row['lower'])} to {figure(row['upper'])}{unit}"
        return f"probably {side} (95% interval {ends}, by extrapolation)"
    return interval(row, unit)


def _add_summary(
    page: Report, result: AssayFit, halves: pd.DataFrame, answers: list[Answer]
) -> None:
    """A row for each of many curves, then their EC50s from the lowest up."""
    tables = {x.name: x.table for x in answers if x.table is not None}
    name = result.quantity()
    table = halves[INTERVAL].copy()
    table["outside"] = [_side(row).partition(" ")[0] for _, row in halves.iterrows()]
    if "benchmark_doses" in tables:
        table["BMDL"] = tables["benchmark_doses"]["BMDL"].droplevel("risk")
    table["hill"] = tables["slopes"]["median"].xs("hill", level="slope")
    table["potency"] = tables["potency"]["median"]
    table["shape"] = tables["weights"].idxmax(axis=1)
    table["fit_p"] = tables["lack_of_fit"].min(axis=1)
    caption = (
        f"Each {name} with its 95% interval, and whether it is probably outside the doses; the "
        "benchmark dose's lower limit; the Hill slope; potency relative to "
        f"“{tables['potency']['reference'].iloc[0]}”; the likeliest shape; and the lesser p-value "
        "for lack of fit."
    )
    page.table("summary", table, caption, whole=True, what=name)
    ranked = list(halves["median"].sort_values(kind="stable").index[:_MOST_DRAWN])
    for groups in batched(ranked, MOST_INTERVALS, strict=False):
        caption = "From the lowest up. A hollow mark is probably outside that curve's doses."
        page.figure(plot_effective_doses(result, groups=groups), caption)


def _add_exports(page: Report, answers: list[Answer]) -> None:
    page.section("The tables in full")
    page.bullets(
        f"{x.section}, {x.name}.csv. {x.caption}" if x.name else x.caption for x in answers
    )
    for answer in answers:
        if answer.table is not None:
            page.export(answer.name, answer.table.copy)


def _add_curves(page: Report, result: AssayFit) -> None:
    names = list(result.fits)[:_MOST_DRAWN]
    page.section("The curves" if result.groups else "The curve")
    caption = (
        "The expected response with its 95% interval, beside each dose's mean (dots) and any "
        f"replicates (crosses). The dotted line is the {result.quantity()}."
    )
    for number, groups in enumerate(batched(names, MOST_PANELS, strict=False)):
        page.figure(plot_dose_response(result, groups=groups), caption, main=not number)
    if len(names) < len(result.fits):
        page.bullets([f"The first {len(names)} curves are drawn; curves.csv has them all."])


def _curve_table(curves: Curves) -> pd.DataFrame:
    size = 100 if len(curves) <= _MOST_SAID else 25
    return by_group(curves, lambda x: x.curve(curve_doses(x, size)).to_dataframe())


def _weights(result: AssayFit) -> Answer:
    table = result.weights if result.groups else result.weights.to_frame()
    caption = "Each shape's probability, by which the answers are averaged."
    return Answer("Shapes", "weights", table.round(3), caption, "share")


def _comparisons(result: AssayFit, reference: Any) -> list[Answer]:
    slopes = result.parallelism(reference).drop(columns=["mean", "sd"])
    reference = slopes["reference"].iloc[0]
    ratios = pd.DataFrame([result.potency(x, reference) for x in slopes.index], slopes.index)
    potency = (
        f"The {result.quantity()} of “{reference}” over each curve's, with a 95% interval: above "
        "1, less is needed. It holds at other effects only if the curves are parallel."
    )
    parallelism = (
        f"Each Hill slope over that of “{reference}”. Curves count as parallel unless the 95% "
        "interval excludes 1, so a wide interval shows little."
    )
    return [
        Answer(
            "Relative potency", "potency", ratios[INTERVAL].assign(reference=reference), potency
        ),
        Answer("Relative potency", "parallelism", slopes, parallelism),
    ]


def _settings(result: AssayFit) -> dict[str, Any]:
    first = next(iter(result.fits.values()))
    shapes = list(first.model_probabilities.index)
    return {
        "kind": first.model.outcomes,
        "shapes": ", ".join(shapes),
        "draws": len(first.runs[0].theta),
        "chains": len(first.runs) // len(shapes),
        "random_seed": result.seed,
    }
