"""An assay with no model given: each curve is averaged over the plausible shapes."""

import re
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
import xarray as xr
from rich.progress import track

from ...data import DataError, Responses
from ...models import DoseResponse
from ...models.arrays import Array
from ...models.dose_response import sigmoids
from ...models.dose_response.assays import Direction, choice
from ...models.dose_response.sigmoids import SHAPES, Sigmoid
from ..diagnostics import convergence_problems
from ..seeds import Stream, chosen_seed, generator
from .assay import DoseResponseFit, observations, sampled
from .comparing import AssayFit
from .posterior.belief import Belief
from .posterior.record import as_idata
from .smc.weights import systematic

type Kind = Literal["binary", "count", "continuous"]

MOST_CURVES, MOST_SHARING = 2000, 8
_COUNTED = re.compile("count|number|offspring|young|brood|eggs|colon|revertant|neonate|cfu", re.I)
_SMALL_COUNT = 30
_CLEAR = 3.0  # a trend's t
_COMMON = ["target", "control", "plateau"]


class AveragedFit(DoseResponseFit):
    """One curve. `runs` has each shape's chains in turn, and `model` is the likeliest shape."""

    def __init__(self, responses: Responses, runs: list[Belief], chains: int, seed: int) -> None:
        self._chains = chains
        super().__init__(runs[0].model, responses, runs, seed)
        self.model = runs[chains * int(self.model_probabilities.argmax())].model

    @property
    def model_probabilities(self) -> pd.Series:
        shapes = pd.Index([x.model.name for x in self.runs[:: self._chains]], name="shape")
        shares = self.posterior.probabilities.reshape(-1, self._chains).sum(axis=1)
        return pd.Series(shares, shapes, name="probability")

    @cached_property
    def _counts(self) -> Array:
        """How many of a chain's draws each shape has."""
        shares = self.model_probabilities.to_numpy()
        return np.bincount(systematic(shares, self._draws, 0.5), minlength=len(shares))

    def _shapes(self) -> list[tuple[Sequence[Belief], int]]:
        each = (self.runs[k : k + self._chains] for k in range(0, len(self.runs), self._chains))
        return [x for x in zip(each, self._counts.tolist(), strict=True) if x[1]]

    @cached_property
    def idata(self) -> xr.DataTree:
        """The variables that all shapes have, with a draw from each as often as it is probable."""
        trees = [as_idata(runs, self.rows, count, self.seed) for runs, count in self._shapes()]
        order = generator(self.seed, Stream.RESAMPLING).permutation(self._draws)
        tree = trees[0].drop_nodes("smc")
        for group, names in ("posterior", _COMMON), ("log_likelihood", ["response"]):
            if group in tree:
                joined = xr.concat([x[group].to_dataset()[names] for x in trees], "draw")
                tree[group] = joined.isel(draw=order).assign_coords(draw=np.arange(self._draws))
        return tree

    @cached_property
    def parameters(self) -> dict[str, Any]:
        rng = generator(self.seed, Stream.RESAMPLING)
        names = [x for x in _COMMON if np.ptp(self.runs[0].values[x])]
        found = [
            [
                [x.values[name][rng.permutation(len(x.theta))[:count]] for name in names]
                for x in runs
            ]
            for runs, count in self._shapes()
        ]
        draws = np.concatenate(found, axis=-1)[..., rng.permutation(self._draws)]
        return dict(zip(names, draws.swapaxes(0, 1), strict=True))

    @property
    def convergence_problems(self) -> list[str]:
        return convergence_problems(self.diagnostics.loc[["target"]], "Use more draws.")


def _kind(responses: Responses) -> Kind:
    y = responses.outcomes["response"].to_numpy(float)
    if np.isin(y, (0, 1)).all():
        return "binary"
    counted = _COUNTED.search(responses.columns.get("response", "")) or y.max() <= _SMALL_COUNT
    return "count" if counted and y.min() >= 0 and not (y % 1).any() else "continuous"


def _trend(rows: pd.DataFrame) -> float:
    """The t of the response's correlation with the dose's rank."""
    if rows["response"].nunique() < 2:
        return 0.0
    r = np.corrcoef(rows["dose"].rank(method="dense"), rows["response"])[0, 1]
    return float(r * np.sqrt((len(rows) - 2) / max(1 - r * r, 1e-12)))


def _response_range(rows: pd.DataFrame, direction: Direction, pooled: float) -> tuple[float, float]:
    """That of the doses' means, or half the `pooled` width. What falls may fall most of the way."""
    means = rows.groupby("dose")["response"].mean()
    low, high, signed = means.min(), means.max(), rows["response"].min() < 0
    width = max(high - low, pooled / 2, 1e-6 * abs(high), 1e-300)
    if direction == "rising":
        return min(low, -1e-300) if signed and low < 0.2 * width else low, low + width
    if not signed:
        return max(high - max(width, 0.6 * high), 0.0), high or 1.0
    return min(high - width, -1e-300) if high - width < 0.2 * width else high - width, high


def _model(curve: Sigmoid, kind: Kind, responses: Responses, pooled: float) -> DoseResponse:
    if kind == "binary":
        return DoseResponse.sigmoid(
            sigmoids.binary, curve, None, True, True, responses.tanks is not None
        )
    span = _response_range(responses.outcomes, curve.direction, pooled)
    if kind == "count":
        return DoseResponse.sigmoid(sigmoids.count, curve, None, span, "negative_binomial")
    return DoseResponse.sigmoid(sigmoids.continuous, curve, None, span)


def _sigmoid(rows: pd.DataFrame, direction: Direction) -> Sigmoid:
    doses = np.unique(rows["dose"])
    dosed = doses[doses > 0]
    return Sigmoid((float(doses[0]), float(doses[-1])), "", direction, {}, float(dosed[0]))


def _unlogged(responses: Responses) -> Responses:
    if (base := responses.log_base) is None:
        if responses.outcomes["dose"].min() < 0:
            raise DataError(
                "a dose is negative: if doses are logs, say so in the header: log10 dose"
            )
        return responses
    tables = {"outcomes": responses.outcomes, "tanks": responses.tanks}
    tables = {x: y.assign(dose=base ** y["dose"]) for x, y in tables.items() if y is not None}
    notes = [x for x in responses.notes if "log scale" not in x]
    note = f"Took the doses as logs to the base {base:.3g}. The answers are not logs."
    return replace(responses, **tables, notes=(*notes, note), log_base=None)


def _split(responses: Responses) -> dict[str, Responses]:
    """Each curve's rows, with the controls that all have in common."""
    if responses.groups is None:
        return {"all": responses}
    if len(responses.groups) > MOST_CURVES:
        raise DataError(f"{len(responses.groups):,} curves is above the limit of {MOST_CURVES:,}")
    tables = {"outcomes": responses.outcomes, "tanks": responses.tanks}
    tables = {x: (y, y.groupby("group").indices) for x, y in tables.items() if y is not None}

    def own(group: str) -> dict[str, Any]:
        return {
            x: y.iloc[np.r_[at.get("", []), at[group]].astype(int)].drop(columns="group")
            for x, (y, at) in tables.items()
        }

    return {x: replace(responses, **own(x), notes=()) for x in responses.groups}


def _marginal(run: Belief, single: DoseResponse, number: int, rows: dict[Any, float]) -> Belief:
    """One curve's part of a joint run."""
    names = [x.name for x in run.model.pymc.free_RVs]
    own = (x.name for x in single.pymc.free_RVs)
    columns = [names.index(x if x in names else f"{x}_{number}") for x in own]
    twin = copy(run)
    twin.model, twin.counts, twin._density = single, rows, single.density.bind()
    twin.theta, twin.prior_theta = (
        np.ascontiguousarray(x[:, columns]) for x in (run.theta, run.prior_theta)
    )
    return twin


def fit_curves(
    responses: Responses,
    *,
    kind: Kind | None = None,
    direction: Direction | None = None,
    shapes: Sequence[str] | None = None,
    shared: Sequence[str] | str = (),
    draws: int | None = None,
    chains: int = 2,
    random_seed: int | None = None,
    progressbar: bool = True,
) -> AssayFit:
    """`kind` and `direction` default to what the responses show, and `shapes` to all that suit.

    Curves have the `shared` ends in common: "control", "plateau" or both. Each shape gets `chains`
    runs of `draws` particles.
    """
    responses, seed = _unlogged(responses), chosen_seed(random_seed)
    shared = [shared] if isinstance(shared, str) else list(shared)
    kind = kind or _kind(responses)
    choice("kind", kind, ("binary", "count", "continuous"))
    shapes = (
        [x for x in SHAPES if kind != "binary" or x != "hormesis"] if shapes is None else shapes
    )
    for name, given, known in (
        ("shapes", shapes or [None], SHAPES),
        ("shared", shared, ("control", "plateau")),
    ):
        for value in given:
            choice(name, value, known)
    curves = _split(responses)
    for name, own in curves.items():
        if own.outcomes["dose"][own.outcomes["dose"] > 0].nunique() < 2:
            raise DataError(
                f"the curve{f' of “{name}”' * (len(curves) > 1)} needs two doses above 0"
            )
    trends = {name: _trend(x.outcomes) for name, x in curves.items()}
    usual = direction or ("rising" if sum(trends.values()) >= 0 else "falling")
    widths = [np.ptp(x.outcomes.groupby("dose")["response"].mean()) for x in curves.values()]
    pooled = float(np.median(widths))
    fits = {}
    if shared and len(curves) > 1:
        if len(curves) > MOST_SHARING:
            raise DataError(f"at most {MOST_SHARING} curves can share their ends")
        runs: dict[str, list[Belief]] = {name: [] for name in curves}
        for shape in track(shapes, "SMC", disable=not progressbar, transient=True):
            curve = replace(_sigmoid(responses.outcomes, usual), shape=shape)
            single = _model(curve, kind, responses, pooled)
            joint = _model(
                replace(curve, curves=len(curves), shared=shared), kind, responses, pooled
            )
            rows = _joint_rows(single, responses)
            for run in sampled(joint, rows, draws or 2000, chains, seed):
                for number, (name, own) in enumerate(curves.items()):
                    runs[name].append(_marginal(run, single, number, observations(single, own)[1]))
        fits = {name: AveragedFit(own, runs[name], chains, seed) for name, own in curves.items()}
    for name in track(
        [x for x in curves if x not in fits], "SMC", disable=not progressbar, transient=True
    ):
        own, clear = curves[name], direction is None and abs(trends[name]) > _CLEAR
        way = ("rising" if trends[name] > 0 else "falling") if clear else usual
        curve = _sigmoid(own.outcomes, way)
        models = (_model(replace(curve, shape=x), kind, own, pooled * (not clear)) for x in shapes)
        each = (sampled(x, observations(x, own)[1], draws or 800, chains, seed) for x in models)
        fits[name] = AveragedFit(own, [run for runs in each for run in runs], chains, seed)
    flat = [name for name, t in trends.items() if abs(t) < 2]
    ways = " or ".join(sorted({x.model.curve.direction for x in fits.values()}))  # pyright: ignore
    note = f"Took the response as {kind}, and as {ways} with dose."
    return AssayFit(responses, fits, (*responses.notes, note), flat, bool(shared), seed)


def _joint_rows(single: DoseResponse, responses: Responses) -> dict[Any, float]:
    """Each observation with its curve's number. Common controls count once, as the first's."""
    table = responses.tanks if single.columns else responses.outcomes
    number = pd.Index(responses.groups).get_indexer(table["group"]).clip(0)  # pyright: ignore
    rows = np.column_stack([observations(single, responses)[0], number])
    distinct, counts = np.unique(rows, axis=0, return_counts=True)
    return dict(zip(map(tuple, distinct.tolist()), counts.tolist(), strict=True))
