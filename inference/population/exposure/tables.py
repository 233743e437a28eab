"""A fit's exposure: for the population, its groups and its subjects, and comparisons of it."""

from typing import Any, Literal

import numpy as np
import pandas as pd

from ....data import DataError
from ....models import PopulationGP
from ....models.arrays import Array
from ..curves.gaussian import Curves
from ..curves.grids import Grid, Kind, group_code, subject_grid, typical_grid, uses_dose
from ..curves.newcomer import NewSubject
from .classical import bailer, trapezoid
from .comparisons import (
    COMPARED,
    compared_table,
    exponent_draws,
    factors,
    matched_groups,
    ratio_draws,
)
from .window import QUANTITIES, Window, exposure_table

_DRAWS = 2000
_HALF_LIFE = QUANTITIES.index("half_life")


class ExposureAnswers:
    """The part of `PopulationFit` that needs whole curves. Its draws follow the fit's seed."""

    model: PopulationGP
    curves: Curves
    seed: int

    def _typical_draws(
        self, window: Window, grid: Grid, kind: Kind, count: int = _DRAWS, pooled: bool = False
    ) -> Array:
        """(draw, curve, quantity). The half-life is always the median subject's."""
        groups, rng = grid.curves["group"].to_numpy(), np.random.default_rng([self.seed, 6])
        median, mean = self.curves.typical_draws(grid.rows, count, rng).reshape(
            2, count, len(groups), -1
        )
        if pooled:  # each group counts by its subjects
            shares = (
                self.model.profiles["group"].value_counts(normalize=True).sort_index().to_numpy()
            )
            means = shares @ (np.exp(mean) if window.log else mean)
            mean = (np.log(np.maximum(means, 1e-300)) if window.log else means)[:, None]
            median, groups = (shares @ median)[:, None], np.array([window.tail.argmin()])
        found = window.measure_draws(median, groups)
        if kind == "mean":
            found, half_life = window.measure_draws(mean, groups), found[..., _HALF_LIFE]
            found[..., _HALF_LIFE] = half_life
        return found

    def exposure(
        self,
        start: float | None = None,
        end: float | None = None,
        *,
        by: Literal["population", "group", "subject"] | None = None,
        dose: float | None = None,
        kind: Kind = "mean",
        prob: float = 0.95,
    ) -> pd.DataFrame:
        """AUC, Cmax and Tmax from `start` to `end`; half-life; AUC to infinity, and the share of it
        that is extrapolated. `Window` gives the rules outside the sampled times.

        The window defaults to the dose and the last sample. `by` defaults to the groups, if any.
        Each row echoes its window, its dose and its kind. A population's half-life is always its
        median subject's: a mean curve falls ever more slowly, as the slow subjects take over.
        """
        model, window = self.model, Window(self.model, start, end)
        by = by or ("population" if model.groups is None else "group")
        if by not in ("population", "group", "subject"):
            raise ValueError(f"by must be 'population', 'group' or 'subject', not {by!r}")
        pooled = by == "population" and model.groups is not None
        if by == "subject":
            if dose is not None:
                raise ValueError("a subject's exposure is at their own dose")
            grid = subject_grid(model, window.times, None)
            rng = np.random.default_rng([self.seed, 7])
            count = int(np.clip(100_000 // len(grid.curves), 300, _DRAWS))
            own = (
                pair[1]
                for pair in self.curves.joint(self.curves.nothing, grid.rows, kind, count, rng)
            )
            draws = window.measure_draws(own, grid.curves["group"].to_numpy())
        else:
            if pooled and dose is None and uses_dose(model):
                dose = float(model.profiles["dose"].median())
            grid = typical_grid(model, window.times, dose, kind)
            draws = self._typical_draws(window, grid, kind, pooled=pooled)
        curves = grid.curves.iloc[[int(window.tail.argmin())]] if pooled else grid.curves
        groups = curves["group"].to_numpy()
        labels = pd.DataFrame(
            {"kind": "subject" if by == "subject" else kind, "start": window.start[groups]}
        )
        labels = labels.assign(
            end=window.end[groups], **({"dose": curves["dose"].to_numpy()} if grid.has_dose else {})
        )
        keys = [model.subjects[curves["subject"]]] if by == "subject" else []
        keys += [] if model.groups is None or pooled else [model.groups[groups]]
        table = exposure_table(draws, labels.set_index(keys) if keys else labels, prob)
        if by != "subject":
            table.loc[table.index.get_level_values("quantity") == "half_life", "kind"] = "median"
        return table

    def _log_exposure(
        self, start: Any, end: Any, kind: Kind, doses: Any = None
    ) -> tuple[Array, Array]:
        """log AUC and log Cmax over a window that every group covers, and each curve's dose."""
        sampled = Window(self.model, None, None)
        start = max(sampled.origin.max(), start or 0.0)
        window = Window(self.model, start, sampled.last.min() if end is None else end)
        grid = typical_grid(self.model, window.times, None, kind)
        if doses is not None:
            curves = grid.curves.iloc[[0] * len(doses)].assign(dose=doses)
            grid = Grid(curves, window.times, {}, (), True)
        draws = self._typical_draws(window, grid, kind)[..., : len(COMPARED)]
        return np.log(np.maximum(draws, 1e-300)), grid.curves["dose"].to_numpy()

    def ratio(
        self,
        test: Any,
        reference: Any,
        start: float | None = None,
        end: float | None = None,
        *,
        kind: Kind = "mean",
        prob: float = 0.95,
    ) -> pd.DataFrame:
        """AUC and Cmax of `test` over `reference`: two groups, or two levels of a factor.

        Levels, such as "F" and "M" or days 28 and 1, are compared within each combination of the
        other factors, and then over "all" of them by the geometric mean.
        """
        pairs = matched_groups(self.model, test, reference)
        draws = ratio_draws(self._log_exposure(start, end, kind)[0], pairs)
        return pd.concat(
            {name: compared_table(x, prob) for name, x in draws.items()}, names=["within"]
        ).assign(kind=kind)

    def dose_exponent(
        self,
        start: float | None = None,
        end: float | None = None,
        *,
        kind: Kind = "mean",
        prob: float = 0.95,
    ) -> pd.DataFrame:
        """β in exposure ∝ dose^β, for AUC and Cmax. 1 is dose proportionality."""
        model, doses = self.model, self.model.profiles["dose"]
        if not uses_dose(model):
            raise DataError("a dose exponent needs the default model and a study with doses")
        if model.groups is not None and "dose" in (table := factors(model)):
            strata = table.drop(columns="dose").astype(str).apply(",".join, axis=1).to_numpy()
            draws = exponent_draws(
                *self._log_exposure(start, end, kind),
                strata if table.shape[1] > 1 else np.zeros(len(table)),
            )
        else:
            draws = exponent_draws(
                *self._log_exposure(start, end, kind, [doses.min(), doses.max()]), np.zeros(2)
            )
        return compared_table(draws, prob).assign(kind=kind)

    def classical(
        self, by: Literal["group", "subject"] = "group", prob: float = 0.95
    ) -> pd.DataFrame:
        """Our AUC beside Bailer's for each group, or beside the trapezoid for each subject."""
        model = self.model
        ours = self.exposure(by="subject" if by == "subject" else None, prob=prob)
        ours = ours[ours.index.get_level_values("quantity") == "auc"][
            ["median", "lower", "upper", "start", "end"]
        ]
        ours = (
            ours.droplevel("quantity")
            if ours.index.nlevels > 1
            else ours.set_axis(pd.Index(["all"], name="group"))
        )
        if by == "subject":
            name, theirs = "trapezoid", trapezoid(model.study)[["auc", "start", "end"]]
        else:
            name, theirs = "bailer", bailer(model.study, prob, from_zero="zero" in model.starts)
        return ours.join(
            theirs.filter(["auc", "lower", "upper", "start", "end"]).add_prefix(f"{name}_")
        )

    def new_subject(
        self,
        times: Any = (),
        concentrations: Any = (),
        *,
        censored: Any = False,
        dose: float | None = None,
        group: Any = None,
    ) -> NewSubject:
        """A subject outside the study, from their samples. A `censored` value is the limit."""
        code = group_code(self.model, group)
        given = typical_grid(self.model, np.zeros(1), dose, "mean").curves["dose"].iloc[code]
        return NewSubject(
            self.curves, times, concentrations, censored, code, float(given), self.seed
        )

    def best_times(
        self, count: int, *, dose: float | None = None, group: Any = None, **options: Any
    ) -> pd.Series:
        """The best `count` sampling times for a new subject's AUC. See `NewSubject.best_times`."""
        return self.new_subject(dose=dose, group=group).best_times(count, **options)
