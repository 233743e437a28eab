"""Simulated 30-patient escalation trials, beside refitting by nutpie after each cohort."""

from contextlib import ExitStack
from functools import partial

import numpy as np
import nutpie
import pymc as pm
from distributed import Client

from benchmarks.common import show, target, timed
from posology.inference import Design, simulate_trials
from posology.inference.workers import local_pool
from posology.models import DoseResponse

DOSES, TRUTH = np.array([1, 2.5, 5, 10, 20, 40]), [0.02, 0.05, 0.1, 0.25, 0.45, 0.6]
MODELS = {
    "CRM": DoseResponse.crm([0.03, 0.07, 0.12, 0.25, 0.4, 0.55], 0.25, doses=DOSES),
    "BLRM": DoseResponse.blrm(10, [-1.1, 0], [[4, 0], [0, 1]], 0.25),
}


def refits(model, run):
    """Seconds for ten warm fits of the same PyMC model: 4 chains of 1,000 draws, on one core."""
    data = {"dose": run["dose"].values, "observed_response": run["response"].values.astype(int)}
    pm.set_data(data, model=model.pymc)
    compiled, seconds = nutpie.compile_pymc_model(model.pymc, freeze_model=False), 0.0
    for size in range(3, 31, 3):
        so_far = compiled.with_data(**{name: x[:size] for name, x in data.items()})
        seconds += timed(partial(nutpie.sample, so_far, chains=4, cores=1, progress_bar=False))[1]
    return seconds


def beside_nutpie(name, model):
    design, seconds = Design(model, DOSES, cohort_size=3), {}
    first = simulate_trials(design, TRUTH, 30, 20, 1, progressbar=False).dropna("trial")
    for workers in 1, 2:
        with local_pool(workers) as pool:
            seconds[workers] = timed(partial(simulate_trials, design, TRUTH, 30, 3000, 1, pool, 0))[
                1
            ]
    each = seconds[1] / 3000
    ratio = refits(model, first.isel(trial=0)) / each
    row = {"model": name, "ms a trial": 1000 * each, "ratio to nutpie": ratio}
    return row | {"two workers": seconds[1] / seconds[2], "s for 3,000, on two": seconds[2]}


def time_to_event(size):
    """10,000 trials with and without a window, on the local cores and on Dask."""
    rows, runs = [], []
    plain, late = (Design(MODELS["CRM"], cohort_size=size, window=x) for x in (None, 28))
    for place in "local", "Dask":
        with ExitStack() as stack:
            pool = None
            if place == "Dask":
                client = Client(n_workers=2, threads_per_worker=1, dashboard_address=None)
                pool = stack.enter_context(client).get_executor()
                simulate_trials(late, TRUTH, 30, 100, 1, pool, False)  # the workers' imports
            _, base = timed(partial(simulate_trials, plain, TRUTH, 30, 10_000, 1, pool, False))
            found, seconds = timed(
                partial(simulate_trials, late, TRUTH, 30, 10_000, 1, pool, False)
            )
        runs.append(found)
        row = {"cohort size": size, "on": place, "CRM, s": base, "TITE-CRM, s": seconds}
        rows.append(row | {"ratio": seconds / base, "same results": found.identical(runs[0])})
    return rows


def run():
    show("Escalation trials", [beside_nutpie(*x) for x in MODELS.items()])
    rows = time_to_event(1) + time_to_event(3)
    show("10,000 trials of 30 patients", rows)
    assert all(x["same results"] for x in rows)
    work = "TITE-CRM over CRM: {on}, cohorts of {cohort size}"
    return [target(work.format_map(x), x["ratio"], 2, at_least=False) for x in rows]
