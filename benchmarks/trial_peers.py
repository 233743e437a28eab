"""The same 100-subject trial in other tools. Prints each one's seconds and error as JSON.

They need an old NumPy, so `trial_speed` runs this file in an environment of its own.
"""

import json
import math
import time
from functools import partial

import numpy as np

DOSES, SUBJECTS = np.linspace(0, 100, 21), 100
CENTRES, SLOPES = np.linspace(0, 100, 45), np.geomspace(0.01, 0.5, 45)  # 2,025 grid points


def respond(dose, rng):
    return int(rng.random() < 1 / (1 + math.exp(0.08 * (45 - dose))))


def adopy_trial(rng):
    from adopy import Engine, Model, Task

    def log_likelihood(dose, centre, slope, y):
        return -np.logaddexp(0, (1 - 2 * y) * slope * (dose - centre))

    task = Task(designs=["dose"], responses=["y"])
    model = Model(task=task, params=["centre", "slope"], func=log_likelihood)
    engine = Engine(
        task, model, {"dose": DOSES}, {"centre": CENTRES, "slope": SLOPES}, {"y": [0, 1]}
    )
    for _ in range(SUBJECTS):
        design = engine.get_design("optimal")
        engine.update(design, {"y": respond(design["dose"], rng)})
    return float(engine.post_mean["centre"])


def questplus_trial(rng):
    from questplus import QuestPlus

    engine = QuestPlus(
        stim_domain={"intensity": DOSES},
        param_domain={
            "mean": CENTRES,
            "sd": 1.7 / SLOPES,
            "lower_asymptote": [0],
            "lapse_rate": [0],
        },
        outcome_domain={"response": ["Yes", "No"]},
        func="norm_cdf",
        stim_scale="linear",
    )
    for _ in range(SUBJECTS):
        stimulus = engine.next_stim
        answer = "Yes" if respond(stimulus["intensity"], rng) else "No"
        engine.update(stim=stimulus, outcome={"response": answer})
    return float(engine.param_estimate["mean"])


def fixed_outcomes():
    """(z, response) pairs, for comparing the Monte Carlo error of two samplers of one model."""
    rng = np.random.default_rng(0)
    return [(dose / 50 - 1, respond(dose, rng)) for dose in rng.choice(DOSES[4:15], SUBJECTS)]


def particles_inference(rng, size):
    import particles
    from particles import distributions, smc_samplers

    class Logistic(smc_samplers.StaticModel):
        def logpyt(self, theta, t):
            z, y = self.data[t]
            return -np.logaddexp(0, (1 - 2 * y) * (theta["a"] + theta["b"] * z))

    prior = {"a": distributions.Normal(0, 3), "b": distributions.LogNormal(np.log(3), 1)}
    model = Logistic(data=fixed_outcomes(), prior=distributions.StructDist(prior))
    # Waste-free SMC, the default, keeps N × len_chain particles.
    run = particles.SMC(fk=smc_samplers.IBIS(model, len_chain=10), N=size // 10)
    run.run()
    return float(run.W @ run.X.theta["b"])


def measured(trial, repeats):
    """The median seconds of a trial, and what each repeat returned."""
    seconds, estimates = [], []
    for seed in range(repeats + 1):
        start = time.perf_counter()
        estimates.append(trial(np.random.default_rng(seed)))
        seconds.append(time.perf_counter() - start)
    return float(np.median(seconds[1:])), estimates[1:]


if __name__ == "__main__":
    found = {"adopy": measured(adopy_trial, 30), "questplus": measured(questplus_trial, 30)}
    for size in 2000, 4000, 8000, 16_000:
        found[f"particles, {size:,}"] = measured(partial(particles_inference, size=size), 60)
    print(json.dumps(found))
