"""`posology fit`."""

import sys
import warnings
from argparse import Namespace
from pathlib import Path

import numpy as np

from ..data import BUNDLED, load, read_concentrations
from .output import checked_folder, write

_READER_OPTIONS = (
    "subject",
    "time",
    "concentration",
    "dose",
    "group",
    "lloq",
    "analyte",
    "route",
    "infusion_time",
    "decimal",
    "sheet",
    "encoding",
    "dose_time",
    "dayfirst",
)


def run(options: Namespace) -> None:
    source = Path(options.source)
    given = {name: x for name in _READER_OPTIONS if (x := getattr(options, name)) is not None}
    bundled = BUNDLED.get(options.source) is read_concentrations and not source.exists()
    study = load(options.source, **given) if bundled else read_concentrations(source, **given)
    folder = checked_folder(options.output, study.name, [source])
    print(study, flush=True)

    # Imported late, so that a bad file is reported at once.
    from ..inference import ConvergenceWarning, DoubtWarning, fit
    from ..models import PopulationGP

    model = PopulationGP(study, scale="linear" if options.linear else "log")
    for note in model.notes[len(study.notes) :]:
        print(f"  - {note}")
    with warnings.catch_warnings():  # they are printed below
        for category in ConvergenceWarning, DoubtWarning:
            warnings.simplefilter("ignore", category)
        result = fit(
            model, draws=options.draws, random_seed=options.seed, progressbar=sys.stderr.isatty()
        )
    print(f"\n{result}\n")
    times = np.unique(np.quantile(model.rows["time"], np.linspace(0, 1, 9), method="nearest"))
    print(f"Population mean {study.label('concentration')}, with 95% intervals:")
    table = result.typical(times).to_dataframe().reset_index()
    print(table.to_string(index=False, float_format="{:.4g}".format))
    exposure = result.exposure().drop(columns=["mean", "sd"])
    print(f"\nExposure:\n{exposure.to_string(float_format='{:.4g}'.format, na_rep='')}")

    from ..reports import plot_curves, report  # after the answer, which needs no Matplotlib

    write(report(result, log=options.log), folder)
    plot_curves(result, log=options.log).savefig(folder / "curves.png", dpi=120)
    result.save(folder / "fit.nc")
