"""The population models that users build."""

from collections.abc import Mapping
from numbers import Real
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from ...data import DataError, Study
from ...data.errors import name_rows
from ...data.pk.covariates import without_groups_of
from ...data.recipes import remembered
from ..arrays import Array
from ..compiled.portable import Portable
from ..priors import Prior, declare
from .classic import ClassicForm
from .distribution import Depth, PopulationNormal
from .kinetic.axis import SHIFT_SITES
from .kinetic.covariates import Chosen, Covariates
from .kinetic.graph import observe, working
from .kinetic.hierarchy import COVARIATE_SD, Design, Hierarchy
from .kinetic.parameters import ACTS_ON
from .kinetic.profiles import Profiles
from .rows import coded_rows, empty_before_dose, group_labels, kernel_order, starts
from .scales import SCALES, ScaleName
from .time_axis import TimeAxis

MOST_SUBJECTS = 10_000


class PopulationGP(Portable):
    """Each subject has a response to a unit dose, and their doses add up.

    `Hierarchy` gives the formula and names the parameters. `priors` replaces any of them with a
    number, a `.dist()` or a function of the name. `poles` fixes the shift's two poles, on a time
    axis of length 1. `time_axis` is "log", "sqrt", "linear" or a rising function of time. `scale`
    is that of the noise: "log" or "linear".

    `covariates` names columns of `study.covariates`. A positive number acts as a power, any other
    number linearly in the log, and text or two values as a category; or map each name to "power",
    "linear" or "category".

    `pymc` is the PyMC model. Its observed variable, "y", lists `rows`, in the study's order.
    `sorted_rows` are the same in the solver's order, which does not depend on the source's.
    """

    form: Any
    design: Design
    starts: Array
    kind = "default"
    lost_priors: tuple[str, ...] = ()  # replaced before a fit was saved, and not given on loading
    options: dict[str, Any]

    @remembered
    def __init__(
        self,
        study: Study,
        *,
        covariates: Chosen | str = (),
        priors: Mapping[str, Prior] | None = None,
        poles: tuple[float, float] | None = None,
        time_axis: TimeAxis = "log",
        scale: ScaleName = "log",
    ) -> None:
        if poles is not None and not (len(poles) == 2 and max(poles) < 0):
            raise ValueError(f"poles must be two negative numbers, not {poles}")
        self.options = {"poles": poles, "time_axis": time_axis, "scale": scale}
        covariates = [covariates] if isinstance(covariates, str) else covariates
        if len(covariates):
            covariates = dict(covariates) if isinstance(covariates, Mapping) else list(covariates)
            self.options["covariates"] = covariates
            study = without_groups_of(study, covariates)
        rows = self._coded(study, scale)
        if len(self.subjects) > MOST_SUBJECTS:
            raise DataError(f"the default model takes at most {MOST_SUBJECTS:,} subjects")
        profiles = Profiles(study, rows, self.subjects)
        coded = Covariates(study, covariates, self.subjects)
        self.notes += tuple(coded.notes)
        self.form = Hierarchy(profiles, coded, empty_before_dose(study), self.options)
        self.profiles = profiles.own[["subject", "group", "dose"]].reset_index(drop=True)
        rows = profiles.rows.assign(scale=1.0)
        rows["occasion"] = rows["studied"] = rows["history"]
        rows["dose"] = self.profiles["dose"].to_numpy()[rows["profile"]]
        self._keep(rows, self.form.reached, profiles.starts(self.form.carried))
        self.design = self.form.design(self.rows)
        if not profiles.regular.all():
            note = "Dosing histories differ, so the population's curve is that of a single dose"
            self.notes += (f"{note}, and a subject's runs from their first.",)
        groups = [""] if self.groups is None else self.groups
        coords = {"subject": self.subjects, "site": SHIFT_SITES.round(3), "group": groups}
        coords |= {"occasion": range(self.design.occasions), "coefficient": self.form.shared.index}
        coords |= {"covariate": coded.labels, "acts_on": ACTS_ON[: 2 + self.form.absorbs]}
        # The sweep works with logs, so an SD that is fixed at 0 is fixed very near it.
        chosen = ({"covariate_sd": COVARIATE_SD} if coded.labels else {}) | dict(priors or {})
        for name in (x for x, y in chosen.items() if isinstance(y, Real) and y == 0):
            chosen[name] = 1e-6 if name.endswith("_sd") else 0.0
        with self._declared(chosen, coords):
            observe(self.form, self.parameters, self.design, self.rows)
        vars(self.pymc)["population"] = SimpleNamespace(**vars(self))  # for `PopulationGibbs`

    @staticmethod
    @remembered
    def classic(
        study: Study,
        *,
        cv: float | None = None,
        sd: Any = None,
        precision_prior: tuple[float, float] | None = None,
        priors: Mapping[str, Prior] | None = None,
        poles: tuple[float, float] = (-2.0, -2.0),
        time_axis: TimeAxis = "log",
        scale: ScaleName = "linear",
        initial_typical: Any = None,
        initial_shift: Any = None,
    ) -> ClassicGP:
        """The model of Neve, De Nicolao and Marchesi: y = z̄(u) + z̃(u) + v, with u = ln(t + 1).

        z̄ is an integrated Wiener process with variance λ̄² (`lambda2_typical`), and z̃ a two-pole
        process with variance λ̃² (`lambda2_shift`). They start from the covariances λ̄²
        `initial_typical` and λ̃² `initial_shift`, by default 0. Doses and groups play no part.

        The SD of v is `cv` |y| (by default 0.1 |y|), or `sd`: a number, or one for each row of
        `study.samples`. Both 1/λ² have the Gamma prior `precision_prior`, (shape, rate). Its
        default is (0.1, 0.01 max y² / max u³).
        """
        if cv is not None and sd is not None:
            raise ValueError("give cv or sd, not both")
        if len(poles) != 2 or not max(poles) <= 0:
            raise ValueError(f"poles must be two numbers, neither positive, not {poles}")
        if sd is not None and np.shape(sd) not in ((), (len(study.samples),)):
            raise DataError(f"sd needs one value for each of the {len(study.samples)} samples")
        options = {"cv": 0.1 if cv is None and sd is None else cv, "sd": sd, "poles": poles}
        options |= {"precision_prior": precision_prior, "time_axis": time_axis, "scale": scale}
        options |= {"initial_typical": initial_typical, "initial_shift": initial_shift}
        return ClassicGP(study, priors or {}, options)

    def _coded(self, study: Study, scale: ScaleName) -> pd.DataFrame:
        if not isinstance(study, Study):
            raise TypeError("a model takes a Study: pass the table to read_concentrations first")
        self.study = study
        self.groups = group_labels(study)
        rows, self.subjects, notes = coded_rows(study, scale)
        self.scale = SCALES[scale]
        self.notes = study.notes + notes
        return rows

    def _keep(self, rows: pd.DataFrame, kept: Array, starts: Array) -> None:
        self.starts = starts
        if not kept.any():
            raise DataError("no sample comes after a dose")
        if not kept.all():
            left_out = f"{name_rows(rows.index[~kept])} measured at time 0"
            self.notes += (f"Most profiles start at zero, so the model leaves out {left_out}.",)
        if "open" in starts:
            self.notes += (
                "The data do not show what happens before the first sample, so exposure starts "
                'there. To start at the dose, give route="bolus", "extravascular" or "infusion".',
            )
        # `sample` is a row's place in `sorted_rows`.
        self.rows = rows[kept].assign(sample=np.argsort(kernel_order(rows[kept])))

    @property
    def sorted_rows(self) -> pd.DataFrame:
        return self.rows.sort_values("sample")

    def _declared(self, priors: Mapping[str, Prior], coords: dict[str, Any]) -> pm.Model:
        """The PyMC model, with the parameters."""
        coords = coords | {"observation": self.rows["position"].to_numpy()}
        with pm.Model(coords=coords, model=None) as self.pymc:
            self.parameters = declare(self.form.priors(), priors)
        self.fixed = {name: x for name, x in priors.items() if isinstance(x, Real)}
        self.replaced = sorted(set(priors) - set(self.fixed))
        self.sampled = [rv.name for rv in self.pymc.free_RVs]
        return self.pymc

    def require_priors(self) -> None:
        if self.lost_priors:
            raise ValueError(
                f"the saved fit replaced the priors of {list(self.lost_priors)}, and a file cannot "
                "hold code: give them again, as PopulationFit.load(path, priors=...)"
            )

    def __repr__(self) -> str:
        size = f"{len(self.rows)} samples, {len(self.subjects)} subjects"
        return f"PopulationGP ({self.kind}, {self.scale.name} scale) of {self.study.name}: {size}"


class ClassicGP(PopulationGP):
    """What `PopulationGP.classic` makes."""

    kind = "classic"

    def __init__(self, study: Study, priors: Mapping[str, Prior], options: dict[str, Any]) -> None:
        self.options = options
        rows = self._coded(study, options["scale"])
        if (above := rows["side"] > 0).any():
            raise DataError(f"{name_rows(rows.index[above])}: the classic model has no upper limit")
        self.profiles = rows.groupby(["subject", "group"], as_index=False)[["dose"]].median()
        begin = starts(study, rows)
        early = (rows["time"] == 0).to_numpy() & (begin == "zero")[rows["group"]]
        self._keep(rows.assign(clock=rows["time"]), ~early, begin)
        if (sd := options["sd"]) is not None:
            sd = np.full(len(study.samples), sd, float)[self.sorted_rows["position"]]
        self.form = ClassicForm(self.sorted_rows, sd, options)
        with self._declared(priors, {}):
            self._observe(self.rows)

    def _observe(self, rows: pd.DataFrame) -> None:
        data = {name: working(name, column) for name, column in self.form.columns(rows).items()}
        terms = self.form.terms(data, self.parameters, pt)
        if len(censored := np.flatnonzero(rows["censored"])):
            self.pymc.add_coord("censored_observation", rows["position"].to_numpy()[censored])
            start = 0.3 * self.scale.relative(rows["value"].to_numpy()[censored])
            start = pm.Data("depth_start", start)
            terms["censored"] = working("censored_rows", censored)
            terms["depth"] = Depth("depth", start, dims="censored_observation")
        PopulationNormal(
            "y",
            order=working("order", np.argsort(rows["sample"].to_numpy())),
            subject=working("subject_code", rows["subject"]),
            profile=working("group_code", rows["group"]),
            observed=pm.Data("value", rows["value"].to_numpy(copy=True), dims="observation"),
            dims="observation",
            **terms,
        )
