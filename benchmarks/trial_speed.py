"""A 100-subject trial with 21 doses and 2,000 particles, through `Trial`, beside other tools.

python3.10 -m venv PEERS
PEERS/bin/pip install "numpy<1.24" "pandas<2" "xarray<2024" adopy questplus==2023.1 particles
python -m benchmarks.trial_speed PEERS/bin/python
"""

from benchmarks.common import show, timed  # isort: skip

import json
import subprocess
import sys

import numpy as np

from benchmarks import trial_peers
from benchmarks.trial_peers import DOSES, SUBJECTS, median_seconds, respond
from posology.inference import Design, Trial
from posology.models import DoseResponse


def enrol(trial, subjects, rng):
    for _ in range(subjects):
        dose = trial.recommend().dose
        trial.observe(dose, respond(dose, rng))


def whole_trial(design):
    return median_seconds(
        lambda rng: enrol(Trial(design, random_seed=rng.integers(99)), SUBJECTS, rng), 21
    )


if __name__ == "__main__":
    model = DoseResponse.binary((0, 100))
    designs = {name: Design(model, DOSES, name) for name in ("kld", "hybrid")}
    ours = {name: whole_trial(design) for name, design in designs.items()}
    show("posology", [{"utility": name, "ms": 1000 * x} for name, x in ours.items()])
    if sys.argv[1:]:
        peers = json.loads(
            subprocess.check_output([sys.argv[1], "-W", "ignore", trial_peers.__file__])
        )
        show(
            "Peers",
            [{"peer": k, "ms": 1000 * x, "ratio": x / ours["kld"]} for k, x in peers.items()],
        )

    trial, rng, rows, enrolled = Trial(designs["kld"]), np.random.default_rng(0), [], 0
    for subject in 100, 10_000:
        enrol(trial, subject - 50 - enrolled, rng)
        steps = [timed(lambda: enrol(trial, 10, rng))[1] / 10 for _ in range(10)]
        rows.append(
            {
                "subject": subject,
                "median µs": 1e6 * np.median(steps),
                "mean µs": 1e6 * np.mean(steps),
            }
        )
        enrolled = subject + 50
    show("One step", rows)
