"""The answers as a study report prints them, with groups side by side and units in headers."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...display import INTERVAL, as_given, estimate, figure
from .crossovers import LIMITS

EXPOSURE = ("auc", "cmax", "c0", "tmax", "ctrough", "half_life", "auc_inf", "extrapolated")
PARAMETERS = ("clearance", "volume", "half_life", "mrt")
_NAMES = {
    "auc": "AUC",
    "cmax": "Cmax",
    "c0": "C0",
    "tmax": "Tmax",
    "ctrough": "Level at the end",
    "half_life": "Half-life",
    "auc_inf": "AUC to infinity",
    "extrapolated": "Extrapolated (%)",
    "clearance": "Clearance",
    "volume": "Volume",
    "mrt": "Mean residence time",
    "absorption_time": "Absorption time",
}
_ENDINGS = {"per_dose": "/ dose", "accumulation": "accumulation", "sex_ratio": "sex ratio"}
_ENDINGS |= {"dose_ratio": "over the dose below", "exponent": "dose exponent"}
_NAMES |= {f"{x}_{y}": f"{_NAMES[x]} {z}" for y, z in _ENDINGS.items() for x in ("auc", "cmax")}
_SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
_MOST_EXTRAPOLATED = 0.2


def name(quantity: Any, unit: str = "") -> str:
    return _NAMES[quantity] + f" ({unit})" * bool(unit)


def _estimates(
    table: pd.DataFrame, columns: Sequence[str] = INTERVAL, times: Any = 1, write: Any = estimate
) -> pd.Series:
    values = table[list(columns)].mul(times, axis=0).to_numpy(float)
    return pd.Series([write(*row) for row in values], table.index)


def _with_ends(column: str) -> list[str]:
    return [column, f"{column}_lower", f"{column}_upper"]


def auc_name(table: pd.DataFrame) -> str:
    """With the window as a subscript, if all the groups share one."""
    windows = table[["start", "end"]].drop_duplicates() if "start" in table else ()
    if len(windows) != 1 or not np.isfinite(ends := np.ravel(windows)).all():
        return "AUC"
    return "AUC{:.4g}₋{:.4g}".format(*ends).translate(_SUBSCRIPTS) if ends.max() < 1e4 else "AUC"


def _side_by_side(table: pd.DataFrame, cells: pd.Series, order: Sequence[str]) -> pd.DataFrame:
    """A row for each quantity that is in `order`, and a column for each group."""
    flat = table.assign(cell=cells).reset_index()
    flat = flat.assign(group=flat.get("group", "all subjects"), unit=flat.get("unit", ""))
    units = dict(zip(flat["quantity"], flat["unit"], strict=True))
    wide = flat.pivot(index="quantity", columns="group", values="cell")
    wide = wide.reindex(index=[x for x in order if x in units], columns=flat["group"].unique())
    names = {x: name(x, unit) for x, unit in units.items() if x in _NAMES}
    if "auc" in names:
        names["auc"] = names["auc"].replace("AUC", auc_name(flat[flat["quantity"] == "auc"]))
    return wide.rename(index=names).fillna("").rename_axis(columns=None)


def by_group(table: pd.DataFrame, quantities: Sequence[str] = tuple(_NAMES)) -> pd.DataFrame:
    """Those `quantities` of `exposure` or `toxicokinetics`."""
    share = table.index.get_level_values("quantity") == "extrapolated"
    return _side_by_side(table, _estimates(table, times=1 + 99 * share), quantities)


def exposure(
    table: pd.DataFrame, label: Callable[[str], str], quantities: Sequence[str] = EXPOSURE
) -> pd.DataFrame:
    """Under each group's dose and window. `label` gives a column's name with its unit."""
    wide = by_group(table, quantities)
    auc = table[table.index.get_level_values("quantity") == "auc"]
    heads: dict[str, list[str]] = {}
    if "dose" in auc:
        heads["Dose" + label("dose").removeprefix("dose")] = [f"{x:.4g}" for x in auc["dose"]]
    ends = zip(auc["start"], auc["end"], strict=True)
    heads["Window" + label("time").removeprefix("time")] = [f"{a:.4g} to {b:.4g}" for a, b in ends]
    above = pd.DataFrame(list(heads.values()), list(heads), wide.columns)
    return pd.concat([above, wide]).rename_axis("quantity")


def cautions(table: pd.DataFrame) -> list[str]:
    """Which of an `exposure`'s figures reach beyond the study."""
    found = [x for x in table.get("extrapolation", pd.Series()).unique() if x]
    shares = table["median"][table.index.get_level_values("quantity") == "extrapolated"]
    if shares.max() > _MOST_EXTRAPOLATED:
        found.append("Over 20% of AUC to infinity is extrapolated: rely on the AUC in the window.")
    return found


def curves(typical: xr.Dataset, label: Callable[[str], str]) -> pd.DataFrame:
    """A row for each time, and a column for each group."""
    table = typical.to_dataframe()
    cells = _estimates(table)
    wide = (
        cells.unstack("group", sort=False)
        if "group" in typical.dims
        else cells.to_frame("all subjects")
    )
    return wide.rename(index=as_given).rename_axis(index=label("time"), columns=None)


def parameters(table: pd.DataFrame, spread: pd.DataFrame) -> pd.DataFrame:
    """Those of `exposure`, and then the CVs of `between_subjects`."""
    cells = _estimates(spread, _with_ends("cv"))
    order = [*PARAMETERS[:3], "auc", "cmax"]
    cvs = _side_by_side(spread.assign(unit=""), cells, order).add_suffix(": CV (%)", axis=0)
    return pd.concat([by_group(table, PARAMETERS), cvs])


def dose_proportionality(table: pd.DataFrame) -> pd.DataFrame:
    wide = {"Dose ratio": table["dose_ratio"].xs("auc", level="quantity").map(figure)}
    for quantity in "auc", "cmax":
        own: Any = table.xs(quantity, level="quantity")
        for x in "ratio", "exponent":
            wide[f"{name(quantity)} {x}"] = _estimates(own, _with_ends(x))
    found = pd.DataFrame(wide)
    return found.droplevel(0) if set(found.index.get_level_values(0)) == {"all"} else found


def _against_limits(*percents: float) -> str:
    """With more decimals if rounding would hide on which side of a limit an end is."""
    if {figure(x) for x in percents[1:]} & {figure(100 * x) for x in LIMITS}:
        return "{:.2f} ({:.2f} to {:.2f})".format(*percents)
    return estimate(*percents)


def bioequivalence(table: pd.DataFrame) -> pd.DataFrame:
    wide = {}
    for prefix, centre, whose in ("", "median", "Model"), ("anova_", "ratio", "ANOVA"):
        columns = [prefix + x for x in (centre, "lower", "upper")]
        wide[f"{whose} ratio (%)"] = _estimates(table, columns, 100, _against_limits)
        verdicts = table[f"{prefix}equivalent"].astype(object).map({True: "yes", False: "no"})
        wide[f"{whose} passes"] = verdicts.fillna("")
        wide[f"{whose} CV (%)"] = table[f"{prefix}cv"].map(figure)
    found = pd.DataFrame(wide).assign(Design=table["design"], Subjects=table["subjects"])
    return found.rename(index=name, level="quantity")


def bioavailability(table: pd.DataFrame) -> pd.DataFrame:
    theirs = [f"anova_{x}" for x in ("ratio", "lower", "upper")]
    wide = {"Against": table["reference"], "Model F (%)": _estimates(table, times=100)}
    wide["Trapezoid F (%)"] = _estimates(table, theirs, 100)
    wide[name("extrapolated")] = (100 * table["extrapolated"]).map(figure)
    return pd.DataFrame(wide).assign(Design=table["design"], Subjects=table["subjects"])


def covariate_effects(table: pd.DataFrame) -> pd.DataFrame:
    """A row for each covariate, and a column for each quantity."""
    cells = _estimates(table) + table["real"].map({True: " *", False: ""})
    first = table.groupby(level="covariate", sort=False).first()
    kinds = first["kind"].where(
        first["level"] == "", first["level"] + " over " + first["reference"].astype(str)
    )
    wide = {name(x): cells.xs(x, level="quantity") for x in table.index.unique("quantity")}
    return pd.DataFrame({"Effect": kinds} | wide)


def screen(table: pd.DataFrame) -> pd.DataFrame:
    wide = {"Explained (%)": (100 * table["explained"]).map("{:.0f}".format)}
    wide["Adjusted p"] = table["p_adjusted"].map("{:.2g}".format)
    wide["Worth fitting"] = table["worth_fitting"].map({True: "yes", False: "no"})
    return pd.DataFrame(wide).rename(index=name, level="quantity")


def _window(table: pd.DataFrame, label: Callable[[str], str]) -> str:
    unit = label("time").removeprefix("time").replace("(", "").replace(")", "")
    ends = table["end"].drop_duplicates().map("{:.4g}".format)
    return f"from {table['start'].iloc[0]:.4g} to {' or '.join(ends)}{unit}"


def study_table(
    kind: str, table: pd.DataFrame, label: Callable[[str], str]
) -> tuple[str, pd.DataFrame]:
    """The caption and the layout of one of a fit's `study_tables`."""
    if kind == "bioavailability":
        caption = "Dose-normalised AUC to infinity over the intravenous one, with 95% intervals."
        return caption, bioavailability(table)
    window = _window(table, label)
    if kind == "bioequivalence":
        test, reference = table[["test", "reference"]].iloc[0]
        caption = (
            f"Geometric mean of “{test}” over “{reference}”, {window}, with 90% intervals. "
            "A ratio passes if its interval is within 80% to 125%."
        )
        return " ".join(
            [caption, *(_DESIGNS[x] for x in table["design"].unique())]
        ), bioequivalence(table)
    if kind == "dose_proportionality":
        caption = (
            f"Each step in dose, {window}, with 95% intervals. An exponent of 1 is proportional."
        )
        return caption, dose_proportionality(table)
    caption = f"The mean curve {window}, with 95% intervals."
    quantities = table.index.get_level_values("quantity")
    caption += " Accumulation is against the first day." * ("auc_accumulation" in quantities)
    if len(sexes := table[quantities == "auc_sex_ratio"]):
        caption += f" A sex ratio is “{sexes.index[0][0]}” over “{sexes['against'].iloc[0]}”"
        caption += ", and so on." if len(sexes) > 1 else "."
    return caption, by_group(table, [x for x in _NAMES if not x.endswith("_dose_ratio")])


_DESIGNS = {
    "crossover": "The ratio and the CV are within subjects, allowing for period.",
    "paired": "The ratio and the CV are within subjects. Period cannot be allowed for.",
    "parallel": "The design is parallel, so the ratio and the CV are between subjects.",
}
