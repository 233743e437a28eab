"""The default model's curves. Each draw holds whole curves, so every answer is measured on them."""

from collections.abc import Iterator
from copy import copy
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import log_ndtr, ndtri_exp

from ....data import Regimen
from ....models import PopulationGP
from ....models.arrays import Array
from ....models.population.kinetic.hierarchy import Design
from ....models.population.kinetic.response import NOTHING, totals
from ...seeds import Stream, generator
from ...summaries import FIELDS, summarise_draws, summarise_mixture
from .averages import lifts, responses
from .regimens import dosed

JUST_BEFORE = 1e-6  # a time at which a later dose is given is its trough
_FITTED_DRAWS = 100
_BLOCK_CELLS = 4_000_000  # parts × draws held at once


class KineticCurves:
    """Evenly thinned draws. Targets have a group, a time, a dose, and perhaps a subject and x.

    Curves are given as log concentrations, (draw, target). `known` describes each subject's doses,
    and `usual` each group's. A row's `source` is the occasion whose effects it has.
    """

    forgets = False
    regimen: Regimen | None = None

    def __init__(self, model: PopulationGP, posterior: xr.Dataset, seed: int = 0) -> None:
        self.model, self.form, self.scale, self.seed = model, model.form, model.scale, seed
        self._chains = posterior.sizes["chain"]
        self.total = self._chains * posterior.sizes["draw"]
        self._flat = {str(x): y.values.reshape(-1, *y.shape[2:]) for x, y in posterior.items()}
        self._flat |= {x: np.full(self.total, float(y)) for x, y in model.fixed.items()}
        for name in model.parameters.keys() - self._flat.keys():
            raise ValueError(f"the draws have no {name}: make it a pm.Deterministic of that name")
        own, usual = self.form.profiles.own, self.form.profiles.usual
        self.known = own.assign(source=own["history"], studied=own["history"], acts_as=own["group"])
        self.usual = usual.assign(source=-1, studied=-1, acts_as=usual["group"])
        self.indices = self._spaced(int(np.clip(120_000 // len(model.subjects), 400, 2000)))

    def _spaced(self, count: int) -> Array:
        return np.linspace(0, self.total - 1, min(count, self.total)).round().astype(int)

    def at(self, indices: Array, **changes: Any) -> Self:
        """The same, at other places in the chains. `changes` replace some of the draws."""
        twin = copy(self)
        vars(twin).pop("roots", None)
        twin.indices = indices
        twin.value = {x: y[indices] for x, y in self._flat.items()} | changes
        return twin

    def under(self, regimen: Regimen | None) -> Self:
        """The same subjects and groups, given other doses. A curve's `dose` follows its amount."""
        if regimen is None:
            return self
        twin = copy(self)
        twin.known, twin.usual, doses = dosed(self.model, self.known, self.usual, regimen)
        twin.form, twin.regimen = self.form.under(doses), regimen
        return twin

    def profiles(self, targets: pd.DataFrame) -> pd.DataFrame:
        """Each target's row of `known`, or else of `usual`."""
        subject = np.broadcast_to(targets.get("subject", -1), len(targets))
        group = targets["group"].to_numpy()
        keys = pd.MultiIndex.from_frame(self.known[["subject", "group"]])
        place = keys.get_indexer(pd.MultiIndex.from_arrays([subject, group]))
        table = pd.concat([self.known, self.usual])
        return table.iloc[np.where(place < 0, len(self.known) + group, place)]

    def resized(self, count: int) -> Self:
        return self.at(np.linspace(0, self.total - 1, count).round().astype(int))

    @cached_property
    def value(self) -> dict[str, Array]:
        return {x: y[self.indices] for x, y in self._flat.items()}

    @cached_property
    def roots(self) -> Array:
        return self.form.shift_roots(self.value)

    def located(self, targets: pd.DataFrame) -> pd.DataFrame:
        """Put targets on the study's clock. `source` is their occasion, or -1 for a new one."""
        profile = self.profiles(targets)
        origin, history = profile["origin"].to_numpy(), profile["history"].to_numpy()
        time = origin + targets["time"].to_numpy()
        rows: Any = {x: profile[x].to_numpy() for x in ("history", "source", "studied")}
        rows |= {"subject": np.broadcast_to(targets.get("subject", -1), len(targets))}
        rows |= {"group": profile["acts_as"], "study_time": time, "dose": targets["dose"]}
        rows["until"] = np.clip(time - JUST_BEFORE, origin, profile["cutoff"])
        if "study_time" in targets:
            given = targets["study_time"].notna().to_numpy()
            rows |= {x: np.where(given, targets[x], rows[x]) for x in ("study_time", "until")}
            rows["history"] = np.where(targets["history"] >= 0, targets["history"], history)
            rows["source"] = rows["studied"] = np.where(rows["source"] < 0, -1, rows["history"])
        rows["scale"] = targets["dose"].to_numpy() / profile["dose"].to_numpy()
        covariates = self.form.covariates
        if covariates.columns:
            centres = [self.covariates_of(k).mean(axis=0) for k in range(self.form.groups)]
            own = (rows["subject"] >= 0) & (rows["subject"] < len(covariates.values))
            places = np.where(own, rows["subject"], len(covariates.values) + targets["group"])
            usual = np.vstack([covariates.values, *centres])[places]
            given = targets.reindex(columns=covariates.columns).to_numpy(float)
            rows |= dict(
                zip(covariates.columns, np.where(np.isnan(given), usual, given).T, strict=True)
            )
        return pd.DataFrame({name: np.asarray(x) for name, x in rows.items()})

    def covariates_of(self, group: int) -> Array:
        own = self.form.profiles.own
        return self.form.covariates.values[own["subject"][own["group"] == group]]

    def design(self, rows: pd.DataFrame, rng: Any) -> tuple[Design, dict[str, Array]]:
        """For `located` rows, with their effects. A new subject's are drawn by `rng`, or else 0."""
        subject, subjects = pd.factorize(rows["subject"])
        occasion = rows.groupby(["subject", "history"], sort=False).ngroup().to_numpy()
        codes = {"subject": np.where(np.isin(subjects, self.known["subject"]), subjects, -1)}
        codes["occasion"] = rows["source"].to_numpy()[np.unique(occasion, return_index=True)[1]]
        codes = {name: np.full_like(x, -1) for name, x in codes.items()} if self.forgets else codes
        value, count = dict(self.value), len(self.indices)
        for name, (_, dims) in self.form.effects().items():
            if (code := codes.get(dims[0])) is None:
                value.setdefault(name, np.zeros((count, self.form.groups)))
                continue
            own = value[name][:, code] if name in value else np.zeros((count, len(code)))
            shape = own[:, code < 0].shape
            own[:, code < 0] = 0.0 if rng is None else rng.standard_normal(shape)
            value[name] = own
        covariates = rows[self.form.covariates.columns].to_numpy(float)
        return self.form.design(rows.assign(subject=subject, occasion=occasion), covariates), value

    def logs(self, design: Design, value: dict[str, Array], spread: Array | None = None) -> Array:
        """With a `spread` of covariates, each part is averaged over subjects who have those."""
        form = self.form
        if not len(design.source):  # no dose has begun
            return np.full((len(self.indices), len(design.unit)), NOTHING)
        kinetics = np.ascontiguousarray(form.kinetics(value, design.sources))
        parts = responses(design, kinetics)
        if spread is not None:
            own_variance = form.own_variance(value, self.roots, design)
            parts += own_variance / 2 + lifts(form, design, value, kinetics, parts, spread)
        parts += design.offset + form.coefficients(value, self.roots) @ design.matrix.T
        return totals(design.starts, parts)

    def blocks(
        self, targets: pd.DataFrame, rng: Any = None, mean: bool = False
    ) -> Iterator[tuple[Array, Array, Array]]:
        """Blocks of whole subjects' targets: their places, their logs, and the noise's SD.

        A group's `mean` is also over its subjects' covariates, but for any that the targets give.
        """
        rows, columns = self.located(targets), self.form.covariates.columns
        group = targets["group"].to_numpy()
        order = np.lexsort((group, rows["subject"]))
        size = max(int(_BLOCK_CELLS / self._parts_each(rows) / len(self.indices)), 1)
        whose = rows["subject"].to_numpy()[order]
        cuts = np.arange(size, len(order), size)
        cuts = cuts if rng is None else np.unique(np.searchsorted(whose, whose[cuts]))
        free = targets.reindex(columns=columns).isna().all().to_numpy() & ("subject" not in targets)
        if mean and free.any():
            cuts = np.union1d(cuts, np.flatnonzero(np.diff(group[order])) + 1)
        for places in filter(len, np.split(order, cuts)):
            design, value = self.design(rows.iloc[places], rng)
            spread = self.covariates_of(group[places[0]]) * free if mean else None
            yield places, self.logs(design, value, spread), self.noise_sd(design) * design.unit

    def _parts_each(self, rows: pd.DataFrame) -> float:
        """About how many parts a target has."""
        some = rows.iloc[:: len(rows) // 200 + 1]
        clock = (some[x].to_numpy() for x in ("history", "study_time", "until"))
        return max(len(self.form.histories.parts(*clock, self.form.axis)["lag"]) / len(some), 1)

    def noise_sd(self, design: Design) -> Array:
        value = {x: self.value[x][:, None] for x in ("noise_sd", "noise_trend")}
        return self.form.noise_sd(value, design.position)

    def at_targets(self, targets: pd.DataFrame, rng: Any = None, mean: bool = False) -> Array:
        result = np.empty((len(self.indices), len(targets)))
        for places, logs, _ in self.blocks(targets, rng, mean):
            result[:, places] = logs
        return result

    def typical(self, targets: pd.DataFrame, kind: str, prob: float) -> Array:
        return self._summaries(self.blocks(targets, mean=kind == "mean"), len(targets), prob)

    def individual(self, targets: pd.DataFrame, prob: float) -> Array:
        return self._summaries(self.blocks(targets), len(targets), prob)

    def _summaries(self, blocks: Any, count: int, prob: float) -> Array:
        fields = np.empty((len(FIELDS), count))
        for places, logs, _ in blocks:
            fields[:, places] = summarise_draws(concentrations(logs), prob)
        return fields

    def measurements(self, targets: pd.DataFrame, frame: pd.DataFrame, prob: float) -> Array:
        fields = np.empty((len(FIELDS), len(targets)))
        curves = self
        if (targets["subject"] >= len(self.model.subjects)).any():  # each draw is one new subject
            curves = self.resized(np.clip(_BLOCK_CELLS // len(targets), len(self.indices), 8000))
        for places, logs, sd in curves.blocks(targets, generator(self.seed, Stream.NEWCOMER)):
            values = self.scale.from_log(logs).T
            fields[:, places] = summarise_mixture(values, sd.T**2, prob, self.scale)
        return fields

    def joint(
        self, typical: pd.DataFrame, own: pd.DataFrame, kind: str, count: int, rng: Any
    ) -> Any:
        curves = self.at(rng.choice(self.total, count, replace=count > self.total))
        logs = curves.at_targets(typical, mean=kind == "mean"), curves.at_targets(own)
        return zip(*map(self.scale.from_log, logs), strict=True)

    def landmarks(self) -> dict[str, Array]:
        """Each group's median curve at its peak, halfway and at the end, as (chain, draw)."""
        axis, labels = self.form.axis, self.model.groups
        usual = self.form.profiles.usual[["group", "dose"]]
        times = pd.DataFrame({"time": [axis.peak, axis.longest / 2, axis.longest]})
        targets = usual.merge(times, "cross")
        logs = self.at(np.arange(self.total)).at_targets(targets)
        logs = logs.T.reshape(len(targets), self._chains, -1)
        of = [""] if labels is None else [f" of “{x}”" for x in labels]
        names = (f"the curve{of[x.group]} at {x.time:.3g}" for x in targets.itertuples())  # pyright: ignore
        return dict(zip(names, logs, strict=True))

    @cached_property
    def samples(self) -> pd.DataFrame:
        """The study's samples as targets, in the solver's order."""
        return self.model.sorted_rows.reset_index(drop=True)

    def replicates(self, count: int, rng: np.random.Generator) -> Array:
        """The study again, on the model's scale: the fitted typical curve, and new subjects."""
        result = np.empty((count, len(self.samples)))
        for places, logs, sd in self.resized(count).strangers().blocks(self.samples, rng):
            result[:, places] = self.scale.from_log(logs) + sd * rng.standard_normal(sd.shape)
        return result[:, self.model.rows["sample"]]

    def fitted(self) -> Array:
        """At the samples, in the solver's order: the median subject's curve, then their own."""
        some = self.resized(min(self.total, _FITTED_DRAWS))
        logs = [np.median(x.at_targets(self.samples), axis=0) for x in (some.strangers(), some)]
        return concentrations(np.array(logs))

    def strangers(self) -> Self:
        """The same doses, given to new subjects."""
        twin = copy(self)
        twin.forgets = True
        return twin

    def completed(self) -> Array:
        """The samples in the solver's order, with one draw of each censored value."""
        ((places, logs, sd),) = self.at(self.indices[-1:]).blocks(self.samples)
        rows = self.samples.iloc[places]
        value, side = rows["value"].to_numpy(), rows["side"].to_numpy()
        curve = self.scale.from_log(logs[0])
        quantiles = -generator(self.seed, Stream.OWN).standard_exponential(len(rows))
        inside = log_ndtr(side * (curve - value) / sd[0])
        beyond = curve - side * sd[0] * ndtri_exp(quantiles + inside)
        return np.where(side == 0, value, beyond)[np.argsort(places)]


def concentrations(logs: Array) -> Array:
    """With an exact 0 where no dose has arrived."""
    return np.where(logs > -690, np.exp(logs), 0.0)
