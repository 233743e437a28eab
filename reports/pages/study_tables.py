"""The sections of a population report that depend on the study's design and its covariates."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from ...inference import PopulationFit
from ...inference.population.exposure import printed
from ...inference.population.exposure.designs import DAYS
from ..plots.covariates import draw_covariates
from .page import Report

_SIDE_BY_SIDE = 4  # groups, across a page
_MOST_SCREENED = 10


def blocks(wide: pd.DataFrame, keys: Any = None) -> Iterable[pd.DataFrame]:
    """A table with a column for each group, cut to a page's width, and apart for each of `keys`."""
    keys = np.zeros(wide.shape[1]) if keys is None else keys
    for key in pd.unique(keys):
        own: Any = wide.loc[:, keys == key]
        for first in range(0, own.shape[1], _SIDE_BY_SIDE):
            block = own.iloc[:, first : first + _SIDE_BY_SIDE]
            yield block[(block != "").any(axis=1)]


def add_study_tables(page: Report, result: PopulationFit) -> None:
    for name, table in result.study_tables.items():
        caption, wide = printed.study_table(name, table, result.study.label)
        shown = [wide]
        if name == "toxicokinetics":
            factors: Any = result.study.factors
            days = factors.loc[wide.columns].filter(DAYS).astype(str).agg(",".join, axis=1)
            shown = blocks(wide, days.to_numpy() if set(DAYS) & set(factors) else None)
        page.section(name.replace("_", " ").capitalize())
        page.laid_out(name, table, caption, shown)
        page.export(f"{name}_printed", wide.copy)


def add_parameters(page: Report, result: PopulationFit) -> None:
    exposure, spread = result.usual_exposure, result.between_subjects()
    caption = "The median subject's, and the geometric CV between subjects, with 95% intervals."
    if "clearance" in exposure.index.get_level_values("quantity"):
        caption += " Volume is that of the terminal phase."
        if result.study.route not in ("bolus", "infusion"):
            caption += " After an extravascular dose, it and clearance are over F."
    page.section("Parameters")
    page.laid_out("between_subjects", spread, caption, blocks(printed.parameters(exposure, spread)))


def add_covariates(page: Report, result: PopulationFit) -> None:
    fitted, screen = "covariates" in result.model.options, result.screen_covariates()
    if fitted or len(screen):
        page.section("Covariates")
    if fitted:
        effects = result.covariate_effects()
        caption = "Effects with 95% intervals. A star marks a clear effect."
        page.laid_out("covariate_effects", effects, caption, [printed.covariate_effects(effects)])
        caption = (
            "The same as ratios, at a number's 5th and 95th percentiles. The band is 0.8 to 1.25."
        )
        page.figure(draw_covariates(result, effects, None), caption)
    if len(screen):
        caption = "The share of subjects' differences that each unused column explains."
        if len(screen) > _MOST_SCREENED:
            caption += f" The strongest {_MOST_SCREENED}; covariate_screen.csv has them all."
        shown = printed.screen(screen.head(_MOST_SCREENED))
        page.laid_out("covariate_screen", screen, caption, [shown])
