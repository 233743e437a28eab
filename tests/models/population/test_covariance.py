import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import solve_continuous_lyapunov

from posology.models import IntegratedWiener, TwoPole
from posology.models.population.basis import WienerBasis
from tests import dense

S, T = np.array([0, 0.3, 0.3, 2.5]), np.array([1e-6, 0.3, 4.0])
START = np.array([[2.0, -0.5], [-0.5, 1.0]])
STATIONARY = solve_continuous_lyapunov(np.array([[-0.5, 1], [0, -3]]), -np.diag([0, 1.0]))


def value(tensor):
    return tensor.eval(mode="FAST_COMPILE")


@pytest.mark.parametrize(
    ("kernel", "poles", "initial"),
    [
        (IntegratedWiener(variance=3), (0, 0), 0 * START),
        (IntegratedWiener(variance=3, initial=START), (0, 0), START),
        (TwoPole(poles=(-2, -2), variance=3, initial=START), (-2, -2), START),
        (TwoPole(poles=(-0.5, -3), variance=3), (-0.5, -3), STATIONARY),
    ],
)
def test_kernels_equal_the_matrix_exponential_formula(kernel, poles, initial):
    expected = 3 * dense.gamma(S, T, poles, initial)
    assert_allclose(value(kernel(S[:, None], T[:, None])), expected, rtol=1e-10, atol=1e-17)
    assert_allclose(value(kernel(S[:, None], diag=True)), np.diag(value(kernel(S[:, None]))))


def test_closed_forms():
    gap = 2 * np.abs(S[:, None] - T)
    assert_allclose(
        value(TwoPole(poles=(-2, -2))(S[:, None], T[:, None])), (1 + gap) * np.exp(-gap) / 32
    )
    assert_allclose(value(IntegratedWiener()(S[:, None], T[:, None])), dense.wiener(S, T))
    assert_allclose(dense.double_pole(S, T), dense.gamma(S, T, (-2, -2), 0 * START), atol=1e-15)


def test_gradients_in_poles_initial_state_and_time():
    def matrix(poles, root, s):
        return TwoPole(poles=poles, initial=root @ root.T)(s[:, None], T[:, None] + 0.1)

    point = [np.array([-1.0, -2.5]), START, S + 0.05]
    pytensor.gradient.verify_grad(matrix, point, rng=np.random.default_rng(0), mode="FAST_COMPILE")


def test_kernels_combine_in_a_pymc_gp():
    x, y = np.column_stack([S[::-1], S]), np.array([0.1, -0.4, 0.2, 1.0])
    with pm.Model() as model:
        a = pm.Flat("a")
        kernel = IntegratedWiener(2, active_dims=[1]) + 2 * TwoPole(
            2, poles=pt.stack([a, a]), initial=0 * START, active_dims=[1]
        )
        pm.gp.Marginal(cov_func=kernel).marginal_likelihood("y", x, y, sigma=0.5, jitter=0)
    cov = dense.wiener(S, S) + 2 * dense.double_pole(S, S) + 0.25 * np.eye(4)
    assert model.compile_logp(mode="FAST_COMPILE")({"a": -2.0}) == pytest.approx(
        dense.log_normal(y, cov)
    )


def test_a_negative_time_has_no_covariance():
    assert np.isnan(value(IntegratedWiener()(np.array([[-1.0]])))).all()


def test_the_basis_is_exact_at_few_times_and_accounts_for_the_rest():
    u = np.r_[0, np.random.default_rng(0).uniform(0, 3, 50), 1.0, 1.0, 1 + 1e-10]
    basis, between = WienerBasis.through(u, np.ones(len(u))), np.linspace(0, 4, 30)
    assert_allclose(basis(u) @ basis(u).T, dense.wiener(u, u), atol=1e-10)
    root = np.hstack([basis(between), basis.residual_factor(between)])
    assert_allclose(root @ root.T, dense.wiener(between, between), atol=1e-9)
