import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, gammaln

from posology.models.compiled.graphs import CompiledGraph
from posology.models.compiled.jit import kernel
from posology.models.compiled.simd import Mapped, exp_single
from posology.models.compiled.tensor import pt

SIZES = np.r_[
    0, 5e-324, np.geomspace(1e-320, 1e308, 3000), np.linspace(0, 750, 9001), 1 - 1e-12, np.inf
]
SIZES = np.r_[SIZES, np.linspace(1e308, np.finfo(float).max, 50)]
POINTS = np.r_[SIZES, -SIZES, np.nan]
EXACT = {
    "exp": np.exp,
    "log": np.log,
    "log1p": np.log1p,
    "softplus": lambda x: np.logaddexp(0, x),
    "sigmoid": expit,
}


@pytest.fixture(scope="module")
def compiled():
    x = pt.vector()
    function = CompiledGraph([x], [getattr(pt, name)(x) for name in EXACT], vectorise=True).bind()
    return dict(zip(EXACT, function(POINTS), strict=True))


@pytest.mark.parametrize("name", [*EXACT, "gammaln"])
def test_the_vector_function_is_the_one_compiled(name, monkeypatch):
    functions, real = [], pm.compile
    monkeypatch.setattr(
        pm, "compile", lambda *a, **k: functions.append(real(*a, **k)) or functions[0]
    )
    x = pt.vector()
    CompiledGraph([x], [getattr(pt, name)(x)], vectorise=True)
    assert any(isinstance(node.op, Mapped) for node in functions[0].maker.fgraph.apply_nodes)


@pytest.mark.parametrize("name", EXACT)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_every_value_matches_numpy(name, compiled):
    assert_allclose(compiled[name], EXACT[name](POINTS), rtol=2e-15, atol=1e-308)


def test_log_gamma_matches_scipy():
    x, points = pt.vector(), np.r_[SIZES[(SIZES > 1e-300) | (SIZES == 0)], -0.5, -8.5, np.nan]
    (found,) = CompiledGraph([x], [pt.gammaln(x)], vectorise=True).bind()(points)
    assert_allclose(found, gammaln(points), rtol=2e-15, atol=1e-15)


def test_the_single_precision_exp_is_right_to_its_last_places():
    @kernel
    def exponentials(x):
        return np.array([exp_single(value) for value in x])

    x = np.linspace(-80, 80, 100_001, dtype=np.float32)
    assert exponentials(x).dtype == np.float32
    assert_allclose(exponentials(x), np.exp(x.astype(float)), rtol=3e-7)
