"""`posology simulate`."""

import sys
from argparse import Namespace
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from typing import Any

from .. import inference
from ..inference import BOIN, MaxSubjects, ThreePlusThree, read_protocol, simulate_trials
from ..reports import report
from .output import Output


def run(options: Namespace) -> None:
    output = Output(options.output, f"{options.protocol[0].stem}-simulation", options.protocol)
    protocols = {str(path.with_suffix("")): read_protocol(path) for path in options.protocol}
    designs: dict[str, Any] = dict(protocols)
    first = next(iter(protocols.values()))
    if first.continuous:
        raise ValueError("--truth gives a value for each dose, so the protocol must list its doses")
    if "3+3" in options.compare:
        designs["3+3"] = ThreePlusThree(first.doses)
    if "boin" in options.compare:
        designs["BOIN"] = BOIN(first.doses, first.model.target_response or 0, first.cohort_size)
    rules = [rule for design in protocols.values() for rule in design.rules]
    sizes = [rule.subjects for rule in rules if type(rule) is MaxSubjects]
    subjects = max(sizes, default=30) if options.subjects is None else options.subjects
    scenario = options.truth, subjects, options.trials, options.seed
    with ProcessPoolExecutor(options.workers) if options.workers else nullcontext() as executor:
        runs = simulate_trials(designs, *scenario, executor, progressbar=sys.stderr.isatty())
    table = inference.operating_characteristics(runs)
    cells = table.apply(lambda row: f"{row['estimate']:.3f} ± {row['mcse']:.3f}", axis=1)
    cells = cells.unstack("design", sort=False).rename(lambda x: "" if x != x else x, level="dose")
    print(f"{options.trials} simulated trials, ± their Monte Carlo error\n")
    print(cells.to_string(na_rep=""))
    output.write(report(runs))
