"""`posology fit`."""

import sys
import warnings
from argparse import Namespace
from functools import partial
from inspect import signature
from pathlib import Path
from shutil import copyfile
from tempfile import TemporaryDirectory

from ..data import BUNDLED, load, read_concentrations
from .output import Output
from .parser import in_options


def run(options: Namespace) -> None:
    source = Path(options.source)
    known = signature(read_concentrations).parameters.keys() - {"source"}
    given = {name: x for name, x in vars(options).items() if name in known and x is not None}
    given |= {"time": x[0] if len(x) == 1 else tuple(x)} if (x := options.time) else {}
    given |= {"group": False} if options.group == [False] else {}
    given |= {"where": dict(options.where)} if options.where else {}
    bundled = BUNDLED.get(options.source) is read_concentrations and not source.exists()
    study = load(options.source, **given) if bundled else read_concentrations(source, **given)
    output = Output(options.output, study.name, [source], "samples.csv", "fit.nc", "curves.png")
    print(in_options(repr(study), options), flush=True)

    # Imported late, so that a bad file is reported at once.
    from ..inference import ConvergenceWarning, DoubtWarning, fit
    from ..inference.display import as_text
    from ..models import PopulationGP

    model = PopulationGP(study, covariates=options.covariates or (), scale=options.scale)
    for note in model.notes[len(study.notes) :]:
        print(f"  - {in_options(note, options)}")
    with warnings.catch_warnings():  # they are printed below
        for category in ConvergenceWarning, DoubtWarning:
            warnings.simplefilter("ignore", category)
        shown = sys.stderr.isatty()
        result = fit(model, draws=options.draws, random_seed=options.seed, progressbar=shown)
    print(f"\n{in_options(as_text(result.overview()), options)}", flush=True)

    from ..reports import report  # after the answer, which needs no Matplotlib

    with TemporaryDirectory() as folder:
        result.save(saved := Path(folder) / "fit.nc")  # first: the report reuses its log-likelihood
        page = report(result, log=options.log)
        output.write(page, {"curves.png": page.save_pictures, "fit.nc": partial(copyfile, saved)})
