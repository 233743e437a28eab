"""A subject outside the study: their curve from a few samples, and when to sample them next."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import softmax

from ....data import DataError, Regimen
from ....models.arrays import Array
from ....models.population import solver
from ....models.population.covariance import covariance
from ...seeds import Stream, generator
from ...summaries import labelled, summarise_mixture
from ..exposure.window import Time, Window, by_name, exposure_table, time_bins
from .gaussian import Draw, Rows
from .grids import checked_times, group_code, typical_grid

_MOST_SAMPLES, _COMPONENTS, _DESIGN_COMPONENTS = 50, 200, 25


class _Curve(NamedTuple):
    """A curve and its noise, given the samples and one draw; and the samples' log density."""

    mean: Array
    cov: Array
    noise: Array
    log_density: float


class NewSubject(ABC):
    """The fit serves as this subject's prior, so nothing is refitted.

    Their samples condition their curve, and reweight the population's draws.
    """

    _regimen: Regimen | None = None

    def __init__(
        self, curves: Any, times: Any, concentrations: Any, censored: Any, group: Any, dose: Any
    ) -> None:
        self._curves, self._scale = curves, curves.scale
        self._group = group_code(curves.model, group)
        doses = typical_grid(curves.model, np.zeros(1), dose, "mean").curves["dose"]
        self.dose = float(doses.iloc[self._group])
        values = np.array(concentrations, float, ndmin=1)
        self.times = checked_times(times, _MOST_SAMPLES) if len(values) else np.zeros(0)
        if values.shape != self.times.shape or not np.isfinite(values).all():
            raise DataError("give one finite concentration for each time")
        if self._scale.positive and (values <= 0).any():
            raise DataError("for a value below the limit, give the limit, with censored=True")
        self._values = self._scale.value(values)
        self._censored = np.broadcast_to(np.asarray(censored, bool), values.shape)
        self._condition()

    @abstractmethod
    def _condition(self) -> None: ...

    @abstractmethod
    def _moments(self, candidates: Array, window: Window) -> Any:
        """By component: the AUC's relative variance, and its covariance with measurements at the
        `candidates`, and theirs."""

    @abstractmethod
    def curve(self, times: Any, prob: float = 0.95) -> xr.Dataset:
        """The subject's curve, without measurement noise."""

    @abstractmethod
    def exposure(self, start: Time = None, end: Time = None, *, prob: float = 0.95) -> pd.DataFrame:
        """As `PopulationFit.exposure`, for this subject."""

    def dose_for(self, quantity: str, target: float, **options: Any) -> pd.Series:
        raise ValueError("the classic model has no dose")

    def best_times(
        self, count: int = 1, *, candidates: Any = None, start: Time = None, end: Time = None
    ) -> pd.Series:
        """The `count` further sampling times that leave this subject's AUC least uncertain.

        The values are the AUC's relative SD, to first order, after each time in turn. `candidates`
        defaults to the study's own times. The set is found by exchanging one time at a time.
        """
        candidates = self._usual_times() if candidates is None else candidates
        candidates = np.unique(checked_times(candidates, 300))
        window = Window(self._curves.model, start, end, self._regimen)
        if not 1 <= count <= min(len(candidates), 20):
            raise DataError(f"count must be from 1 to {min(len(candidates), 20)}")
        variances, links, covs = self._moments(candidates, window)
        size = len(candidates)

        def left(chosen: list[int]) -> float:
            solved = np.linalg.solve(covs[:, chosen][:, :, chosen], links[:, chosen, None])[..., 0]
            return float(np.mean(variances - (solved * links[:, chosen]).sum(axis=1)))

        def extended(chosen: list[int]) -> list[int]:
            return min((sorted([*chosen, i]) for i in range(size) if i not in chosen), key=left)

        chosen: list[int] = []
        for _ in range(count):
            chosen = extended(chosen)
        before: list[int] = []
        while chosen != before:
            before = chosen
            exchanged = (extended([i for i in before if i != out]) for out in before)
            chosen = min(before, *exchanged, key=left)
        sds = [max(left(chosen[: k + 1]), 0) ** 0.5 for k in range(count)]
        return pd.Series(sds, pd.Index(candidates[chosen], name="time"), name="relative_sd")

    def next_time(self, *, candidates: Any = None, **window: Any) -> float:
        """The best single time after the last sample. Takes the options of `best_times`."""
        times = np.ravel(self._usual_times() if candidates is None else candidates)
        if not len(later := times[times > self.times.max(initial=0)]):
            raise DataError("no candidate time is after the last sample")
        return float(self.best_times(1, candidates=later, **window).index[0])

    def _usual_times(self) -> Array:
        rows = self._curves.model.rows
        rows = time_bins(rows[(rows["group"] == self._group) & (rows["time"] > 0)])
        return rows.groupby("bin")["time"].median().to_numpy() + (
            self._regimen.last_interval[0] if self._regimen else 0
        )


class GaussianSubject(NewSubject):
    """Under the classic model: a Gaussian process, given each draw of the variances."""

    def _condition(self) -> None:
        curves, values = self._curves, self._values
        if curves.model.starts[self._group] == "zero" and (self.times == 0).any():
            raise DataError("this curve starts from zero, so leave out the sample at time 0")
        rng = generator(curves.seed, Stream.NEWCOMER)
        self._log_quantiles = -rng.standard_exponential((len(curves.draws), len(values)))
        self._key = None
        draws = range(len(curves.draws))
        logs = [self._given(d, np.zeros(0)).log_density if len(values) else 0.0 for d in draws]
        points = (np.arange(_COMPONENTS) + 0.5) / _COMPONENTS
        self._chosen = np.searchsorted(np.cumsum(softmax(logs)), points)

    def _rows(self, times: Array) -> tuple[Rows, Array]:
        key = times.tobytes()
        if self._key != key:
            table = pd.DataFrame({"time": np.r_[self.times, times, 0.0]})  # never empty
            table = table.assign(subject=0, group=self._group, dose=self.dose)
            rows = Rows(self._curves.model, self._curves.nothing, table)
            self._key = key
            self._cached = (rows, self._curves.form.wiener.residual_factor(rows.data["axis"]))
        return self._cached

    def _prior(self, draw: Draw, times: Array) -> tuple[Array, Array, Array]:
        rows, left_out = self._rows(times)
        form = self._curves.form
        mean, terms = rows.at(draw)
        centre, shared = draw.shared.curve(terms)
        root = np.hstack([shared, terms.effects, rows.roughness(draw)[:, None] * left_out])
        shift = covariance(terms.time[:, None], terms.time, terms.poles, terms.initial)
        mean = mean + centre
        level = np.r_[self._values, mean[len(self._values) :]]
        noise = form.new_noise(pd.DataFrame(), terms.noise[:, None], level[:, None])[:, 0]
        return mean, root @ root.T + np.outer(terms.scale, terms.scale) * shift, noise

    def _given(self, index: int, times: Array) -> _Curve:
        mean, cov, noise = self._prior(self._curves.draws[index], times)
        order = np.argsort(self._censored, kind="stable")  # the measured samples come first
        seen = ~self._censored[order]
        hidden = self._censored[order]
        root = np.linalg.cholesky(cov[order][:, order] + np.diag(noise[order]))
        whitener = np.linalg.inv(root)
        z = whitener @ (self._values[order] - mean[order])
        log_density = -(z[seen] ** 2 / 2 + np.log(np.diag(root))[seen]).sum()
        if hidden.any():
            log_quantiles = self._log_quantiles[index, self._censored]
            depths = solver.impute(whitener[hidden][:, hidden], z[hidden], log_quantiles)
            z -= whitener[:, hidden] @ depths.values
            log_density += depths.log_mass
        new = slice(len(self.times), -1)
        gain = whitener @ cov[order, new]
        return _Curve(mean[new] + z @ gain, cov[new, new] - gain.T @ gain, noise[new], log_density)

    def _components(self, times: Array, count: int = _COMPONENTS) -> Iterator[_Curve]:
        return (self._given(index, times) for index in self._chosen[:: _COMPONENTS // count])

    def curve(self, times: Any, prob: float = 0.95) -> xr.Dataset:
        times = checked_times(times, 1000)
        parts = [(x.mean, np.maximum(np.diag(x.cov), 0)) for x in self._components(times)]
        means, variances = np.array(parts).transpose(1, 2, 0)
        return labelled(summarise_mixture(means, variances, prob, self._scale), "time", times, prob)

    def exposure(self, start: Time = None, end: Time = None, *, prob: float = 0.95) -> pd.DataFrame:
        window = Window(self._curves.model, start, end)
        rng = generator(self._curves.seed, Stream.NEW_EXPOSURE)
        draws = []
        for mean, cov, *_ in self._components(window.times):
            root = np.linalg.cholesky(cov + 1e-10 * np.diag(cov).max() * np.eye(len(mean)))
            draws.extend(mean + rng.standard_normal((10, len(mean))) @ root.T)
        group = np.array([self._group])
        labels = window.labels("subject", group)
        return exposure_table(by_name(window.measure_draws(draws, group)), labels, prob)

    def _moments(self, candidates: Array, window: Window) -> Any:
        group = self._group
        grid = np.unique(np.clip(window.times, window.start[group], window.end[group]))
        widths = (np.r_[grid[1:], grid[-1]] - np.r_[grid[0], grid[:-1]]) / 2
        size = len(candidates)
        parts = []
        for mean, cov, noise, _ in self._components(np.r_[candidates, grid], _DESIGN_COMPONENTS):
            area = widths @ self._scale.concentration(mean[size:])
            slope = widths * self._scale.slope(mean[size:]) / area
            linked = cov[:, size:] @ slope
            measured = cov[:size, :size] + np.diag(noise[:size] + 1e-300)
            parts.append((slope @ linked[size:], linked[:size], measured))
        return map(np.array, zip(*parts, strict=True))
