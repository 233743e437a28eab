import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from posology.models.population.ops import PopulationLogLikelihood
from posology.models.population.solver.kalman import transition
from posology.models.population.solver.marginal import shared_posterior
from posology.models.population.solver.subjects import condition, draw_own_curves, residual_columns
from tests import dense

designs = st.builds(dense.random_terms, st.integers(0, 10**6), st.booleans())


@pytest.fixture(scope="module")
def value_and_gradient():
    terms, y = dense.random_terms(0)
    inputs = [pt.tensor(dtype=str(x.dtype), shape=(None,) * x.ndim) for x in (y, *terms)]
    value = PopulationLogLikelihood()(*inputs)
    return pytensor.function(inputs, [value, *pytensor.grad(value, [inputs[0], *inputs[5:]])])


@pytest.mark.parametrize("poles", [(0, 0), (-2, -2), (-2, -2 - 1e-9), (-1e-6, -40), (-30, -0.1)])
@pytest.mark.parametrize("step", [0, 1e-3, 0.4, 5])
def test_transition_equals_the_matrix_exponential(poles, step):
    move, noise = dense.step(np.array(poles, float), step)
    upper = np.triu_indices(2)
    found = transition(float(poles[0]), float(poles[1]), float(step))
    assert_allclose(found, [*move[upper], *noise[upper]], rtol=1e-9, atol=1e-25)


def test_a_tiny_step_keeps_its_digits():
    h = 1e-12
    assert_allclose(transition(-2.0, -3.0, h), [1, h, 1, h**3 / 3, h**2 / 2, h], rtol=1e-10)


@given(designs)
def test_value_and_gradient_equal_the_dense_formula(value_and_gradient, design):
    terms, y = design
    value, by_y, *by_terms = value_and_gradient(y, *terms)
    shift = dense.gamma(terms.time, terms.time, terms.poles, terms.initial)
    cov = dense.covariance(terms, shift)
    alpha = np.linalg.solve(cov, y)
    by_cov = 0.5 * (np.outer(alpha, alpha) - np.linalg.inv(cov))
    assert_allclose(value, dense.log_normal(y, cov), rtol=1e-10)
    assert_allclose(by_y, -alpha, rtol=1e-9, atol=1e-11)
    for name, found in zip(terms._fields[4:], by_terms, strict=True):
        for index in np.ndindex(found.shape):
            moved = getattr(terms, name).astype(complex)
            moved[index] += 1e-20j
            known = None if name in ("poles", "initial") else shift
            slope = dense.covariance(terms._replace(**{name: moved}), known).imag * 1e20
            assert_allclose(found[index], (by_cov * slope).sum(), rtol=1e-8, atol=1e-11)


@given(designs)
def test_conditional_moments_equal_the_dense_formula(design):
    terms, y = design
    own = dense.own_covariance(terms)
    inverse = np.linalg.inv(own + np.diag(terms.noise))
    solved, precision, mean, variance = condition(terms, y[:, None].copy(), 0)
    assert_allclose(solved[:, 0], inverse @ y, atol=1e-9)
    assert_allclose(precision, np.diag(inverse), atol=1e-9)
    assert_allclose(mean[:, 0], own @ inverse @ y, atol=1e-9)
    assert_allclose(variance, np.diag(own - own @ inverse @ own), atol=1e-9)

    shared, posterior = terms.basis * terms.basis_sd, shared_posterior(terms, y).joined
    cov = np.linalg.inv(np.eye(shared.shape[1]) + shared.T @ inverse @ shared)
    assert_allclose(posterior[:, -1], cov @ shared.T @ inverse @ y, atol=1e-9)
    assert_allclose(posterior[:, :-1] @ posterior[:, :-1].T, cov, atol=1e-9)

    columns = residual_columns(terms, y, posterior)
    solved, precision, _, variance = condition(terms, columns, shared.shape[1])
    curves = shared @ shared.T + own
    inverse = np.linalg.inv(curves + np.diag(terms.noise))
    assert_allclose(solved[:, 0], inverse @ y, atol=1e-8)
    assert_allclose(precision, np.diag(inverse), atol=1e-8)
    assert_allclose(variance, np.diag(curves - curves @ inverse @ curves), atol=1e-8)


@given(designs)
def test_draws_have_the_dense_covariance(design):
    terms, y = design
    normals = np.eye(len(y) * (1 + terms.effects.shape[1]))
    root = np.array([draw_own_curves(terms, x)[0] for x in normals])
    assert_allclose(root.T @ root, dense.own_covariance(terms), atol=1e-7)


def test_python_and_numba_back_ends_agree(value_and_gradient):
    terms, y = dense.random_terms(3)
    value = PopulationLogLikelihood()(y, *terms).eval(mode="FAST_COMPILE")
    assert value == pytest.approx(value_and_gradient(y, *terms)[0], rel=1e-12)


@pytest.mark.parametrize("bad", [np.nan, -50.0])
def test_an_impossible_noise_has_no_density(value_and_gradient, bad):
    terms, y = dense.random_terms(3)
    terms.noise[0] = bad
    assert value_and_gradient(y, *terms)[0] == -np.inf


def test_lengths_that_differ_are_refused(value_and_gradient):
    terms, y = dense.random_terms(3)
    with pytest.raises(ValueError, match="one row for each value"):
        value_and_gradient(y, *terms._replace(noise=terms.noise[1:]))
