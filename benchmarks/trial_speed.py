"""A 100-subject trial with 21 doses and 2,000 particles, through `Trial`, beside other tools."""

import json
import subprocess
from functools import partial
from itertools import product

import numpy as np
import pymc as pm

from benchmarks import trial_peers
from benchmarks.common import environment, show, target, timed
from benchmarks.trial_peers import DOSES, SUBJECTS, fixed_outcomes, measured, respond
from posology.inference import Design, Trial
from posology.models import DoseResponse

_PACKAGES = "numpy<1.24 pandas<2 xarray<2024 adopy==0.4.1 questplus==2023.1 particles==0.4"


def enrol(trial, subjects, rng, truth=respond):
    for _ in range(subjects):
        dose = trial.recommend().dose
        trial.observe(dose, truth(dose, rng))


def whole_trial(design, rng):
    enrol(trial := Trial(design, random_seed=rng.integers(2**31)), SUBJECTS, rng)
    return trial.posterior.target_median()


def inference_alone():
    """The model and outcomes that `particles` is given. Returns the posterior mean of b."""
    with pm.Model() as model:
        eta = pm.Normal("a", 0, 3) + pm.LogNormal("b", np.log(3), 1) * pm.Data("dose", [0.0])
        pm.Bernoulli("y", logit_p=eta, observed=pm.Data("seen", [0]))
    design, outcomes = Design(DoseResponse(model), [-1, 1]), np.array(fixed_outcomes()).T

    def run(rng):
        (trial := Trial(design, random_seed=rng.integers(2**31))).observe(*outcomes)
        return trial.posterior.weights @ trial.posterior.beliefs[0].values["b"]

    return run


def other_responses():
    """Count and continuous trials over binary ones, with a line and with the default sigmoid."""
    kinds = {
        "binary": (DoseResponse.binary, 0.5, respond),
        "count": (DoseResponse.count, 10, lambda x, rng: rng.poisson(np.exp(1 + x / 40))),
        "overdispersed": (
            partial(DoseResponse.count, family="negative_binomial"),
            10,
            lambda x, rng: rng.poisson(rng.gamma(10, 0.1) * np.exp(1 + x / 40)),
        ),
        "continuous": (DoseResponse.continuous, 10, lambda x, rng: rng.normal(x / 5, 2)),
    }
    rows, targets = [], []
    for predictor, subjects in product(("linear", "log-logistic"), (100, 1000)):
        row = {"predictor": predictor, "subjects": subjects}
        for kind, (build, level, truth) in kinds.items():
            design = Design(build((0, 100), level, predictor=predictor), DOSES)
            runs = [
                (Trial(design, random_seed=k), subjects, np.random.default_rng(k), truth)
                for k in range(6)
            ]
            row[kind] = 1000 * np.median([timed(partial(enrol, *x))[1] for x in runs])
        rows.append(row)
        for kind in "count", "overdispersed", "continuous":
            work = f"{subjects} subjects, {predictor}: {kind} over binary"
            targets.append(target(work, row[kind] / row["binary"], 5, at_least=False))
    show("Milliseconds for a whole trial", rows)
    return targets


def peers(old_python):
    python = environment("trials", old_python, _PACKAGES)
    return json.loads(subprocess.check_output([python, "-W", "ignore", trial_peers.__file__]))


def run(old_python):
    """A design's error is the RMSE of its ED50. A sampler's is the SD of its estimate over runs."""
    found, model = peers(old_python), DoseResponse.binary((0, 100), predictor="linear")
    for utility in "kld", "target_rank":
        found[f"posology, {utility}"] = measured(
            partial(whole_trial, Design(model, DOSES, utility)), 200
        )
    found["posology, inference alone"] = measured(inference_alone(), 200)
    rows = {}
    for name, (seconds, values) in found.items():
        designs = "particles" not in name and "inference" not in name
        error = np.sqrt(np.mean((np.array(values) - (45 if designs else np.mean(values))) ** 2))
        rows[name] = {
            "tool": name,
            "ms": 1000 * seconds,
            "ratio": seconds / found["posology, kld"][0],
        }
        rows[name]["RMSE of ED50" if designs else "Monte Carlo SD"] = error
    show("A 100-subject trial", rows.values())
    show("One step", steps(Trial(Design(model, DOSES, "kld"))))
    own = rows["posology, inference alone"]["Monte Carlo SD"]
    sizes = [x for name, x in rows.items() if "particles" in name]
    equal = next((x for x in sizes if x["Monte Carlo SD"] <= own), sizes[-1])
    return [
        *(target(f"Trial: {x} over ours", rows[x]["ratio"], 30) for x in ("adopy", "questplus")),
        target("Trial: particles, 2,000, over ours", sizes[0]["ratio"], 4),
        target(f"Trial: {equal['tool']} (equal error), over ours", equal["ratio"], 4),
    ]


def steps(trial):
    rng, rows, enrolled = np.random.default_rng(0), [], 0
    for subject in 100, 10_000:
        enrol(trial, subject - 50 - enrolled, rng)
        seconds = [timed(lambda: enrol(trial, 10, rng))[1] / 10 for _ in range(10)]
        rows.append({"subject": subject, "median µs": 1e6 * np.median(seconds)})
        enrolled = subject + 50
    return rows
