"""The sigmoid curves against their textbook formulas."""

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from posology.models import DoseResponse
from posology.models.dose_response.sigmoids import SHAPES

Z, F, A = pt.dscalars("z", "f", "a")
TEXTBOOK = {
    "log-logistic": stats.logistic,
    "log-normal": stats.norm,
    "weibull-1": stats.gumbel_l,
    "weibull-2": stats.gumbel_r,
}


def computed(graph, *inputs):
    return pytensor.function(inputs, graph, mode="FAST_COMPILE")


@pytest.mark.parametrize("shape", TEXTBOOK)
def test_a_shape_is_its_distribution_with_the_logistics_midpoint_and_slope(shape):
    share, inverse = (computed(x(Z), Z) for x in SHAPES[shape])
    middle = TEXTBOOK[shape].median()
    for z in -3.0, 0.0, 0.7, 2.5:
        expected = TEXTBOOK[shape].cdf(middle + z / 4 / TEXTBOOK[shape].pdf(middle))
        assert_allclose([share(z), inverse(expected)], [expected, z], atol=1e-9)


HORMESIS = [computed(x(Z, F, A), Z, F, A) for x in SHAPES["hormesis"]]


@given(st.floats(0.01, 0.99), st.floats(0.2, 4), st.floats(0.2, 0.95))
def test_hormesis_is_solved_for_any_effect(s, f, a):
    share, inverse = HORMESIS
    assert share(inverse(s, f, a), f, a) == pytest.approx(s, abs=1e-3)
    assert min(share(z, f, a) for z in np.linspace(-30, 0, 200)) < 0


@pytest.mark.parametrize(
    ("dose_range", "options", "name"),
    [
        ((0, 10), {}, "log-logistic"),
        ((0.01, 10), {"link": "probit"}, "log-normal"),
        ((1.69, 1.89), {}, "logit linear"),
        ((-3, 1), {}, "logit linear"),
        ((0, 10), {"priors": {"slope": 3.0}}, "logit linear"),
    ],
)
def test_the_default_curve_suits_the_doses(dose_range, options, name):
    assert DoseResponse.binary(dose_range, **options).name == name


def test_a_line_has_no_fraction_of_its_effect():
    with pytest.raises(ValueError, match="no plateau"):
        DoseResponse.continuous((0, 1), fraction=0.5, response_range=(0, 1), predictor="linear")
