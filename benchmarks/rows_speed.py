"""Simulated EffTox and two-drug trials, beside refitting by nutpie after each cohort.

Each of nutpie's fits is also given to the design's own rules, to compare the decisions.
"""

from functools import partial

import numpy as np
import nutpie

from benchmarks.common import show, target, timed
from posology.inference import Design, Trial, simulate_trials
from tests import designs

CASES = {
    "EffTox": (designs.efftox, None, designs.EFFTOX_TRUTH, 39),
    "two drugs": (designs.combination, designs.PAIRS, designs.PAIRS_TRUTH, 36),
}


def on_draws(trial, posterior):
    """The trial, with a sampler's draws for its posterior."""
    twin = trial.branch()
    names = [rv.name for rv in trial.model.pymc.free_RVs]
    theta = np.column_stack([posterior[x].values.ravel() for x in names])
    twin.posterior.beliefs[0].replace(theta, *np.zeros((2, len(theta))))
    twin.posterior.refresh()
    return twin


def cohorts(design, compiled, run, rng):
    """For each cohort: nutpie's seconds, whether it agrees, whether it does at length, and the gap.

    The longer run is made where the decisions differ, and at the trial's end.
    """
    trial, declared = Trial(design), design.model.declared
    run = run.dropna("subject")
    outcomes = dict(zip(design.model.rows.outcomes, ("response", "efficacy"), strict=False))
    for end in range(3, run.sizes["subject"] + 1, 3):
        last, seen = run.isel(subject=slice(end - 3, end)), run.isel(subject=slice(end))
        trial.observe(last["dose"].values, **{x: last[y].values for x, y in outcomes.items()})
        columns = [*seen["dose"].values.reshape(end, -1).T, *(seen[x] for x in outcomes.values())]
        pairs = zip([*declared.doses, *declared.responses], columns, strict=True)
        so_far = compiled.with_data(**{x.name: np.array(y, x.dtype) for x, y in pairs})
        sample = partial(nutpie.sample, so_far, chains=4, cores=1, progress_bar=False)
        fitted, seconds = timed(partial(sample, seed=int(rng.integers(2**31))))
        dose = trial.recommend().dose
        agrees = on_draws(trial, fitted.posterior).recommend().dose == dose
        if agrees and end < run.sizes["subject"]:
            yield seconds, True, True, 0.0
            continue
        longer = on_draws(trial, sample(seed=int(rng.integers(2**31)), draws=25_000).posterior)
        gap = np.abs(trial.exceeds(0.3) - longer.exceeds(0.3)).max()
        yield seconds, agrees, longer.recommend().dose == dose, gap


def beside_nutpie(name, build, doses, truth, subjects, compared=20):
    design = Design(build(), doses, cohort_size=3)
    simulate = partial(simulate_trials, design, truth, subjects, 100, progressbar=False)
    runs = simulate(random_seed=1)
    ours = timed(partial(simulate, random_seed=2))[1] / 100
    compiled = nutpie.compile_pymc_model(design.model.pymc, freeze_model=False)
    rng = np.random.default_rng(0)
    found = [x for k in range(compared) for x in cohorts(design, compiled, runs.sel(trial=k), rng)]
    seconds, *agreements, gaps = np.array(found).T
    row = {"design": name, "ms a trial": 1000 * ours, "ratio": seconds.sum() / compared / ours}
    names = "agrees", "after 100,000 draws"
    row |= {x: 100 * y.mean() for x, y in zip(names, agreements, strict=True)}
    return row | {"cohorts": len(gaps), "largest gap": gaps.max()}


def run(names=CASES):
    rows = [beside_nutpie(name, *CASES[name]) for name in names]
    show("Beside nutpie's 4,000 draws. The gap is in P(toxicity > 0.3), from its 100,000", rows)
    speeds = [target(f"{x['design']}: nutpie over ours", x["ratio"], 50) for x in rows]
    return speeds + [target(f"{x['design']}: % of decisions agree", x["agrees"], 97) for x in rows]
