"""`posology fit`."""

import sys
import warnings
from argparse import Namespace
from functools import partial
from pathlib import Path
from shutil import get_terminal_size
from textwrap import fill
from typing import Any

import numpy as np

from ..data import BUNDLED, load, read_concentrations
from .output import Output
from .parser import in_options


def run(options: Namespace) -> None:
    source = Path(options.source)
    known = read_concentrations.__kwdefaults__ or {}
    given = {name: x for name, x in vars(options).items() if name in known and x is not None}
    given |= {"time": x[0] if len(x) == 1 else tuple(x)} if (x := options.time) else {}
    given |= {"group": False} if options.group == [False] else {}
    given |= {"where": dict(options.where)} if options.where else {}
    bundled = BUNDLED.get(options.source) is read_concentrations and not source.exists()
    study = load(options.source, **given) if bundled else read_concentrations(source, **given)
    output = Output(options.output, study.name, [source], "samples.csv", "fit.nc", "curves.png")
    print(in_options(repr(study), options), flush=True)

    # Imported late, so that a bad file is reported at once.
    from ..inference import ConvergenceWarning, DoubtWarning, ExtrapolationWarning, fit
    from ..models import PopulationGP

    model = PopulationGP(study, covariates=options.covariates or (), scale=options.scale)
    for note in model.notes[len(study.notes) :]:
        print(f"  - {in_options(note, options)}")
    with warnings.catch_warnings():  # they are printed below
        for category in ConvergenceWarning, DoubtWarning:
            warnings.simplefilter("ignore", category)
        shown = sys.stderr.isatty()
        result = fit(model, draws=options.draws, random_seed=options.seed, progressbar=shown)
    print(f"\n{result}\n")
    with warnings.catch_warnings(action="ignore", category=ExtrapolationWarning):
        _print_answers(result)

    from ..reports import plot_curves, report  # after the answer, which needs no Matplotlib

    picture = partial(plot_curves(result, log=options.log).savefig, dpi=120)
    output.write(report(result, log=options.log), {"curves.png": picture, "fit.nc": result.save})


def _print_answers(result: Any) -> None:
    from ..inference.population.exposure import printed

    def show(heading: str, table: Any) -> None:
        width = get_terminal_size((120, 24)).columns
        print(f"\n{fill(heading, width)}\n{table.to_string(line_width=width)}")

    study = result.study
    times = np.unique(np.quantile(result.timeline["time"], np.linspace(0, 1, 9), method="nearest"))
    regular = result.regular
    single = "" if regular.all() else " after a single dose"
    single += " where dosing histories differ" if single and regular.any() else ""
    print(f"Population mean {study.label('concentration')}{single}, with 95% intervals:")
    table = result.typical(times).to_dataframe().reset_index()
    print(table.to_string(index=False, float_format="{:.4g}".format))
    exposure, quantities = result.exposure(), (*printed.EXPOSURE, "clearance", "volume")
    table = printed.exposure(exposure, study.label, quantities)
    show(f"Exposure{single}, with 95% intervals:", table)
    if "extrapolation" in exposure:
        print(exposure["extrapolation"].iloc[0])
    for name, answer in result.study_tables.items():
        caption, table = printed.study_table(name, answer, study.label)
        show(f"{name.replace('_', ' ').capitalize()}. {caption}", table)
    if "covariates" in result.model.options:
        table = printed.covariate_effects(result.covariate_effects())
        show("Covariates, with 95% intervals, and a star for a clear effect:", table)
