"""A new subject under the default model, who may have their own doses and covariates."""

from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtri

from ....data import DataError, Regimen
from ....models.arrays import Array
from ...seeds import Stream, generator
from ...summaries import FIELDS, labelled, summarise_draws
from ..checks.extrapolation import extrapolations
from ..exposure import areas
from ..exposure.quantities import in_window, quantities
from ..exposure.tables import with_units
from ..exposure.window import AUC, Time, Window, exposure_table
from .grids import checked_times, group_code
from .integrals import given_samples
from .kinetic import KineticCurves
from .newcomer import NewSubject

_RISES_WITH_DOSE = ("ctrough", "caverage", "cmax", "auc", "auc_inf")
_NEAR = 0.2  # of the target
_AMOUNTS = 2.0 ** np.arange(-3, 3.5, 0.5)  # about a first guess, if exposure is not proportional


class KineticSubject(NewSubject):
    """Draws of the whole curve, after their own `doses`, or else the group's usual ones."""

    def __init__(
        self,
        curves: KineticCurves,
        samples: tuple[Any, Any, Any],
        group: Any,
        dose: Any,
        doses: Any,
        covariates: Any,
    ) -> None:
        if doses is not None and dose is not None:
            raise ValueError("give dose= or doses=, not both")
        code, known = group_code(curves.model, group), curves.form.covariates
        self._regimen = None if doses is None else Regimen.from_table(doses)
        self._table = pd.DataFrame(
            known.coded({} if covariates is None else covariates), columns=known.columns
        )
        self._table = self._table.assign(subject=0, group=code)
        curves = copy(curves)
        curves.known = curves.usual.iloc[[code]].assign(subject=0, source=0)
        curves = curves.under(self._regimen)
        curves.known = curves.known.assign(source=0, group=code)
        super().__init__(curves, *samples, group, dose)

    def _condition(self) -> None:
        curves, rng = self._curves, generator(self._curves.seed, Stream.NEWCOMER)
        self.dose = self.dose if self._regimen is None else float(curves.known["dose"].item())
        self._table = self._table.assign(dose=self.dose)
        if len(self.times):
            rows = curves.located(self._targets(self.times)).assign(occasion=0)
            rows = rows.assign(value=self._values, side=-self._censored.astype(int))
            self._own = given_samples(curves, rows, rng)
        else:
            curves = curves.resized(2000)
            _, value = curves.strangers().design(curves.located(self._targets(np.ones(1))), rng)
            self._own = curves.at(curves.indices, **value)

    def _targets(self, times: Array, table: pd.DataFrame | None = None) -> pd.DataFrame:
        table = self._table if table is None else table
        return table.merge(pd.DataFrame({"time": times}), "cross")

    def _under(self, regimen: Regimen | None) -> tuple[KineticCurves, pd.DataFrame]:
        if regimen is None:
            return self._own, self._table
        own = copy(self._own)
        scale = self.dose / own.known["dose"]
        own.known = own.known.assign(dose=self.dose, amount=own.known["amount"] * scale)
        own = own.under(regimen)
        if own.known["source"].item() < 0:
            raise DataError(
                "this subject's samples follow another route, so their absorption is unknown"
            )
        return own, self._table.assign(dose=own.known["dose"].item())

    def curve(
        self, times: Any, prob: float = 0.95, *, regimen: Regimen | None = None
    ) -> xr.Dataset:
        own, table = self._under(regimen)
        targets = self._targets(times := checked_times(times, 1000), table)
        found = labelled(own.individual(targets, prob), "time", times, prob)
        beyond = " ".join(extrapolations(own, targets))
        return found.assign_attrs(extrapolation=beyond) if beyond else found

    def exposure(
        self,
        start: Time = None,
        end: Time = None,
        *,
        regimen: Regimen | None = None,
        level: float | None = None,
        prob: float = 0.95,
    ) -> pd.DataFrame:
        own, table = self._under(regimen)
        window = Window(own.model, start, end, own.regimen, level)
        labels = window.labels("subject", np.array([self._group]))
        found = exposure_table(quantities(own, window, table), labels, prob)
        beyond = extrapolations(own, table.assign(time=labels["end"].item()))
        return with_units(found, own.model.study.units, beyond)

    def dose_for(
        self, quantity: str, target: float, *, prob: float = 0.95, **dosing: Any
    ) -> pd.Series:
        """The amount that brings a `quantity` to the `target` in the last interval of a regimen.

        `dosing` is as for `Regimen`, so `every=12` alone means a steady state. The summary is of
        the amount that would meet the target exactly. `p_within_20` is the probability that the
        `median` brings the quantity within 20% of it.
        """
        if quantity not in _RISES_WITH_DOSE:
            raise DataError(f"quantity must be one of {list(_RISES_WITH_DOSE)}, not {quantity!r}")
        if not 0 < target < np.inf:
            raise DataError(f"target must be a finite number above 0, not {target!r}")
        if "dose" not in self._curves.model.study.samples:
            raise DataError("the study records no dose, so none can be advised")
        regimen = Regimen(None, **dosing)
        if quantity == "ctrough" and regimen.every is None:
            raise DataError("a trough needs every=, the time between doses")
        own, table = self._under(regimen)
        window, levels = Window(own.model, regimen=regimen), own.form.levels

        def misses(times: Array) -> Array:
            """The log of the quantity over the target, at multiples of the present amount."""
            each = table.iloc[[0] * len(times)].assign(dose=table["dose"].item() * times)
            return np.log(in_window(own, window, each)[quantity] / target)

        now = misses(np.ones(1))
        times = np.exp(-np.median(now)) * _AMOUNTS
        logs = now + np.log(times) if levels.proportional and not levels.siblings else misses(times)
        needed = np.exp(_crossings(np.log(times), logs))
        best = np.median(needed)
        reached = np.exp([np.interp(np.log(best), np.log(times), x) for x in logs])
        amount = own.known["amount"].item()
        found: dict[str, Any] = dict(
            zip(FIELDS, summarise_draws(amount * needed, prob), strict=True)
        )
        found["p_within_20"] = np.mean(np.abs(reached - 1) <= _NEAR)
        own, table = self._under(replace(regimen, amount=float(found["median"])))
        if beyond := extrapolations(own, table.assign(time=window.end[self._group])):
            found["extrapolation"] = " ".join(beyond)
        return pd.Series(found, name="amount")

    def _moments(self, candidates: Array, window: Window) -> Any:
        targets = self._targets(candidates)
        blocks = zip(*(x[1:] for x in self._own.blocks(targets)), strict=True)
        logs, sd = (np.hstack(x) for x in blocks)
        area = areas.measured(self._own, window, self._table)[:, 0, AUC]
        whole = np.cov(_as_normal(np.column_stack([np.log(area), self._scale.from_log(logs)])).T)
        noise = np.diag((sd**2).mean(axis=0))
        return whole[None, 0, 0], whole[None, 0, 1:], whole[None, 1:, 1:] + noise


def _as_normal(columns: Array) -> Array:
    """Normal columns with the same ranks and quartiles, so that no rare draw sways a covariance."""
    scores = ndtri((columns.argsort(axis=0).argsort(axis=0) + 0.5) / len(columns))
    return scores * np.ptp(np.quantile(columns, [0.25, 0.75], axis=0), axis=0) / (2 * ndtri(0.75))


def _crossings(x: Array, y: Array) -> Array:
    """Where each row of y first rises through 0. Beyond the ends its slope is 1."""
    x = np.r_[x[0] - 50, x, x[-1] + 50]
    y = np.column_stack([y[:, 0] - 50, y, y[:, -1] + 50])
    after, rows = (y > 0).argmax(axis=1), np.arange(len(y))
    low, high = y[rows, after - 1], y[rows, after]
    return x[after - 1] - low / (high - low) * (x[after] - x[after - 1])
