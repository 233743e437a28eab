"""A fitted population model, and the questions it answers."""

from collections.abc import Mapping
from functools import cached_property
from os import PathLike
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from ...data import DataError
from ...models import PopulationGP
from ...models.arrays import Array
from ...models.population.classic import ClassicForm
from ..diagnostics import Diagnosed, leave_one_out, problems, scalar_draws
from ..summaries import FIELDS, summarise_mixture
from . import storage
from .checks import pointwise
from .checks import replicates as checks
from .checks.problems import doubts
from .curves.gaussian import Curves
from .curves.grids import Grid, Kind, checked_times, prediction_rows, subject_grid, typical_grid
from .exposure.tables import ExposureAnswers
from .exposure.window import QUANTITIES, Window

_LOO_VALUES, _LEAST_LOO_DRAWS = 2_000_000, 400  # draws × samples


class PopulationFit(ExposureAnswers, Diagnosed):
    """The posterior of a `PopulationGP`. `idata` is its ArviZ data, from `fit` or `pm.sample`.

    Summaries are in the study's units, with the median, an equal-tailed interval of probability
    `prob`, the mean and the SD.
    """

    def __init__(self, model: PopulationGP, idata: xr.DataTree) -> None:
        self.model, self.idata = model, idata
        self._log, self.seed = model.form.scale == "log", int(idata.attrs.get("random_seed", 0))
        if "log_likelihood" not in idata.children:
            idata["log_likelihood"] = pointwise.deferred_log_likelihood(self)

    @cached_property
    def curves(self) -> Curves:  # pyright: ignore[reportIncompatibleVariableOverride]
        return Curves(self.model, self.idata["posterior"].to_dataset())

    @cached_property
    def parameters(self) -> dict[str, Array]:
        hidden = ("depth", *self.model.form.idle)
        names = [rv.name for rv in self.model.pymc.free_RVs if rv.name not in hidden]
        return scalar_draws({name: np.asarray(self.idata["posterior"][name]) for name in names})

    @property
    def convergence_problems(self) -> list[str]:
        found = problems(self.diagnostics, "Take more draws.")
        stats: Any = self.idata.get("sample_stats") or {}
        if "diverging" in stats and (count := int(stats["diverging"].sum())):
            found.append(f"NUTS diverged {count} times. Raise target_accept, or use Gibbs.")
        return found

    @property
    def doubts(self) -> list[str]:
        return doubts(self.curves, self.parameters)

    def typical(
        self, times: Any, *, dose: float | None = None, kind: Kind = "mean", prob: float = 0.95
    ) -> xr.Dataset:
        """The population's curve over time, and over groups if there are any.

        `kind` is "mean", the average over subjects, or "median", the curve of the median subject.
        `dose` defaults to each group's own, or else to the median dose.
        """
        grid = typical_grid(self.model, checked_times(times), dose, kind)
        moments = self.curves.population(grid.rows, kind)
        return self._dataset(grid, summarise_mixture(*moments, prob, self._log), prob, kind=kind)

    def individual(self, times: Any, *, subjects: Any = None, prob: float = 0.95) -> xr.Dataset:
        """The curve of each subject, or of those in `subjects`, without measurement noise."""
        grid = subject_grid(self.model, checked_times(times), subjects)
        fields = np.empty((len(FIELDS), len(grid.rows)))
        for places, means, variances, _ in self.curves.subjects(grid.rows):
            fields[:, places] = summarise_mixture(means, variances, prob, self._log)
        return self._dataset(grid, fields, prob)

    def predict(self, frame: pd.DataFrame, *, prob: float = 0.95) -> pd.DataFrame:
        """A new measurement, noise included, at each row's subject and time.

        A subject that the study lacks is predicted from the population, and marked `new_subject`.
        """
        rows = prediction_rows(self.model, frame)
        fields = np.empty((len(FIELDS), len(rows)))
        for places, means, variances, noise in self.curves.subjects(rows):
            variances += self.model.form.new_noise(frame.iloc[places], noise, means)
            fields[:, places] = summarise_mixture(means, variances, prob, self._log)
        answers = dict(zip(FIELDS, fields, strict=True))
        return frame.assign(
            **answers, new_subject=rows["subject"].to_numpy() >= len(self.model.subjects)
        )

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
        pairs = list(self.curves.joint(typical.rows, own.rows, kind, draws, rng))
        curves = {}
        for name, grid, values in zip(
            ("typical", "individual"), (typical, own), zip(*pairs, strict=True), strict=True
        ):
            values = np.exp(values) if self._log else np.array(values)
            curves[name] = grid.shaped(values, "draw")
        curves["individual"] = curves["individual"].drop_vars("dose", errors="ignore")
        return xr.Dataset(curves, attrs={"kind": kind})

    def network_weights(self) -> pd.DataFrame:
        """The regularization network's weights, c̄ and c̃ of Propositions 1 and 2, by sample.

        E z̄(t) = Σ γ̄(u(t), axis) `typical` over all samples, and a subject's E z̃(t) is
        Σ γ̃(u(t), axis) `shift` over its own. Only the classic model has fixed γ̄ and γ̃.
        """
        if not isinstance(self.model.form, ClassicForm):
            raise ValueError("only PopulationGP.classic is a regularization network")
        curves, rows = self.curves, self.model.rows
        weights = np.zeros((2, len(rows)))
        for draw in curves.draws:
            variances = [draw.value["lambda2_typical"], draw.value["lambda2_shift"]]
            weights += np.outer(variances, curves.precision_weighted_data(draw)) / len(curves.draws)
        table = rows[["time"]].assign(
            axis=curves.whole.data["axis"], typical=weights[0], shift=weights[1]
        )
        table.insert(0, "subject", self.model.subjects[rows["subject"]])
        return table.iloc[np.argsort(rows["position"].to_numpy())]

    def for_loo(self, by: Literal["sample", "subject"] = "sample") -> xr.DataTree:
        """ArviZ data for `az.loo` and `az.compare`. By sample, that is `idata` itself.

        By subject, a large or censored study has its chains thinned.
        """
        return self.idata if by == "sample" else self._thinned_for_loo(by)

    def _thinned_for_loo(self, by: str) -> xr.DataTree:
        if by not in ("sample", "subject"):
            raise ValueError(f"by must be 'sample' or 'subject', not {by!r}")
        model, whole = self.model, self.idata["posterior"].to_dataset()
        most = 1000 if by == "subject" and "depth" in whole else 4000
        most = int(np.clip(_LOO_VALUES // len(model.rows), _LEAST_LOO_DRAWS, most))
        kept = slice(None, None, max(self.curves.total // most, 1))
        indices = np.arange(self.curves.total).reshape(whole.sizes["chain"], -1)[:, kept]
        posterior = whole.isel(draw=kept).drop_dims("censored_observation", errors="ignore")
        coords: dict[str, Any] = {x: posterior[x].values for x in ("chain", "draw")}
        if by == "subject":
            codes, values = pointwise.by_subject(self.curves, indices.ravel())
            coords["subject"] = model.subjects[codes]
        else:
            values = pointwise.by_sample(self.curves, indices.ravel())
            coords["observation"] = model.rows["position"].to_numpy()
        scores = xr.Dataset({"y": (list(coords), values.reshape(*indices.shape, -1))}, coords)
        return xr.DataTree.from_dict({"posterior": posterior, "log_likelihood": scores})

    def loo(self, by: Literal["sample", "subject"] = "sample") -> Any:
        """ArviZ's leave-one-out result, which `az.compare` takes. It is quick at any size.

        A large study has its chains thinned, and `leave_one_out` subsamples its observations.
        """
        return leave_one_out(self._thinned_for_loo(by))

    def replicates(self, draws: int = 500) -> xr.DataArray:
        """The study's concentrations again, from the fitted typical curve and new subjects."""
        values = checks.replicates(self.curves, draws, self.seed)
        coords = {"observation": self.model.rows["position"].to_numpy()}
        found = xr.DataArray(
            np.exp(values) if self._log else values, coords, ("draw", "observation")
        )
        return found.sortby("observation")

    def predictive_check(self, draws: int = 500, prob: float = 0.95) -> pd.DataFrame:
        """The numbers of a visual predictive check, by group, time and statistic."""
        return checks.predictive_check(
            self.curves, checks.replicates(self.curves, draws, self.seed), prob
        )

    def prediction_errors(self, draws: int = 1000) -> pd.DataFrame:
        """The samples, with their normalised prediction distribution errors as `npde`."""
        errors = checks.prediction_errors(
            self.curves, checks.replicates(self.curves, draws, self.seed)
        )
        positions = self.model.rows["position"].to_numpy()
        return self.model.study.samples.iloc[np.sort(positions)].assign(
            npde=errors[np.argsort(positions)]
        )

    def prior_sensitivity(self) -> pd.DataFrame:
        """How far the parameters, AUC and Cmax move when the named priors are power-scaled."""
        model, indices = self.model, self.curves.indices
        model.require_priors()
        draws = {name: x.ravel()[indices] for name, x in self.parameters.items()}
        window = Window(model, None, None)
        grid = typical_grid(model, window.times, None, "mean")
        exposure = self._typical_draws(window, grid, "mean", len(indices))
        for g, group in enumerate([""] if model.groups is None else " of " + model.groups):
            draws |= {f"{name}{group}": exposure[:, g, k] for k, name in enumerate(QUANTITIES[:2])}
        names = [
            rv.name for rv in model.pymc.free_RVs if rv.name not in ("depth", *model.form.idle)
        ]
        each: Any = pm.stats.compute_log_prior(
            self.idata,
            var_names=names,
            extend_inferencedata=False,
            model=model.pymc,
            progressbar=False,
        )
        log_prior = sum(
            each[name].values.reshape(self.curves.total, -1).sum(axis=1) for name in names
        )
        return checks.prior_sensitivity(draws, np.asarray(log_prior)[indices])

    def save(self, path: str | PathLike[str]) -> None:
        """Write one netCDF file, which ArviZ also opens. A failure leaves any old file whole."""
        storage.save(self.model, self.idata, path)

    @classmethod
    def load(
        cls,
        path: str | PathLike[str],
        *,
        priors: Mapping[str, Any] | None = None,
        time_axis: Any = None,
    ) -> Self:
        """Open a saved fit. A file holds no code, so give again a `time_axis` that was a function,
        and, only to refit or for `prior_sensitivity`, any `priors` that were not numbers."""
        return cls(*storage.load(path, priors, time_axis))

    def _dataset(self, grid: Grid, fields: Array, prob: float, **attrs: Any) -> xr.Dataset:
        variables = {name: grid.shaped(x) for name, x in zip(FIELDS, fields, strict=True)}
        result = xr.Dataset(variables, attrs=attrs | {"prob": prob})
        if "dose" in result.coords and result["dose"].ndim == 0:
            result.attrs["dose"] = float(result["dose"])
        for name, unit in self.model.study.units.items():
            for variable in FIELDS if name == "concentration" else [name]:
                if variable in result.variables:
                    result[variable].attrs["units"] = unit
        return result

    def __repr__(self) -> str:
        return f"{self.model!r}\n\n{self._verdict()}"
