"""A fitted population model, and the questions it answers."""

from collections.abc import Mapping
from functools import cached_property
from os import PathLike
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import xarray as xr

from ...data import DataError, Regimen
from ...models import PopulationGP
from ...models.arrays import Array
from ..diagnostics import Diagnosed, convergence_problems, diagnose, leave_one_out, scalar_draws
from ..display import Displayed, Part, as_text
from ..provenance import described_priors
from ..summaries import FIELDS
from . import overview, storage
from .checks import agreement, pointwise, replicates
from .checks.extrapolation import extrapolations
from .checks.problems import model_problems
from .checks.sensitivity import prior_sensitivity
from .curves.gaussian import Curves
from .curves.grids import (
    Grid,
    Kind,
    as_asked,
    checked_times,
    prediction_rows,
    subject_grid,
    typical_grid,
)
from .curves.kinetic import KineticCurves
from .curves.newcomer import GaussianSubject, NewSubject
from .curves.patient import KineticSubject
from .questions import ExposureQuestions


class PopulationFit(ExposureQuestions, Diagnosed, Displayed):
    """The posterior of a `PopulationGP`. `idata` is its ArviZ data, from `fit` or `pm.sample`.

    Summaries are in the study's units, with the median, an equal-tailed interval of probability
    `prob`, the mean and the SD.
    """

    def __init__(self, model: PopulationGP, idata: xr.DataTree) -> None:
        self.model, self.idata = model, idata
        self.study, self.notes = model.study, model.notes
        self.subjects, self.groups = model.subjects, model.groups
        self.seed = int(idata.attrs.get("random_seed", 0))
        self._scale = model.scale
        self._deferred = None
        if "log_likelihood" not in idata.children:
            idata["log_likelihood"] = pointwise.deferred_log_likelihood(self)
            self._deferred = idata["log_likelihood"]

    @cached_property
    def curves(self) -> Any:
        kind = KineticCurves if self.model.kind == "default" else Curves
        return kind(self.model, self.idata["posterior"].to_dataset(), self.seed)

    def __reduce__(self) -> Any:
        lazy = [name for name, group in self.idata.children.items() if group is self._deferred]
        return type(self), (self.model, self.idata.drop_nodes(lazy))

    @property
    def samples(self) -> pd.DataFrame:
        """The study's samples that the model uses."""
        return self.study.samples.iloc[self.model.rows["position"]]

    @property
    def regular(self) -> Array:
        """For each group, whether its curve is that of its samples, and not of a single dose."""
        if self.model.kind == "default":
            return self.model.form.profiles.regular
        return np.ones(len(self.model.starts), bool)

    @property
    def timeline(self) -> pd.DataFrame:
        """The `samples`, with subject and group as codes, and their `position` in the study.

        `clock` is the time on the subject's curve, or NaN off it. `time` is that on the group's.
        `side` is -1 below a limit, and 1 above one.
        """
        return self.model.rows[["position", "subject", "group", "time", "clock", "side"]]

    def dose_times(self, subject: int, group: int) -> tuple[Array, Array]:
        """When each dose starts and stops on a subject's curve. Both arguments are codes."""
        profiles = self.model.form.profiles
        own = profiles.own.set_index(["subject", "group"]).loc[subject, group]
        doses = profiles.doses[profiles.doses["history"] == own["history"]]
        starts = doses["time"].to_numpy() - own["origin"]
        return starts, starts + doses["duration"].to_numpy()

    @property
    def first_time(self) -> float:
        """Where the curves begin: at the dose if all rise from zero, or at the first sample."""
        return 0.0 if (self.model.starts == "zero").all() else self.samples["time"].min()

    @property
    def settings(self) -> dict[str, Any]:
        """With the study, what gives this fit again."""
        model, sizes = self.model, self.idata["posterior"].sizes
        found = {name: self.idata.attrs.get(name) for name in ("sampler", "random_seed")}
        found |= {"chains": sizes["chain"], "draws": sizes["draw"]} | model.options | model.fixed
        return found | ({} if model.lost_priors else described_priors(model.pymc, model.sampled))

    @property
    def recipe(self) -> str | None:  # pyright: ignore[reportIncompatibleVariableOverride]
        """The call that gives it again. It is kept in `idata`, and so in a saved fit."""
        return self.idata.attrs.get("recipe")

    @recipe.setter
    def recipe(self, code: str) -> None:  # pyright: ignore[reportIncompatibleVariableOverride]
        self.idata.attrs["recipe"] = code

    @cached_property
    def parameters(self) -> dict[str, Array]:
        return scalar_draws({x: np.asarray(self.idata["posterior"][x]) for x in self.model.sampled})

    @property
    def convergence_problems(self) -> list[str]:
        table = self.diagnostics
        if self.model.kind == "default":
            table = pd.concat([table, diagnose(self.curves.landmarks())])
        found = convergence_problems(table, "Take more draws.")
        stats: Any = self.idata.get("sample_stats") or {}
        if "diverging" in stats and (count := int(stats["diverging"].sum())):
            found.append(f"NUTS diverged {count} times. Raise target_accept, or use Gibbs.")
        return found

    @cached_property
    def model_problems(self) -> list[str]:
        return model_problems(self.curves, self.parameters)

    @cached_property
    def problems(self) -> list[str]:  # pyright: ignore[reportIncompatibleMethodOverride]
        """Reasons not to trust the answers, in words. Empty if there are none.

        The classic model's predictive check can take longer than its fit, so `fit` leaves that out.
        """
        found = self.convergence_problems + self.model_problems
        if self.model.kind == "default":
            return found
        return found + replicates.problems(self.predictive_check())

    def _under(self, regimen: Regimen | None) -> Any:
        return self.curves if regimen is None else self._kinetic(regimen)

    def typical(
        self,
        times: Any,
        *,
        dose: float | None = None,
        regimen: Regimen | None = None,
        covariates: Mapping[str, Any] | None = None,
        kind: Kind = "mean",
        prob: float = 0.95,
    ) -> xr.Dataset:
        """The population's curve over time, and over groups if there are any.

        `kind` is "mean", the average over subjects, or "median", the curve of the median subject.
        `dose` defaults to each group's own, or else to the median dose. Under a `regimen`, times
        count from its first dose or, at steady state, from its latest. `covariates` holds some of
        those at given values; the others are as in each group.
        """
        curves = self._under(regimen)
        grid = typical_grid(self.model, checked_times(times), dose, kind)
        grid = as_asked(grid, curves, dose, covariates)
        return self._dataset(curves, grid, curves.typical(grid.rows, kind, prob), prob, kind=kind)

    def individual(
        self,
        times: Any,
        *,
        subjects: Any = None,
        regimen: Regimen | None = None,
        prob: float = 0.95,
    ) -> xr.Dataset:
        """The curve of each subject, or of those in `subjects`, without measurement noise."""
        curves = self._under(regimen)
        grid = as_asked(subject_grid(self.model, checked_times(times), subjects), curves)
        return self._dataset(curves, grid, curves.individual(grid.rows, prob), prob)

    def predict(self, frame: pd.DataFrame, *, prob: float = 0.95) -> pd.DataFrame:
        """A new measurement, noise included, at each row's subject and time.

        A `study_time` in place of the time is on the study's clock, under the subject's own doses.
        A subject that the study lacks is predicted from the population, and marked `new_subject`.
        """
        rows = prediction_rows(self.model, frame)
        fields = self.curves.measurements(rows, frame, prob)
        new = rows["subject"].to_numpy() >= len(self.subjects)
        found = frame.assign(**dict(zip(FIELDS, fields, strict=True)), new_subject=new)
        if beyond := extrapolations(self.curves, rows):
            found.attrs["extrapolation"] = " ".join(beyond)
        return found

    def draw_curves(
        self,
        times: Any,
        *,
        draws: int = 200,
        subjects: Any = None,
        dose: float | None = None,
        kind: Kind = "mean",
        random_seed: Any = None,
    ) -> xr.Dataset:
        """Joint draws of whole curves: `typical` and `individual`, with one `draw` dimension."""
        times = checked_times(times, most=5000)
        typical = typical_grid(self.model, times, dose, kind)
        own = subject_grid(self.model, times, subjects)
        if draws < 1 or draws * len(own.rows) > 2e8:
            raise DataError("ask for at least one draw, and at most 200 million values in all")
        rng = np.random.default_rng(random_seed)
        values = zip(*self.curves.joint(typical.rows, own.rows, kind, draws, rng), strict=True)
        shared, individual = (self._scale.concentration(np.array(x)) for x in values)
        curves = {"typical": typical.shaped(shared, "draw")}
        curves["individual"] = own.shaped(individual, "draw").drop_vars("dose", errors="ignore")
        return xr.Dataset(curves, attrs={"kind": kind})

    def new_subject(
        self,
        times: Any = (),
        concentrations: Any = (),
        *,
        censored: Any = False,
        dose: float | None = None,
        doses: Regimen | pd.DataFrame | None = None,
        group: Any = None,
        covariates: Mapping[str, Any] | None = None,
    ) -> NewSubject:
        """A subject outside the study, from their samples. A `censored` value is the limit.

        With their own `doses`, the `times` are on the clock of those.
        """
        samples = times, concentrations, censored
        if self.model.kind != "default" and doses is None and covariates is None:
            return GaussianSubject(self.curves, *samples, group, dose)
        own = {"group": group, "dose": dose, "doses": doses, "covariates": covariates}
        return KineticSubject(self._kinetic(), samples, **own)

    def best_times(self, count: int, **options: Any) -> pd.Series:
        """The best `count` sampling times for a new subject's AUC.

        It takes the options of `new_subject` and of `NewSubject.best_times`.
        """
        own = {x: options.pop(x) for x in ("dose", "doses", "group", "covariates") if x in options}
        return self.new_subject(**own).best_times(count, **options)

    def wild(self) -> pd.DataFrame:
        """The samples, with the probabilities that each is wild and that its subject is."""
        if self.model.kind != "default":
            raise ValueError("the classic model has no wild component")
        samples, subjects = agreement.wild_probabilities(self.curves)
        return self.samples.assign(
            p_wild=samples, p_wild_subject=subjects[self.model.rows["subject"]]
        )

    def fitted(self) -> pd.DataFrame:
        """The samples, beside the median subject's curve under the same doses, and their own."""
        population, individual = self._fitted
        return self.samples.assign(population=population, individual=individual)

    @cached_property
    def _fitted(self) -> Array:
        return self.curves.fitted()[:, self.model.rows["sample"]]

    def mean_check(self) -> pd.DataFrame:
        """The samples' own mean beside the population's, by group and time."""
        if self.model.kind != "default":
            raise ValueError("for the classic model, see predictive_check")
        return agreement.mean_check(self.curves)

    def network_weights(self) -> pd.DataFrame:
        """The regularization network's weights, c̄ and c̃ of Propositions 1 and 2, by sample.

        E z̄(t) = Σ γ̄(u(t), axis) `typical` over all samples, and a subject's E z̃(t) is
        Σ γ̃(u(t), axis) `shift` over its own. Only the classic model has fixed γ̄ and γ̃.
        """
        if self.model.kind != "classic":
            raise ValueError("only PopulationGP.classic is a regularization network")
        draws = self.curves.draws
        variances = [[x.value["lambda2_typical"], x.value["lambda2_shift"]] for x in draws]
        solved = np.array([self.curves.smoothed(draw).solved for draw in draws])
        typical, shift = np.transpose(variances) @ solved / len(draws)
        table = self.samples[["subject", "time"]].assign(axis=self.curves.whole.data["axis"])
        return table.assign(typical=typical, shift=shift)

    def for_loo(self, by: Literal["sample", "subject"] = "sample") -> xr.DataTree:
        """ArviZ data for `az.loo` and `az.compare`. By sample, that is `idata` itself.

        By subject, a large or censored study has its chains thinned.
        """
        return self.idata if by == "sample" else pointwise.thinned(self.curves, self.idata, by)

    def for_arviz(self, by: Literal["sample", "subject"] = "sample") -> xr.DataTree:
        """The parameters, with every group that ArviZ's checks need, thinned as for `loo`.

        `posterior_predictive` draws each sample again given its subject's others, to match the
        log-likelihood by sample. Both it and `observed_data` are on the model's scale.
        """
        return pointwise.thinned(self.curves, self.idata, by, checks=True)

    def loo(self, by: Literal["sample", "subject"] = "sample") -> Any:
        """ArviZ's leave-one-out result, which `az.compare` takes. It is quick at any size.

        A large study has its chains thinned, and `leave_one_out` subsamples its observations.
        """
        return leave_one_out(pointwise.thinned(self.curves, self.idata, by))

    def replicates(self, draws: int = 500) -> xr.DataArray:
        """The study's concentrations again, from the fitted typical curve and new subjects."""
        values = self._scale.concentration(replicates.replicates(self.curves, draws))
        coords = {"observation": self.model.rows["position"].to_numpy()}
        return xr.DataArray(values, coords, ("draw", "observation"))

    def predictive_check(self, draws: int = 500, prob: float = 0.95) -> pd.DataFrame:
        """The numbers of a visual predictive check, by group, time and statistic."""
        return replicates.predictive_check(self.curves, draws, prob)

    def prediction_errors(self, draws: int = 1000) -> pd.DataFrame:
        """The samples, with their normalised prediction distribution errors as `npde`."""
        return self.samples.assign(npde=replicates.prediction_errors(self.curves, draws))

    def prior_sensitivity(self) -> pd.DataFrame:
        """How far the parameters, AUC and Cmax move when the named priors are power-scaled."""
        return prior_sensitivity(self.curves, self.idata, self.parameters)

    def save(self, path: str | PathLike[str]) -> None:
        """Write one netCDF file, which ArviZ also opens. A failure leaves any old file whole."""
        storage.save(self.model, self.idata, path)

    @classmethod
    def load(cls, path: str | PathLike[str], *, priors: Any = None, time_axis: Any = None) -> Self:
        """Open a saved fit. A file holds no code, so give again a `time_axis` that was a function,
        and, only to refit or for `prior_sensitivity`, any `priors` that were not numbers.

        A default fit of format 1 is refitted, with a warning, and keeps its old draws in `idata`.
        """
        return cls(*storage.load(path, priors, time_axis))

    def _dataset(
        self, curves: Any, grid: Grid, fields: Array, prob: float, **attrs: Any
    ) -> xr.Dataset:
        if beyond := extrapolations(curves, grid.rows):
            attrs["extrapolation"] = " ".join(beyond)
        variables = {name: grid.shaped(x) for name, x in zip(FIELDS, fields, strict=True)}
        result = xr.Dataset(variables, attrs=attrs | {"prob": prob})
        if "dose" in result.coords and result["dose"].ndim == 0:
            result.attrs["dose"] = float(result["dose"])
        for name, unit in self.model.study.units.items():
            for variable in FIELDS if name == "concentration" else [name]:
                if variable in result.variables:
                    result[variable].attrs["units"] = unit
        return result

    def overview(self) -> list[Part]:
        return overview.parts(self)

    def __repr__(self) -> str:
        return as_text([repr(self.model), *self._parameters_and_verdict(), self.departures])
