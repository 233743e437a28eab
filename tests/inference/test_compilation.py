import numpy as np
import pytest

from posology.data import load, read_concentrations
from posology.inference import Design, Trial, fit
from posology.models import DoseResponse, PopulationGP
from posology.models.compiled.graphs import _compile
from posology.models.compiled.jit import _KERNELS
from tests.simulated import paper_study


def compiled():
    """Graphs and kernel signatures, whether they were compiled or read from the disk."""
    return _compile.cache_info().misses, {x.__name__: len(x.overloads) for x in _KERNELS}


def analyse(study):
    result = fit(PopulationGP(study), draws=50, chains=2, cores=1, progressbar=False)
    result.typical([1, 2]), result.individual([1]), result.exposure(by="subject")
    result.exposure(), result.loo(), result.loo("subject"), result.predictive_check(20)


@pytest.mark.filterwarnings("ignore")
def test_a_second_study_compiles_nothing():
    analyse(load("theophylline"))
    before = compiled()
    analyse(load("indomethacin"))
    analyse(read_concentrations(paper_study(2, jitter=0.1)))
    assert compiled() == before


def run(highest, levels, particles, **options):
    model = DoseResponse.binary((0, highest), options.pop("target"))
    trial = Trial(Design(model, np.linspace(0, highest, levels), **options), particles)
    for subject in range(20):
        trial.observe(trial.recommend().dose, subject % 3 == 0)
    trial.target(), trial.curve(), trial.idata, trial.problems


def test_a_second_trial_compiles_nothing():
    run(100, 21, 2000, target=0.5)
    before = compiled()
    run(0.003, 4, 301, target=0.2, cohort_size=3)
    assert compiled() == before
