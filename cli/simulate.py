"""`posology simulate`."""

import math
import sys
from argparse import Namespace
from collections.abc import Iterable
from contextlib import nullcontext
from typing import Any

from .. import inference
from ..inference import BOIN, MaxSubjects, ThreePlusThree, read_protocol, simulate_trials
from ..inference.sequential.simulation.printed import overall_table, printed_table
from ..inference.workers import local_pool
from ..reports import report
from .output import Output


def run(options: Namespace) -> None:
    output = Output(options.output, f"{options.protocol[0].stem}-simulation", options.protocol)
    protocols = {str(path.with_suffix("")): read_protocol(path) for path in options.protocol}
    designs: dict[str, Any] = dict(protocols)
    first = next(iter(protocols.values()))
    if first.continuous:
        raise ValueError("--truth gives a value for each dose, so the protocol must list its doses")
    if options.compare and first.model.rows.wide:
        raise ValueError("--compare takes designs for one drug and one outcome")
    if "3+3" in options.compare:
        designs["3+3"] = ThreePlusThree(first.doses)
    if "boin" in options.compare:
        designs["BOIN"] = BOIN(first.doses, first.model.target_response or 0, first.cohort_size)
    sizes = [size for x in protocols.values() for size in _sample_sizes(x.rules)]
    subjects = max(sizes, default=30) if options.subjects is None else options.subjects
    truths = _truths(options, bool(first.model.rows.others))
    truth = truths if len(truths) > 1 else truths[0]
    timing = {"window": options.window, "accrual": options.accrual}
    with local_pool(options.workers) if options.workers else nullcontext() as executor:
        how = options.trials, options.seed, executor, sys.stderr.isatty()
        runs = simulate_trials(designs, truth, subjects, *how, **timing)
    protocol = printed_table(inference.simulation_table(runs), len(designs) > 1)
    overall = overall_table(inference.operating_characteristics(runs))
    print(f"{options.trials:,} simulated trials\n\n{protocol.to_string()}")
    print(f"\n± the Monte Carlo error\n{overall.to_string()}")
    output.write(report(runs))


def _truths(options: Namespace, with_efficacy: bool) -> list[Any]:
    if not with_efficacy:
        if options.efficacy or options.correlation is not None:
            raise ValueError("--efficacy and --correlation need a model that has efficacy")
        return options.truth
    if len(options.efficacy or ()) != len(options.truth):
        raise ValueError("give the true toxicity by --truth, and an --efficacy for each")
    pairs = zip(options.truth, options.efficacy, strict=True)
    return [
        {"toxicity": t, "efficacy": e, "correlation": options.correlation or 0} for t, e in pairs
    ]


def _sample_sizes(rules: Iterable[Any]) -> list[int]:
    """The sizes that stop a trial by themselves."""
    either = [x for rule in rules if getattr(rule, "word", "") == "or" for x in rule.parts]
    own = [math.ceil(rule.subjects) for rule in rules if type(rule) is MaxSubjects]
    return own + (_sample_sizes(either) if either else [])
