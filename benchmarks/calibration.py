"""Simulation-based calibration of every sampler, and of each again with an error planted in it.

    python -m benchmarks.calibration [REPLICATES] [NAME ...]

A p-value is for the quantity that looks least uniform, multiplied by the number of quantities.
"""

from benchmarks.common import show  # isort: skip

import sys
from contextlib import nullcontext
from functools import partial

import numpy as np

from posology.inference.workers import local_pool
from tests import calibration
from tests.calibration import with_n_for_the_rank, without_the_proposal_density

CASES = {
    "binary": (partial(calibration.trial, kind="binary"), without_the_proposal_density),
    "count": (partial(calibration.trial, kind="count"), without_the_proposal_density),
    "power": (partial(calibration.trial, kind="power"), without_the_proposal_density),
    "conjugate": (partial(calibration.classic, sampler="conjugate"), with_n_for_the_rank),
    "classic": (partial(calibration.classic, sampler="gibbs"), without_the_proposal_density),
    **{
        x: (partial(calibration.default, design=x), calibration.with_limits_as_measured)
        for x in ("groups", "histories")
    },
    **{
        x: (partial(calibration.dose_response, name=x), without_the_proposal_density)
        for x in calibration.ASSAYS
    },
    **{
        x: (partial(calibration.dose_response, name=x), calibration.without_the_sobol_density)
        for x in ("efftox", "combination")
    },
}


def replicate(name, planted, seed):
    run, error = CASES[name]
    with error() if planted else nullcontext():
        return run(seed)


def study(name, planted, count):
    replicate(name, False, 0)  # compiled once, before the workers fork
    with local_pool() as pool:
        ranks = list(pool.map(partial(replicate, name, planted), range(count), chunksize=5))
    found, values = calibration.p_values(ranks), np.array([list(x.values()) for x in ranks])
    return {
        "case": name,
        "planted error": planted,
        "replicates": count,
        "quantities": len(found),
        "least uniform": found.idxmin(),
        "p": min(found.min() * len(found), 1),
        "cover of 90%": ((values >= 5) & (values < 95)).mean(),
    }


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 500
    for name in sys.argv[2:] or CASES:
        show(name, [study(name, False, count), study(name, True, count // 5)])
