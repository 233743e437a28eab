"""What simulated trials show about a design."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

_IN_A_TRIAL = {"subjects": "patients", "responses": "toxicities"}
_OVERALL = {
    "correct_selection": "correct, %",
    "acceptable_selection": "acceptable, %",
    "stopped_early": "stopped early, %",
    "overdosed": "overdosed",
    "duration": "duration",
}


def _for_each(dim: str, runs: xr.Dataset, table: Callable[..., pd.DataFrame]) -> pd.DataFrame:
    return pd.concat({x: table(runs.sel({dim: x})) for x in runs[dim].values.tolist()}, names=[dim])


def best_level(runs: xr.Dataset) -> int | None:
    """The level nearest the target that is no overdose, or -1 if all are; None with no target.

    Under a tradeoff, it is the acceptable level of highest true utility.
    """
    if "true_utility" in runs:
        utilities = runs["true_utility"].where(runs["acceptable"], -np.inf).to_numpy()
        return int(utilities.argmax()) if runs["acceptable"].any() else -1
    if (goal := runs.attrs.get("target_response")) is None:
        return None
    truth = runs["truth"].to_numpy()
    limit = runs.attrs.get("overdose_above", np.inf) if runs.attrs.get("escalation") else np.inf
    misses = np.where(truth > limit + 1e-9, np.inf, np.abs(truth - goal))
    return int(misses.round(9).argmin()) if np.isfinite(misses).any() else -1


def _levels_of(runs: xr.Dataset, name: str) -> Any:
    """Each dose's place, or -1 for none. A dose from a range counts at the nearest level."""
    doses, places = runs[name].to_numpy(), np.arange(runs.sizes["level"])
    if "drug" in runs.dims:
        found = np.full(doses.shape[:-1], -1)
        for place, level in zip(places, runs["level_dose"].to_numpy(), strict=True):
            found[(doses == level).all(axis=-1)] = place
        return found
    levels = runs["level"].to_numpy()
    return np.where(np.isnan(doses), -1, np.searchsorted((levels[1:] + levels[:-1]) / 2, doses))


def other_outcomes(runs: xr.Dataset) -> list[str]:
    return [str(x) for x in runs if f"true_{x}" in runs and "subject" in runs[x].dims]


def as_rivals(runs: xr.Dataset, name: str) -> xr.Dataset:
    """One design's runs, with a dimension for it."""
    shared = {x: values for x, values in runs.items() if "trial" not in values.dims}
    return runs.expand_dims(design=[name]).assign(shared)


def level_labels(runs: xr.Dataset) -> list[str]:
    return [x if isinstance(x, str) else f"{x:.4g}" for x in runs["level"].values.tolist()]


def operating_characteristics(runs: xr.Dataset) -> pd.DataFrame:
    """Each measure's `estimate` over trials, with its Monte Carlo error, `mcse`.

    By dose: the share of trials that select it, and its mean subjects and responses. Overall
    (dose NaN): trials with the correct selection, none, or an early stop; mean subjects, responses,
    overdosed subjects and duration; and the bias and RMSE of the target, if it is in range.

    Where every dose is an overdose, selecting none is correct. With two drugs or a tradeoff, an
    acceptable selection is one that is truly on target, or within the limits of both outcomes.
    """
    for dim in (x for x in ("scenario", "design") if x in runs.dims):
        return _for_each(dim, runs, operating_characteristics)
    response, levels, truth = (runs[x].to_numpy() for x in ("response", "level", "truth"))
    given, chosen = _levels_of(runs, "dose"), _levels_of(runs, "selected")
    treated = given >= 0
    each = {("selected", x): chosen == k for k, x in enumerate(levels)}
    each |= {("subjects", x): (given == k).sum(axis=1) for k, x in enumerate(levels)}
    outcomes = {"responses": response} | {x: runs[x].to_numpy() for x in other_outcomes(runs)}
    for name, values in outcomes.items():
        each |= {(name, x): np.sum(values, 1, where=given == k) for k, x in enumerate(levels)}
    overall: dict[str, Any] = {}
    if (best := best_level(runs)) is not None:  # a dose with the same truth is as good
        worth = runs.get("true_utility", runs["truth"]).to_numpy()
        as_good = (chosen >= 0) & (worth[chosen] == worth[best])
        overall["correct_selection"] = chosen < 0 if best < 0 else as_good
    if "acceptable" in runs:
        overall["acceptable_selection"] = (chosen >= 0) & runs["acceptable"].to_numpy()[chosen]
    overall |= {"no_selection": chosen < 0, "stopped_early": ~treated[:, -1]}
    overall["sample_size"] = treated.sum(axis=1)
    overall |= {f"total_{name}": np.nansum(values, axis=1) for name, values in outcomes.items()}
    if (limit := runs.attrs.get("overdose_above")) is not None:
        risks = truth[given] if "drug" in runs.dims else np.interp(runs["dose"], levels, truth)
        overall["overdosed"] = (treated & (risks > limit + 1e-9)).sum(axis=1)
    if "duration" in runs:
        overall["duration"] = runs["duration"].to_numpy()
    true_target = float(runs.get("true_target", runs.attrs.get("true_target", np.nan)))
    errors = runs["target"].dropna("trial").to_numpy() - true_target
    if np.isfinite(errors).any():
        overall |= {"target_bias": errors, "target_rmse": errors**2}
    each |= {(name, np.nan): x for name, x in overall.items()}
    values = np.array([[x.mean(), x.std() / np.sqrt(max(len(x) - 1, 1))] for x in each.values()])
    if "target_rmse" in overall and (rmse := np.sqrt(values[-1, 0])):
        values[-1] = rmse, values[-1, 1] / (2 * rmse)
    index = pd.MultiIndex.from_tuples(list(each), names=["measure", "dose"])
    return pd.DataFrame(values, index, ["estimate", "mcse"])


def simulation_table(runs: xr.Dataset) -> pd.DataFrame:
    """The table that a protocol prints: a column for each dose, and rows by scenario and design.

    Under "none" is the share of trials that select no dose. "all" has totals and overall measures.
    """
    if "scenario" in runs.dims:
        return _for_each("scenario", runs, simulation_table)
    names = {"selected": "selected, %", "subjects": "subjects", "responses": "responses"}
    names |= _IN_A_TRIAL if runs.attrs.get("escalation") else {}
    names |= {x: x for x in other_outcomes(runs)}
    labels = level_labels(runs)
    truth = "true toxicity" if runs.attrs.get("escalation") else "true response"
    rows = {("", truth): dict(zip(labels, runs["truth"].values, strict=True))}
    for name in (x for x in (*other_outcomes(runs), "utility") if f"true_{x}" in runs):
        rows["", f"true {name}"] = dict(zip(labels, runs[f"true_{name}"].values, strict=True))
    for design in runs["design"].values.tolist() if "design" in runs.dims else [""]:
        found = operating_characteristics(runs.sel(design=design) if design else runs)["estimate"]
        totals = {x: f"total_{x}" for x in names if x != "selected"} | {"subjects": "sample_size"}
        for measure, name in (names | _OVERALL).items():
            if measure in found:
                values = found[measure].to_numpy() * (100 if "%" in name else 1)
                columns = labels if measure in names else ["all"]
                rows[design, name] = dict(zip(columns, values, strict=True))
            if measure in totals:
                rows[design, name]["all"] = found[totals[measure]].item()
        rows[design, names["selected"]]["none"] = 100 * found["no_selection"].item()
    index = pd.MultiIndex.from_tuples(list(rows), names=["design", "measure"])
    table = pd.DataFrame(list(rows.values()), index, [*dict.fromkeys(labels), "none", "all"])
    return table if "design" in runs.dims else table.droplevel("design")
