"""Simulated 30-patient escalation trials, beside refitting by nutpie after each cohort."""

from concurrent.futures import ProcessPoolExecutor

import numpy as np
import nutpie
import pymc as pm

from benchmarks.common import show, timed
from posology.inference import Design, simulate_trials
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
        seconds += timed(lambda x=so_far: nutpie.sample(x, chains=4, cores=1, progress_bar=False))[
            1
        ]
    return seconds


def run():
    rows = []
    for name, model in MODELS.items():
        design, seconds = Design(model, DOSES, cohort_size=3), {}
        first = (
            simulate_trials(design, TRUTH, 30, 20, 1, progressbar=False)
            .dropna("trial")
            .isel(trial=0)
        )
        for workers in 1, 2:
            with ProcessPoolExecutor(workers) as pool:
                seconds[workers] = timed(
                    lambda d=design: simulate_trials(d, TRUTH, 30, 3000, 1, pool, False)
                )[1]
        each = seconds[1] / 3000
        row = {
            "model": name,
            "ms a trial": 1000 * each,
            "ratio to nutpie": refits(model, first) / each,
        }
        rows.append(
            row | {"two workers": seconds[1] / seconds[2], "s for 3,000, on two": seconds[2]}
        )
    show("Escalation trials", rows)
    return []
