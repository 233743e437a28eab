"""`posology assay`."""

import sys
import warnings
from argparse import Namespace
from functools import partial
from pathlib import Path

from ..data import BUNDLED, load, read_responses
from ..data.tables.cells import label_key
from .output import Output
from .parser import in_options

_FIT_OPTIONS = ("kind", "direction", "shapes", "shared", "draws")
_PRINTED = {
    "effective_doses": "Effective doses, with 95% intervals",
    "benchmark_doses": "Benchmark dose, with one-sided 95% limits",
    "slopes": "Slope",
    "weights": "Weights of the shapes",
    "potency": "Potency, relative to the reference",
    "parallelism": "Hill slope over the reference's",
}


def run(options: Namespace) -> None:
    source = Path(options.source)
    chosen = {name: x for name, x in vars(options).items() if x is not None}
    reading = {
        name: x for name, x in chosen.items() if name in (read_responses.__kwdefaults__ or ())
    }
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
    from ..reports import plot_dose_response, report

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
    page.verbatim("\n".join(f"{name}: {x}" for name, x in (reading | fitting).items()))
    print(f"\n{page.answer}")
    titles = {"summary": "Each curve"} if "summary" in page.tables else _PRINTED
    for name in (x for x in titles if x in page.tables):
        text = page.tables[name].to_string(index=False, float_format="{:.4g}".format, na_rep="")
        print(f"\n{titles[name]}:\n{text}")
    problems = [f"  - {in_options(x, options)}" for x in result.problems]
    print("\nTreat this with care:" if problems else "\nNo check failed.", *problems, sep="\n")
    output.write(page, {"curves.png": partial(plot_dose_response(result).savefig, dpi=120)})
