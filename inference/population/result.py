"""A fitted population model, and the questions it answers."""

from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
import xarray as xr

from ...data import DataError
from ...models import PopulationGP
from ...models.jit import Array
from ...models.population.classic import ClassicForm
from ..diagnostics import Diagnosed, problems, scalar_draws
from ..summaries import FIELDS, summarise_mixture
from .curves import Curves
from .targets import Grid, checked_times, prediction_rows, subject_grid, typical_grid

type Kind = Literal["mean", "median"]


class PopulationFit(Diagnosed):
    """The posterior of a `PopulationGP`. `idata` is its ArviZ data, from `fit` or `pm.sample`.

    Summaries are in the study's units, with the median, an equal-tailed interval of probability
    `prob`, the mean and the SD.
    """

    def __init__(self, model: PopulationGP, idata: xr.DataTree) -> None:
        self.model, self.idata = model, idata
        self._log = model.form.scale == "log"

    @cached_property
    def curves(self) -> Curves:
        return Curves(self.model, self.idata["posterior"].to_dataset())

    @cached_property
    def parameters(self) -> dict[str, Array]:
        hidden = ("depth", *self.model.form.idle)
        names = [rv.name for rv in self.model.pymc.free_RVs if rv.name not in hidden]
        return scalar_draws({name: np.asarray(self.idata["posterior"][name]) for name in names})

    @property
    def problems(self) -> list[str]:
        found = problems(self.diagnostics, "Take more draws.")
        stats: Any = self.idata.get("sample_stats") or {}
        if "diverging" in stats and (count := int(stats["diverging"].sum())):
            found.append(f"NUTS diverged {count} times. Raise target_accept, or use Gibbs.")
        return found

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
        typical, own = (
            typical_grid(self.model, times, dose, kind),
            subject_grid(self.model, times, subjects),
        )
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
