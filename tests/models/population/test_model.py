import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose

from posology.data import load, read_concentrations
from posology.models import PopulationGP, PopulationNormal
from posology.models.compiled.graphs import CompiledGraph
from tests import dense
from tests.simulated import paper_study, paper_subset


def density(model):
    return CompiledGraph(model.value_vars, [model.logp()]).bind()


@pytest.mark.parametrize("table", [paper_subset(), paper_study(7, jitter=0.3)])
def test_the_classic_model_is_the_papers(table):
    model = PopulationGP.classic(read_concentrations(table), precision_prior=(1, 1e4))
    logs = np.log([3553.3, 16897.0])
    expected = dense.Paper(table).log_posterior(logs) + 2 * np.log(1e4)
    assert density(model.pymc)(*map(np.asarray, logs))[0] == pytest.approx(expected, rel=1e-9)


def test_known_sds_follow_the_samples_and_initial_states_count():
    table = paper_subset().sample(frac=1, random_state=0)
    sd, start = np.linspace(1, 5, len(table)), np.array([[2.0, 1], [1, 3]])
    model = PopulationGP.classic(
        read_concentrations(table), sd=sd, poles=(-1, -3), time_axis=np.sqrt,
        initial_typical=start, initial_shift=2 * start,
        priors={"lambda2_typical": 900.0, "lambda2_shift": 400.0},
    )  # fmt: skip
    u, same = np.sqrt(table["time"].to_numpy()), np.equal.outer(*[table["subject"].to_numpy()] * 2)
    cov = 900 * dense.gamma(u, u, (0, 0), start) + 400 * same * dense.gamma(
        u, u, (-1, -3), 2 * start
    )
    expected = dense.log_normal(table["concentration"].to_numpy(), cov + np.diag(sd**2))
    assert model.pymc.logp().eval(mode="FAST_COMPILE") == pytest.approx(expected, rel=1e-9)


def test_the_distribution_draws_what_its_density_describes():
    terms, y = dense.random_terms(7)
    options = terms._asdict() | {"order": None, "subject": [f"s{s}" for s in terms.subject]}
    distribution, cov = PopulationNormal.dist(mean=2.0, **options), dense.covariance(terms)
    assert pm.logp(distribution, y).eval(mode="FAST_COMPILE") == pytest.approx(
        dense.log_normal(y - 2, cov)
    )
    draws = pm.draw(distribution, 8000, random_seed=0, mode="FAST_COMPILE")
    white = np.linalg.solve(np.linalg.cholesky(cov), (draws - 2).T)
    assert_allclose(white @ white.T / 8000, np.eye(len(y)), atol=0.06)


def test_one_distribution_can_be_the_prior_of_two_parameters():
    prior = pm.HalfNormal.dist(0.3)
    model = PopulationGP(load("indomethacin"), priors={"noise_sd": prior, "shift_sd": prior})
    first, second = pm.draw(
        [model.pymc["noise_sd"], model.pymc["shift_sd"]], 500, random_seed=0, mode="FAST_COMPILE"
    )
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.15
    assert first.mean() == pytest.approx(0.3 * np.sqrt(2 / np.pi), rel=0.1)


def test_a_negative_concentration_is_censored_only_on_the_log_scale():
    table = pd.DataFrame({"id": 1, "time": [1, 2, 3], "Conc": [2, -0.1, 1]}, index=[10, 11, 12])
    study = read_concentrations(table)
    log, linear = (PopulationGP(study, scale=x) for x in ("log", "linear"))
    assert log.rows.loc[11, ["concentration", "side"]].tolist() == [1, -1]
    assert any("row 11, negative" in note for note in log.notes)
    assert linear.rows.loc[11, ["concentration", "side"]].tolist() == [-0.1, 0]


def test_an_improper_prior_comes_with_a_warning():
    with pytest.warns(UserWarning, match="improper"):
        PopulationGP.classic(load("indomethacin"), precision_prior=(0, 0))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"priors": {"noise": 1.0}}, "no parameter is called 'noise'"),
        ({"poles": (1, -1)}, "negative"),
        ({"scale": "logit"}, "scale must be"),
        ({"time_axis": np.log}, "finite at time 0"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        PopulationGP(load("indomethacin"), **options)
