"""New processes: each command of the command line, and the time to a first answer."""

import re
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.common import command, show, target
from benchmarks.features import assay
from tests.simulated import paper_study

_CRM = 'cohort_size = 3\n[model]\nkind = "crm"\nskeleton = [0.05, 0.12, 0.25, 0.4]\ntarget = 0.25'
_BINARY = '[model]\nkind = "binary"\ndose_range = [0, 100]'
_IMPORTS = """
from posology.data import load
from posology.inference import Design, Trial, fit
from posology.models import DoseResponse, PopulationGP
"""
_COMMAND = """
import sys, tempfile
from posology.cli import main
with tempfile.TemporaryDirectory() as folder:
    sys.exit(main(["fit", "theophylline", "-o", folder]))
"""
# Prints the seconds that numba spends on kinds of study that the caches have not met.
_OTHER_KINDS = """
import sys, warnings
from numba.core import event
from posology.reports import report
from tests.dosing import mixed_study
warnings.simplefilter("ignore")
with event.install_timer("numba:compile", lambda x: print("compiled", x, file=sys.stderr)):
    report(fit(PopulationGP(mixed_study(6), covariates=["weight"]), draws=50, cores=1)).tables
"""
_JOBS = {
    "posology fit": _COMMAND,
    "classic fit": 'fit(PopulationGP.classic(load("theophylline")), random_seed=1).typical([1, 2])',
    "trial": """
trial = Trial(Design(DoseResponse.binary((0, 100)), range(0, 101, 5)))
trial.observe([10, 50, 90, 40], [0, 1, 1, 0])
trial.recommend()""",
}
# The peer gets the smallest problem, 24 samples, so that its time is nearly all compilation.
_DENSE = """
import numpy as np, pymc as pm
u, subject = np.log1p(np.tile([0.5, 1, 1.5, 2, 4, 8, 12, 24], 3)), np.repeat(range(3), 8)
low, gap = np.minimum.outer(u, u), np.abs(np.subtract.outer(u, u))
typical = low**2 * (2 * low + 3 * gap) / 6
shift = np.equal.outer(subject, subject) * (1 + 2 * gap) * np.exp(-2 * gap) / 32
with pm.Model():
    cov = pm.InverseGamma("a", 1, 1) * typical + pm.InverseGamma("b", 1, 1) * shift
    pm.MvNormal("y", np.zeros(24), cov + 0.01 * np.eye(24), observed=np.sin(u))
    pm.sample(nuts_sampler="nutpie", chains=4, cores=1, quiet=True)
"""


def every_command():
    rows, posology = {}, Path(sys.executable).with_name("posology")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        crm, binary, samples, outcomes = (
            folder / x for x in ("a.toml", "b.toml", "c.csv", "d.csv")
        )
        crm.write_text(f"format = 1\n{_CRM}")
        binary.write_text(f"format = 1\n{_BINARY}")
        sizes = ("warm", 8, 8, 10), ("small", 12, 30, 300), ("large", 300, 1000, 10_000)
        for size, subjects, seen, trials in sizes:
            paper_study(subjects, seed=3).to_csv(samples, index=False)
            assay(seen).to_csv(outcomes, index=False)
            for arguments in (
                ["fit", samples],
                ["next", binary, outcomes],
                ["simulate", crm, "--trials", trials, "--truth", 0.05, 0.1, 0.3, 0.5],
            ):
                seconds, megabytes, _ = command(posology, *arguments, "-o", folder / "report")
                if size != "warm":
                    row = rows.setdefault(arguments[0], {"command": arguments[0]})
                    row |= {f"s, {size}": seconds, f"MB, {size}": megabytes}
    show(
        "Command line: 12 and 300 subjects; 30 and 1,000 outcomes; 300 and 10,000 trials",
        rows.values(),
    )
    return []


def first_answers():
    """Whole processes, from start to exit. Python's own bytecode is cached for all of them."""
    scripts = {name: _IMPORTS * (job != _COMMAND) + job for name, job in _JOBS.items()}
    bytecode, rows, targets = {"PYTHONDONTWRITEBYTECODE": ""}, [], []

    def caches(folder):
        return bytecode | {"NUMBA_CACHE_DIR": folder, "PYTENSOR_FLAGS": f"base_compiledir={folder}"}

    def python(script, folder):
        return command(sys.executable, "-c", script, **caches(folder))

    with tempfile.TemporaryDirectory() as folder:
        python("import pymc, arviz, nutpie, posology.inference", folder)
        dense = python(_DENSE, folder)[0]
    for name, script in scripts.items():
        with tempfile.TemporaryDirectory() as folder:
            cold, megabytes, said = python(script, folder)
            pairs = [
                [python(x, folder)[0] for x in (script, "import pymc, arviz")] for _ in range(3)
            ]
            if script == _COMMAND:
                more = re.search(r"compiled (\S+)", python(_IMPORTS + _OTHER_KINDS, folder)[2])
                work = "Groups, censoring, covariates and histories: s of new compilation"
                targets.append(target(work, float(more[1]) if more else 0.0, 10, False))
        warm, imports = np.median(pairs, axis=0)
        row = {"job": name, "cold": cold, "dense nutpie": dense, "MB": megabytes}
        rows.append(row | {"says so": "compiling" in said, "warm": warm, "imports": imports})
        most = 3 if script == _COMMAND else 1.5
        targets.append(target(f"First {name}, warm: over the imports", warm / imports, most, False))
        targets.append(target(f"First {name}, cold: over dense nutpie", cold / dense, 1, False))
    show("Seconds to a first answer", rows)
    return targets
