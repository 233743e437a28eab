"""How far the classic model's curves move when knots replace thousands of distinct times.

    python -m benchmarks.population_knots

Both sides use the posterior median of the hyperparameters. The dense side has the exact
integrated Wiener covariance. Errors are the worst over 200 times.
"""

from benchmarks.common import show  # isort: skip

import numpy as np

from posology.data import read_concentrations
from posology.inference import fit
from posology.models import PopulationGP
from tests.knots import errors_against_dense
from tests.simulated import paper_study

if __name__ == "__main__":
    rows = []
    for jitter in 0.05, 0.5:
        study = read_concentrations(paper_study(500, jitter=jitter).query("concentration > 0"))
        model = PopulationGP.classic(study)
        medians = fit(model, draws=300, random_seed=1, progressbar=False).summary()["median"]
        mean, sd = errors_against_dense(model, dict(medians), np.geomspace(0.5, 24, 200))
        row = {"jitter": jitter, "knots": len(model.form.wiener.knots)}
        rows.append(row | {"mean (SDs)": mean, "SD (relative)": sd})
    show("4,000 distinct times", rows)
