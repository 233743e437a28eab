"""What the report of an assay that was averaged over shapes says."""

from collections.abc import Sequence
from itertools import batched
from typing import Any

import pandas as pd

from ...inference import AssayFit
from ..plots.curves import MOST_INTERVALS, MOST_PANELS, plot_dose_response, plot_effective_doses
from .answers import Curves, add_doses, add_lack_of_fit, by_group, in_unit
from .page import Report, number
from .sections import add_notes, add_record, digest, interval

_PASSED = "The runs agree, the doses span the effect, and the curve fits each dose's own mean."
_MOST_SAID, _MOST_PROBLEMS, _MOST_DRAWN = 6, 10, 120


def assay_report(
    result: AssayFit, fractions: Sequence[float], risk: float, reference: Any
) -> Report:
    curves: Curves = result.curves if result.groups else {None: result.curves["all"]}
    problems = result.problems
    shown = problems[:_MOST_PROBLEMS]
    if more := len(problems) - len(shown):
        shown.append(f"{more} more are listed under Diagnostics.")
    responses = result.responses
    page = Report(f"Assay: {responses.name}", _answer(result), shown, _PASSED, responses.account)
    _add_curves(page, result)
    page.export("curves", lambda: by_group(curves, lambda x: x.curve().to_dataframe()))
    add_doses(page, curves, fractions, risk)
    page.section("Shapes")
    weights = result.weights if result.groups else result.weights.to_frame()
    caption = "Each shape's probability, by which the answers are averaged."
    page.table("weights", weights.round(3), caption, whole=True)
    if len(curves) > 1 or reference is not None:
        _add_comparisons(page, result, reference)
    add_lack_of_fit(page, curves)
    page.section("Diagnostics")
    page.bullets(problems[_MOST_PROBLEMS:])
    caption = "What all shapes have. R-hat should be at most 1.01, and each ESS at least 400."
    page.table("parameters", result.summary(), caption)
    add_notes(page, result.notes)
    rows = responses.outcomes if responses.tanks is None else responses.tanks
    page.export("outcomes", lambda: rows.rename_axis("row"))
    settings = _settings(result) | {"SHA-256 of the outcomes": digest(rows)}
    add_record(page, "Sigmoid curves with default priors, averaged by their evidence", settings)
    return page


def _answer(result: AssayFit) -> str:
    name, unit = result.quantity(), in_unit(result)
    rows = {x: curve.effective_dose().iloc[0] for x, curve in result.curves.items()}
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
        ends = f"{number(row['lower'])} to {number(row['upper'])}{unit}"
        return f"probably {side} (95% interval {ends}, by extrapolation)"
    return interval(row, unit)


def _add_curves(page: Report, result: AssayFit) -> None:
    names = list(result.curves)[:_MOST_DRAWN]
    if len(names) > _MOST_SAID:
        caption = "A hollow mark is probably outside that curve's doses."
        for groups in batched(names, MOST_INTERVALS, strict=False):
            page.figure(plot_effective_doses(result, groups=groups), caption)
    page.section("The curves" if result.groups else "The curve")
    caption = (
        "The expected response with its 95% interval, beside each dose's mean (dots) and any "
        f"replicates (crosses). The dotted line is the {result.quantity()}."
    )
    for groups in batched(names, MOST_PANELS, strict=False):
        page.figure(plot_dose_response(result, groups=groups), caption)
    if len(names) < len(result.curves):
        page.bullets([f"The first {len(names)} curves are drawn; curves.csv has them all."])


def _add_comparisons(page: Report, result: AssayFit, reference: Any) -> None:
    slopes = result.parallelism(reference)
    reference = slopes["reference"].iloc[0]
    page.section("Relative potency")
    table = pd.DataFrame([result.potency(x, reference) for x in slopes.index], slopes.index)
    table = table[["median", "lower", "upper"]].assign(reference=reference)
    caption = (
        f"The {result.quantity()} of “{reference}” over each curve's, with a 95% interval: above "
        "1, less is needed. It holds at other effects only if the curves are parallel."
    )
    page.table("potency", table, caption, whole=True)
    caption = (
        f"Each Hill slope over that of “{reference}”. Curves count as parallel unless the 95% "
        "interval excludes 1, so a wide interval shows little."
    )
    page.table("parallelism", slopes.drop(columns=["mean", "sd"]), caption, whole=True)


def _settings(result: AssayFit) -> dict[str, Any]:
    first = next(iter(result.curves.values()))
    shapes = list(first.model_probabilities.index)
    return {
        "kind": first.model.outcomes,
        "shapes": ", ".join(shapes),
        "draws": len(first.runs[0].theta),
        "chains": len(first.runs) // len(shapes),
        "random_seed": result.seed,
    }
