"""`posology fit`."""

import sys
import warnings
from argparse import Namespace
from pathlib import Path

import numpy as np

from ..data import BUNDLED, load, read_concentrations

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
)


def run(options: Namespace) -> None:
    source = Path(options.source)
    given = {name: x for name in _READER_OPTIONS if (x := getattr(options, name)) is not None}
    bundled = BUNDLED.get(options.source) is read_concentrations and not source.exists()
    study = load(options.source, **given) if bundled else read_concentrations(source, **given)
    picture = options.output or Path(f"{study.name}.png")
    if picture.exists() and not bundled and picture.samefile(source):
        raise ValueError(f"{picture} is the input: choose another --output")
    print(study, flush=True)

    # Imported late, so that a bad file is reported at once.
    from ..inference import ConvergenceWarning, fit
    from ..models import PopulationGP
    from ..reports import plot_curves

    model = PopulationGP(study)
    for note in model.notes[len(study.notes) :]:
        print(f"  - {note}")
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # printed below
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
    plot_curves(result, log=options.log).savefig(picture, dpi=120)
    print(f"\nSaved {picture}")
