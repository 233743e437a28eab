"""`posology assay`."""

import sys
import warnings
from argparse import Namespace
from inspect import signature
from pathlib import Path

from ..data import BUNDLED, load, read_responses
from ..data.tables.cells import label_key
from .output import Output
from .parser import in_options

_FIT_OPTIONS = ("kind", "direction", "shapes", "shared", "draws")
_PRINTED = {
    "effective_doses": "Effective doses",
    "benchmark_doses": "Benchmark dose, with one-sided 95% limits",
    "slopes": "Slope",
    "weights": "Weights of the shapes",
    "potency": "Potency, relative to the reference",
    "parallelism": "Hill slope over the reference's",
}


def run(options: Namespace) -> None:
    source = Path(options.source)
    chosen = {name: x for name, x in vars(options).items() if x is not None}
    known = signature(read_responses).parameters.keys() - {"source"}
    reading = {name: x for name, x in chosen.items() if name in known}
    reading |= {"group": False} if options.group == [False] else {}
    bundled = BUNDLED.get(options.source) is read_responses and not source.exists()
    responses = load(options.source, **reading) if bundled else read_responses(source, **reading)
    output = Output(options.output, responses.name, [source], "outcomes.csv", "curves.png")
    print(in_options(repr(responses), options), flush=True)
    groups = responses.groups or []
    if options.reference is not None and label_key(options.reference) not in map(label_key, groups):
        raise ValueError(f"--reference must be one of the groups {groups[:40]}")

    # Imported late, so that a bad file is reported at once.
    from ..inference import ConvergenceWarning, DoubtWarning, fit
    from ..inference.display import as_text, verdict
    from ..reports import report

    fitting = {name: x for name, x in chosen.items() if name in _FIT_OPTIONS}
    with warnings.catch_warnings():  # they are printed below
        for category in ConvergenceWarning, DoubtWarning:
            warnings.simplefilter("ignore", category)
        shown = sys.stderr.isatty()
        result = fit(responses, **fitting, random_seed=options.seed, progressbar=shown)
    for note in (x for x in result.notes if x not in responses.notes):
        print(f"  - {in_options(note, options)}")
    page = report(
        result, fractions=options.fractions, risk=options.risk, reference=options.reference
    )
    titles = {"summary": "Each curve"} if "summary" in page.shown else _PRINTED
    tables = [y for x in titles if x in page.shown for y in (f"{titles[x]}:", page.shown[x])]
    problems = [in_options(x, options) for x in result.problems]
    print(f"\n{page.answer}\n\n{as_text([*tables, *verdict(problems)])}")
    output.write(page, {"curves.png": page.save_pictures})
