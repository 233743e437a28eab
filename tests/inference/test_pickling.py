import pickle

import pytest

from posology.data import load
from posology.inference import Design, MaxSubjects, Trial, fit
from posology.models import DoseResponse, PopulationGP

QUIET = {"progressbar": False, "random_seed": 1}
pytestmark = pytest.mark.filterwarnings("ignore::posology.inference.ConvergenceWarning")


def again(x):
    return pickle.loads(pickle.dumps(x))


@pytest.mark.parametrize("escalation", [True, False])
def test_a_design_and_its_trial_go_on_as_before(escalation):
    if escalation:
        design = Design(DoseResponse.crm([0.1, 0.25, 0.4], 0.25), rules=[MaxSubjects(30)])
    else:
        design = Design(DoseResponse.binary((1, 3)), [1, 2, 3])
    trial, fresh = Trial(design), Trial(again(design))
    for each in trial, fresh:
        each.observe([1, 2, 3], [0, 0, 1])
    copied = again(trial)
    for each in trial, fresh, copied:
        each.observe([2, 2, 3, 3], [1, 0, 1, 1])
    for each in fresh, copied:
        assert each.utilities().equals(trial.utilities()) and each.target().equals(trial.target())


def test_fits_give_the_same_answers():
    result = fit(PopulationGP(load("theophylline")), draws=50, chains=2, **QUIET)
    copied = again(result)
    assert copied.exposure().equals(result.exposure()) and copied.seed == 1
    assert copied.idata.log_likelihood.equals(result.idata.log_likelihood)
    assay = fit(DoseResponse.binary((0, 10.2)), load("finney"), draws=200, **QUIET)
    assert again(assay).curve().equals(assay.curve())
