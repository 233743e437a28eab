"""The default population model beside nlmixr2, and how its cost grows.

Every study but phenobarbital is simulated: an oral drug, with 8 distinct times a subject.
"""

import os
import shutil
import subprocess
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import show, target, timed
from posology.data import read_concentrations
from posology.inference import fit
from posology.models import PopulationGP
from tests.compartments import SCENARIOS, simulate

ORAL = replace(SCENARIOS["oral"], times=(0.25, 0.5, 1, 2, 4, 8, 12, 24))


def oral(subjects, dose_sd=0, **changes):
    return simulate(
        replace(ORAL, **changes), seed=7, subjects=subjects, jitter=0.05, dose_sd=dose_sd
    )


def grouped(groups):
    table, options = oral(5 * groups)
    return table.assign(arm=table["ID"] % groups), options | {"group": "arm"}


def ours(table, options):
    """Over seven seeds, or one if it is slow, the median seconds and the least ESS."""
    model = PopulationGP(read_concentrations(table, **options))
    sample = partial(fit, model, cores=1, progressbar=False)
    sample(random_seed=0, draws=4, tune=1)  # compiles
    runs = [timed(partial(sample, random_seed=1))]
    if runs[0][1] < 10:
        runs += [timed(partial(sample, random_seed=seed)) for seed in range(2, 8)]
    ess = min(x.diagnostics[["ess_bulk", "ess_tail"]].min().min() for x, _ in runs)
    return {"seconds": np.median([x for _, x in runs]), "least ESS": ess}


def has_nlmixr2():
    check = ["Rscript", "-e", "library(nlmixr2)"]
    return shutil.which("Rscript") and not subprocess.run(check, capture_output=True).returncode


def nlmixr2(model, table=None):
    """Its seconds, and the table that it fitted. It brings its own for phenobarbital."""
    with tempfile.TemporaryDirectory() as folder:
        path, script = Path(folder) / "study.csv", Path(__file__).with_name("population_nlmixr2.R")
        if table is not None:
            table.to_csv(path, index=False)
        done = subprocess.run(
            ["Rscript", script, model, path],
            cwd=folder,
            env=os.environ | {"OMP_NUM_THREADS": "1"},
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise RuntimeError(done.stderr)
        return float(done.stdout.split()[-1]), pd.read_csv(path)


def beside_nlmixr2(rows):
    """Adds phenobarbital and the peer's seconds to the rows. A low ESS misses its target."""
    bounds = {}
    for subjects, bound in (12, 1), (30, 1), (300, 2):
        rows[f"{subjects} subjects"]["nlmixr2"] = nlmixr2("oral", oral(subjects)[0])[0]
        bounds[f"{subjects} subjects"] = "FOCEi", bound
    seconds, table = nlmixr2("pheno")
    rows["phenobarbital"] = ours(table, {"route": "bolus"}) | {"nlmixr2": seconds}
    for name, (method, bound) in (bounds | {"phenobarbital": ("SAEM", 3)}).items():
        ratio = rows[name]["nlmixr2"] / rows[name]["seconds"] * (rows[name]["least ESS"] >= 400)
        yield target(f"Dosing, {name}: nlmixr2's {method} over ours", ratio, bound)


def run():
    studies = {f"{n} subjects": oral(n) for n in (12, 30, 300)}
    studies["15% censored"] = oral(30, lloq=oral(30)[0]["DV"].quantile(0.15))
    studies["individual doses"] = oral(30, dose_sd=0.2)
    studies |= {f"{n} groups": grouped(n) for n in (6, 60)}
    studies |= {f"{n} doses": oral(30, doses=n) for n in (10, 100)}
    rows = {name: ours(*study) for name, study in studies.items()}
    targets = []
    if has_nlmixr2():
        targets += beside_nlmixr2(rows)
    else:
        print("\nnlmixr2 and phenobarbital are left out: put Rscript, with nlmixr2, on the PATH.")
    for more, less, bound in [
        ("15% censored", "30 subjects", 1.5),
        ("individual doses", "30 subjects", 1.5),
        ("300 subjects", "30 subjects", 10),
        ("60 groups", "6 groups", 10),
        ("100 doses", "10 doses", 10),
    ]:
        ratio = rows[more]["seconds"] / rows[less]["seconds"]
        ratio = ratio if rows[more]["least ESS"] >= 400 else np.inf
        targets.append(target(f"Dosing: {more} over {less}", ratio, bound, at_least=False))
    title = "Seconds on one core, compilation excluded: our posterior, and nlmixr2's estimate"
    show(title, ({"study": name} | row for name, row in rows.items()))
    return targets
