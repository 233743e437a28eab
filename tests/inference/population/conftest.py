import pytest

from posology.data import load, read_concentrations
from posology.inference import fit
from posology.models import PopulationGP
from tests.simulated import paper_study

QUIET = {"progressbar": False, "random_seed": 1, "cores": 1, "chains": 2}


def censored_study():
    table = paper_study(6).assign(subject=lambda t: "rat " + t.subject.astype(str))
    table["concentration"] = table["concentration"].where(table["concentration"] > 28, 0)
    return read_concentrations(table, lloq=28)


@pytest.fixture(scope="session")
def censored():
    return fit(PopulationGP(censored_study()), draws=150, **QUIET)


@pytest.fixture(scope="session")
def censored_classic():
    return fit(PopulationGP.classic(censored_study(), scale="log"), draws=150, **QUIET)


@pytest.fixture(scope="session")
def indomethacin():
    return fit(PopulationGP(load("indomethacin")), draws=300, **QUIET)
