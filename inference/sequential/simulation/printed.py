"""Simulated trials' tables, as a page or a terminal prints them."""

import pandas as pd

from ...display import figure

_SHARES = {
    "correct_selection": "correct selection, %",
    "acceptable_selection": "acceptable selection, %",
    "no_selection": "no selection, %",
    "stopped_early": "stopped early, %",
}
_NAMES = {
    "overdosed": "subjects overdosed",
    "target_bias": "bias of the target",
    "target_rmse": "RMSE of the target",
}


def printed_table(table: pd.DataFrame, rivals: bool) -> pd.DataFrame:
    """A `simulation_table` as text. With no `rivals`, it does not name the design."""
    true = table.index.get_level_values("measure").str.startswith("true ")
    cells = table.map("{:.1f}".format)
    cells.loc[true] = table[true].map("{:.3g}".format)
    return cells.where(table.notna(), "").droplevel([] if rivals else ["design"])


def overall_table(characteristics: pd.DataFrame) -> pd.DataFrame:
    """The overall measures ± their Monte Carlo errors, with a column for each design."""
    table = characteristics[characteristics.index.get_level_values("dose").isna()].droplevel("dose")
    table = table.mul(1 + 99 * table.index.get_level_values("measure").isin(_SHARES), axis=0)
    cells = pd.Series([f"{figure(x)} ± {error:.2g}" for x, error in table.to_numpy()], table.index)
    names = {x: x.replace("_", " ") for x in table.index.unique("measure")} | _NAMES | _SHARES
    return cells.unstack("design", sort=False).rename(index=names, level="measure").fillna("")
