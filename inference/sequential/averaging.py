"""An assay with no model given: each curve is averaged over the plausible shapes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from rich.progress import track

from ...data import DataError, Responses
from ...models import DoseResponse
from ...models.dose_response import sigmoids
from ...models.dose_response.assays import Direction, choice
from ...models.dose_response.sigmoids import SHAPES, Sigmoid
from ..seeds import chosen_seed
from .assay import counted, observations, sampled
from .averaged import AveragedFit
from .comparing import AssayFit
from .plates import Kind, by_curve, kind_of, response_range, trend, unlogged
from .posterior.belief import Belief

MOST_SHARING = 8
_DRAWS, _JOINT_DRAWS = 800, 1000
_CLEAR, _FLAT = 3.0, 2.0  # a trend's t


@dataclass(frozen=True)
class _Plan:
    """How every curve is fitted. `width` is the usual range of a curve's means."""

    kind: Kind
    shapes: Sequence[str]
    width: float
    draws: int | None
    chains: int
    seed: int

    def model(
        self, responses: Responses, shape: str, direction: Direction, **joint: Any
    ) -> DoseResponse:
        rows = responses.outcomes
        doses = np.unique(rows["dose"]).tolist()
        lowest = next(x for x in doses if x > 0)
        curve = Sigmoid((doses[0], doses[-1]), shape, direction, {}, lowest, **joint)
        if self.kind == "binary":
            tanks = responses.tanks is not None
            return DoseResponse.sigmoid(sigmoids.binary, curve, None, True, True, tanks)
        span = response_range(rows, direction, self.width * (abs(trend(rows)) < _CLEAR))
        if self.kind == "count":
            return DoseResponse.sigmoid(sigmoids.count, curve, None, span, "negative_binomial")
        return DoseResponse.sigmoid(sigmoids.continuous, curve, None, span)

    def alone(self, responses: Responses, direction: Direction) -> AveragedFit:
        runs = []
        for shape in self.shapes:
            model = self.model(responses, shape, direction)
            seen = observations(model, responses)[1]
            runs += sampled(model, seen, self.draws or _DRAWS, self.chains, self.seed)
        return AveragedFit(responses, runs, self.chains, self.seed)

    def together(
        self, responses: Responses, direction: Direction, shared: Sequence[str]
    ) -> dict[str, AveragedFit]:
        """One model has every curve. Common controls count once, as the first curve's."""
        curves = by_curve(responses)
        if len(curves) > MOST_SHARING:
            raise DataError(f"at most {MOST_SHARING} curves can share their ends")
        runs: dict[str, list[Belief]] = {name: [] for name in curves}
        for shape in self.shapes:
            single = self.model(responses, shape, direction)
            joint = self.model(responses, shape, direction, curves=len(curves), shared=shared)
            table: Any = responses.tanks if single.columns else responses.outcomes
            numbers = pd.Index(curves).get_indexer(table["group"]).clip(0)
            seen = counted(np.column_stack([observations(single, responses)[0], numbers]))
            for run in sampled(joint, seen, self.draws or _JOINT_DRAWS, self.chains, self.seed):
                for number, (name, own) in enumerate(curves.items()):
                    runs[name].append(run.part(single, number, observations(single, own)[1]))
        return {x: AveragedFit(own, runs[x], self.chains, self.seed) for x, own in curves.items()}


def _direction(t: float) -> Direction:
    return "rising" if t >= 0 else "falling"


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
    responses, seed, kind = (
        unlogged(responses),
        chosen_seed(random_seed),
        kind or kind_of(responses),
    )
    shared = [shared] if isinstance(shared, str) else list(shared)
    shapes = shapes or [x for x in SHAPES if kind != "binary" or x != "hormesis"]
    choice("kind", kind, ("binary", "count", "continuous"))
    for shape in shapes:
        choice("shapes", shape, SHAPES)
    for end in shared:
        choice("shared", end, ("control", "plateau"))
    curves = by_curve(responses)
    for name, own in curves.items():
        if own.outcomes["dose"][own.outcomes["dose"] > 0].nunique() < 2:
            of = f" of “{name}”" * (len(curves) > 1)
            raise DataError(f"the curve{of} needs two doses above 0")
    trends = {name: trend(x.outcomes) for name, x in curves.items()}
    usual = direction or _direction(sum(trends.values()))
    widths = [np.ptp(x.outcomes.groupby("dose")["response"].mean()) for x in curves.values()]
    plan = _Plan(kind, shapes, float(np.median(widths)), draws, chains, seed)
    if joint := bool(shared) and len(curves) > 1:
        fits, ways = plan.together(responses, usual, shared), {"": usual}
    else:
        clear = {name: t for name, t in trends.items() if abs(t) > _CLEAR and not direction}
        ways = {name: _direction(clear[name]) if name in clear else usual for name in curves}
        names = track(curves, "SMC", disable=not progressbar, transient=True)
        fits = {name: plan.alone(curves[name], ways[name]) for name in names}  # pyright: ignore
    note = (
        f"Took the response as {kind}, and as {' or '.join(sorted(set(ways.values())))} with dose."
    )
    note += f" The curves share their {' and '.join(shared)}." * joint
    flat = [name for name, t in trends.items() if abs(t) < _FLAT]
    return AssayFit(responses, fits, (*responses.notes, note), flat, joint, seed)
