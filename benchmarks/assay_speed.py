"""A simulated plate of 100 curves of 24 wells, each averaged over its shapes, beside pybmds."""

import subprocess
import tempfile
from itertools import cycle
from pathlib import Path

import pandas as pd

from benchmarks.common import environment, show, target, timed
from posology.data import read_responses
from posology.inference import fit
from posology.models.compiled.graphs import _compile
from tests import dilutions


def run(old_python, count=100):
    shapes = zip(range(1000, 1000 + count), cycle(dilutions.SHARES))
    curves = {f"c{seed}": dilutions.series(shape, seed)[0] for seed, shape in shapes}
    plate = pd.concat(curves, names=["compound"]).reset_index(0).reset_index(drop=True)
    fit(read_responses(dilutions.series("gamma", 0)[0]), progressbar=False)
    compiled = _compile.cache_info().misses
    _, ours = timed(lambda: fit(read_responses(plate), progressbar=False).effective_dose())
    compiled = _compile.cache_info().misses - compiled
    with tempfile.TemporaryDirectory() as folder:
        plate.to_csv(path := Path(folder) / "plate.csv", index=False)
        python = environment("pybmds", old_python, "pybmds==25.2")
        printed = subprocess.check_output([python, Path(__file__).with_name("assay_peer.py"), path])
    theirs = float(printed.split()[-1])
    show(
        f"Seconds for {count} curves", [{"posology": ours, "pybmds": theirs, "compiled": compiled}]
    )
    return [target("Assays: pybmds over ours", theirs / ours, 2)]
