"""What a population fit says of exposure."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from ...data import Regimen
from ...models import PopulationGP
from .curves.grids import (
    Kind,
)
from .curves.kinetic import KineticCurves
from .exposure import comparisons, crossovers, designs, ratios, tables, toxicokinetics, variability
from .exposure import covariates as covariate_tables
from .exposure.window import Time, Window


class ExposureQuestions:
    """The part of a `PopulationFit` that measures and compares its curves."""

    model: PopulationGP
    curves: Any
    regular: Any

    def _kinetic(self, regimen: Regimen | None = None) -> KineticCurves:
        if self.model.kind != "default":
            raise ValueError("this needs the default model: the classic has no doses or covariates")
        return self.curves.under(regimen)

    def exposure(
        self,
        start: Time = None,
        end: Time = None,
        *,
        by: Literal["population", "group", "subject"] | None = None,
        dose: float | None = None,
        regimen: Regimen | None = None,
        covariates: Mapping[str, Any] | None = None,
        level: float | None = None,
        kind: Kind = "mean",
        prob: float = 0.95,
    ) -> pd.DataFrame:
        """AUC, Cmax and Tmax from `start` to `end`; half-life; AUC to infinity, and the share of it
        that is extrapolated. The default model adds the trough, clearance, volume and more, and
        the time above a `level`.

        The window defaults to the dose and the last sample, or to a `regimen`'s last interval. `by`
        defaults to the groups, if any. Each row echoes its window, its dose and its kind. A
        population's half-life, clearance and volume are always its median subject's.
        """
        curves = self.curves if regimen is None and level is None else self._kinetic(regimen)
        window = Window(self.model, start, end, regimen, level)
        return tables.exposure(curves, window, by, dose, kind, prob, covariates)

    def between_subjects(
        self,
        start: Time = None,
        end: Time = None,
        *,
        dose: float | None = None,
        regimen: Regimen | None = None,
        covariates: Mapping[str, Any] | None = None,
        prob: float = 0.95,
    ) -> pd.DataFrame:
        """For each quantity of `exposure`, subjects' 5th, 50th and 95th percentiles, and their
        geometric CV in percent, with its interval."""
        curves, window = self._kinetic(regimen), Window(self.model, start, end, regimen)
        return variability.between_subjects(curves, window, dose, covariates, prob)

    def attainment(
        self,
        quantity: str,
        above: float | None = None,
        below: float | None = None,
        *,
        start: Time = None,
        end: Time = None,
        dose: float | None = None,
        regimen: Regimen | None = None,
        covariates: Mapping[str, Any] | None = None,
        level: float | None = None,
        prob: float = 0.95,
    ) -> pd.DataFrame:
        """The share of subjects for whom a quantity of `exposure` is `above` and `below` limits."""
        asked = self._kinetic(regimen), Window(self.model, start, end, regimen, level)
        return variability.attainment(*asked, dose, covariates, quantity, (above, below), prob)

    def covariate_effects(self, prob: float = 0.95) -> pd.DataFrame:
        """By covariate, its effect on clearance, volume and the time of absorption.

        That is an exponent for a positive number, and else a ratio: of a `level` to the
        `reference`, or for each unit. It is `real` if the interval excludes no effect.
        """
        return covariate_tables.effects(self._kinetic(), prob)

    def screen_covariates(self) -> pd.DataFrame:
        """For each unused column of `study.covariates`, the share of subjects' differences in
        clearance and volume that it explains, with a p-value, also adjusted by Holm's method."""
        return covariate_tables.screen(self._kinetic())

    def ratio(
        self,
        test: Any,
        reference: Any,
        start: Time = None,
        end: Time = None,
        *,
        kind: Kind = "mean",
        prob: float = 0.95,
    ) -> pd.DataFrame:
        """AUC and Cmax of `test` over `reference`: two groups, or two levels of a factor.

        Levels, such as "F" and "M" or days 28 and 1, are compared within each combination of the
        other factors, and then over "all" of them by the geometric mean. A crossover's ratio is
        within subjects, as in `bioequivalence`.
        """
        return ratios.ratio(self.curves, (test, reference), (start, end), kind, prob)

    def dose_exponent(
        self, start: Time = None, end: Time = None, *, kind: Kind = "mean", prob: float = 0.95
    ) -> pd.DataFrame:
        """β in exposure ∝ dose^β, for AUC and Cmax. 1 is proportional, and may be `assumed`."""
        return comparisons.dose_exponent(self.curves, (start, end), kind, prob)

    def dose_proportionality(
        self, start: Time = None, end: Time = None, *, kind: Kind = "mean", prob: float = 0.95
    ) -> pd.DataFrame:
        """For each step between dose levels: the dose ratio, the exposure ratio and β."""
        return comparisons.dose_proportionality(self.curves, (start, end), kind, prob)

    def toxicokinetics(
        self, start: Time = None, end: Time = None, *, kind: Kind = "mean", prob: float = 0.95
    ) -> pd.DataFrame:
        """Each group's AUC, Cmax and Tmax over one window, and its ratios by day, sex and dose."""
        return toxicokinetics.table(self._kinetic(), (start, end), kind, prob)

    def bioequivalence(
        self, test: Any = None, reference: Any = None, *, end: Time = None, prob: float = 0.9
    ) -> pd.DataFrame:
        """Geometric mean ratios within subjects, against 80% to 125%, beside the usual ANOVA's."""
        return crossovers.bioequivalence(self._kinetic(), test, reference, end, prob)

    def bioavailability(self, prob: float = 0.95) -> pd.DataFrame:
        """Absolute F of each extravascular group, beside the trapezoids' figure."""
        return crossovers.bioavailability(self._kinetic(), prob)

    @cached_property
    def usual_exposure(self) -> pd.DataFrame:
        """`exposure` with its defaults, which every display has."""
        return self.exposure()

    @cached_property
    def study_tables(self) -> dict[str, pd.DataFrame]:
        """By name, the answers of those of the four methods above that suit the study's design."""
        return designs.answered(self)

    @cached_property
    def departures(self) -> list[str]:
        """Where a dose or a day departs from linear, unchanging kinetics, in words."""
        return comparisons.departures(self.curves)

    def classical(self, by: str = "group", prob: float = 0.95) -> pd.DataFrame:
        """Our AUC beside Bailer's for each group, or beside the trapezoid for each subject.

        Those are NaN where the subjects' dosing histories differ.
        """
        table = tables.beside_classical(self.curves, by, prob)
        groups = self.model.profiles["group"] if by == "subject" else slice(None)
        theirs = table.columns.str.startswith(("bailer_", "trapezoid_"))
        table.loc[~self.regular[groups], theirs] = np.nan
        return table
