"""The same 100-subject trial in other tools. Prints each one's median seconds as JSON.

They need an old NumPy, so `trial_speed` runs this file in an environment of its own.
"""

import json
import math
import time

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


def particles_inference(rng):
    import particles
    from particles import distributions, smc_samplers

    class Logistic(smc_samplers.StaticModel):
        def logpyt(self, theta, t):
            z, y = self.data[t]
            return -np.logaddexp(0, (1 - 2 * y) * (theta["a"] + theta["b"] * z))

    data = [(dose / 50 - 1, respond(dose, rng)) for dose in rng.choice(DOSES[4:15], SUBJECTS)]
    prior = {"a": distributions.Normal(0, 3), "b": distributions.LogNormal(np.log(3), 1)}
    model = Logistic(data=data, prior=distributions.StructDist(prior))
    # Waste-free SMC, the default, keeps N × len_chain = 2,000 particles.
    particles.SMC(fk=smc_samplers.IBIS(model, len_chain=10), N=200).run()


def median_seconds(trial, repeats=7):
    seconds = []
    for seed in range(repeats + 1):
        start = time.perf_counter()
        trial(np.random.default_rng(seed))
        seconds.append(time.perf_counter() - start)
    return float(np.median(seconds[1:]))


if __name__ == "__main__":
    peers = {"adopy": adopy_trial, "questplus": questplus_trial, "particles": particles_inference}
    print(json.dumps({name: median_seconds(trial) for name, trial in peers.items()}))
