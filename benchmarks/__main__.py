"""Time every public feature, beside the peers, and end with the project's speed targets.

    python -m benchmarks [PART ...] [--old-python python3.11]

It needs Linux, the `benchmarks` extra and, for mgcv, nlme and nlmixr2, Rscript.
"""

from benchmarks.common import show  # isort: skip

import argparse
import logging
import os
import warnings
from functools import partial

os.environ["MPLBACKEND"] = "agg"

from benchmarks import (
    assay_speed,
    commands,
    dosing_speed,
    escalation_speed,
    features,
    population_speed,
    rows_speed,
    trial_speed,
)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="*", help="by default, all of them")
parser.add_argument("--old-python", default="python3.11", help="3.10 or 3.11, for the old peers")
options = parser.parse_args()
parts = {
    "features": features.every_feature,
    "answers": features.answers_beside_the_fit,
    "commands": commands.every_command,
    "start": commands.first_answers,
    "classic": population_speed.classic,
    "default": population_speed.default,
    "dosing": dosing_speed.run,
    "trial": partial(trial_speed.run, options.old_python),
    "responses": trial_speed.other_responses,
    "assays": partial(assay_speed.run, options.old_python),
    "escalation": escalation_speed.run,
    "rows": rows_speed.run,
}
if set(options.parts) - set(parts):
    parser.error(f"the parts are {', '.join(parts)}")
warnings.simplefilter("ignore")
logging.getLogger("pymc").setLevel(logging.ERROR)
if targets := [row for name in options.parts or parts for row in parts[name]()]:
    show("Targets", targets)
