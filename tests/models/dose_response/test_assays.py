import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from posology.data import DataError
from posology.models import DoseResponse

VALUES = {
    "slope": 2.0,
    "intercept": 0.3,
    "power": 1.7,
    "relative_ed50": 0.4,
    "background": 0.1,
    "dispersion": 4.0,
    "sd": 0.5,
}
SHAPES = {
    "linear": lambda d: d,
    "log": np.log,
    "power": lambda d: d**1.7,
    "emax": lambda d: d / (d + 0.4 * 50),
}
LINKS = {"logit": stats.logistic.cdf, "probit": stats.norm.cdf, "cloglog": stats.gumbel_l.cdf}


def at(model, variable, doses):
    pm.set_data({"dose": np.array(doses, float, ndmin=1)}, model=model.pymc)
    values = {rv: VALUES[rv.name] for rv in model.pymc.free_RVs}
    return variable.eval(values, mode="FAST_COMPILE", on_unused_input="ignore")


def eta(predictor, direction, doses):
    g = SHAPES[predictor]
    z = 2 * (g(doses) - g(2.0)) / (g(50.0) - g(2.0)) - 1
    return 0.3 + (2 * z if direction == "rising" else -2 * z)


@pytest.mark.parametrize("direction", ["rising", "falling"])
@pytest.mark.parametrize(
    ("predictor", "family", "background"),
    [
        ("linear", "logit", False), ("log", "probit", True), ("power", "cloglog", False),
        ("emax", "logit", True), ("linear", "poisson", False), ("log", "negative_binomial", True),
        ("emax", "normal", False),
    ],
)  # fmt: skip
def test_the_curve_is_its_formula_and_meets_the_target(predictor, family, background, direction):
    doses, options = np.array([2.0, 9.0, 50.0]), {"predictor": predictor, "direction": direction}
    x, lost, rising = eta(predictor, direction, doses), 0.1 * background, direction == "rising"
    if family in LINKS:
        model = DoseResponse.binary(
            (2, 50), level=(target := 0.4), link=family, background=background, **options
        )
        expected = lost * rising + (1 - lost) * LINKS[family](x)
    elif family == "normal":
        model = DoseResponse.continuous((2, 50), target := 7.0, response_range=(0, 20), **options)
        expected = 10 + 10 * x
    else:
        model = DoseResponse.count(
            (2, 50), target := 6.0, family=family, background=background, **options
        )
        expected = 6 * (lost + np.exp(x) if rising else 1 / (lost + np.exp(-x)))
    assert_allclose(at(model, model.declared.mean(model.observed), doses), expected)
    assert_allclose(
        at(model, model.declared.mean(model.observed), at(model, model.pymc["target"], doses)),
        target,
    )


def test_a_prior_can_be_replaced_and_particles_follow_it():
    model = DoseResponse.binary((0, 1), priors={"slope": pm.Uniform.dist(10, 20)})
    theta = model.graphs.draw_prior(4000, np.random.default_rng(0))
    slope = 10 + 10 * stats.logistic.cdf(theta[:, 0])
    assert stats.kstest(slope, stats.uniform(10, 10).cdf).pvalue > 0.01
    assert stats.kstest(theta[:, 1], "norm").pvalue > 0.01


def test_one_invalid_particle_spoils_no_other():
    with pm.Model() as pymc:
        rate = pm.Normal("rate") * pm.Data("dose", [1.0])
        pm.Poisson("y", rate, observed=pm.Data("seen", [1]))
    pointwise = DoseResponse(pymc).density()(np.array([[-1.0], [2.0]]), np.ones(1), np.ones(1))[0]
    assert_allclose(pointwise[0], [-np.inf, stats.poisson.logpmf(1, 2)])


def test_a_control_needs_a_background_on_the_log_scale():
    with pytest.raises(DataError, match="background=True"):
        DoseResponse.binary((1, 10), predictor="log").check_doses(np.zeros(1))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"link": "logistic"}, "link must be"),
        ({"target": 20}, "probability"),
        ({"dose_range": (5, 1)}, "lowest, highest"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        DoseResponse.binary(**{"dose_range": (0, 1)} | options)
