"""A decision from random particles that rests on no seed: independent runs, until they agree."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import pandas as pd

from ....models.dose_response.doses import amounts
from ....models.dose_response.rows import Row
from .decision import Recommendation
from .design import Design
from .lookahead import Candidates, Lookahead
from .priors import random_prior

_RUNS = 6
_GROWTH = 4  # of their particles, while they differ


def agreed(
    design: Design,
    counts: Mapping[Row, float],
    pending: Sequence[tuple[Row, float]],
    given: Row,
    sizes: tuple[int, int],
    decide: Callable[[Lookahead], Recommendation],
) -> Recommendation:
    """`sizes` are the particles to start with, and the most."""
    particles, most = sizes
    while True:
        decisions = []
        for seed in range(_RUNS):
            posterior = random_prior(design, particles, seed)
            posterior.given = given
            if counts:
                posterior.absorb(counts)
            posterior = posterior.with_pending(pending) if pending else posterior
            decisions.append(
                decide(Lookahead(posterior, Candidates(posterior, design.doses), design))
            )
        decision = _safest(decisions, particles)
        particles *= _GROWTH
        if not decision.close_call or particles > most:
            return decision


def _safest(decisions: Sequence[Recommendation], particles: int) -> Recommendation:
    """The most cautious of independent runs' decisions. Their spread is its Monte Carlo error."""
    chosen = min(decisions, key=lambda x: (not x.unsafe, not x.stop, amounts(x.dose or 0.0)))
    close = len({(x.dose, x.unsafe) for x in decisions}) > 1

    def table() -> pd.DataFrame:
        each = pd.concat([x.table.filter(["p_over", "utility"]) for x in decisions])
        errors = each.groupby(list(each.index.names)).std().add_suffix("_error")
        return chosen.table.assign(**{str(name): x for name, x in errors.items()})

    runs = f"{len(decisions)} independent runs of {particles:,} particles"
    differ = f"This is too close to call: {runs} differ, so it is the safest of them."
    remark = differ if close else f"{runs} agree."
    return replace(chosen, reason=f"{chosen.reason} {remark}", close_call=close, _table=table)
