"""The small numerical kernels, beside SciPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, stats

from posology.inference.mixture import Mixture
from posology.inference.sequential.smc.weights import systematic
from posology.inference.summaries import summarise_mixture
from posology.models.population.scales import SCALES

generators = st.integers(0, 10**6).map(np.random.default_rng)


@given(generators, st.sampled_from([0.01, 1, 30]), st.sampled_from([0.01, 0.3, 2]))
def test_mixture_quantiles_are_roots_of_the_distribution_function(rng, apart, uneven):
    count = rng.integers(1, 40)
    means, sds = apart * rng.normal(size=count), np.exp(uneven * rng.normal(size=count))
    found = summarise_mixture(means[None], sds[None] ** 2, 0.95, SCALES["linear"])[:3, 0]
    for level, quantile in zip((0.5, 0.025, 0.975), found, strict=True):
        miss = lambda x, level=level: stats.norm.cdf(x, means, sds).mean() - level  # noqa: E731
        exact = optimize.brentq(miss, -1e5, 1e5)
        assert abs(miss(quantile)) < 1e-5 or quantile == pytest.approx(exact, abs=2e-4 * sds.mean())


@given(generators, st.integers(1, 300), st.floats(0, 1, exclude_max=True))
def test_resampling_gives_each_particle_its_share(rng, size, lot):
    weights = rng.exponential(size=20) ** 4 * rng.permutation(np.arange(20) < 12)
    weights /= weights.sum()
    counts = np.bincount(systematic(weights, size, lot), minlength=20)
    assert (np.abs(counts - size * weights) < 1 + 1e-9).all() and not counts[weights == 0].any()


def test_the_proposal_draws_from_the_density_that_it_reports():
    rng, weights = np.random.default_rng(0), np.array([0.3, 0.7])
    centres, roots = rng.normal(size=(2, 3)), rng.normal(size=(2, 3, 4))
    mixture = Mixture(weights, centres, scales := roots @ roots.transpose(0, 2, 1))
    draws, parts = mixture.draw(20_000, rng), list(zip(weights, centres, scales, strict=True))
    density = sum(w * stats.multivariate_t(c, s, df=7).pdf(draws) for w, c, s in parts)
    ratio = mixture.log_density(draws) - np.log(density)
    assert_allclose(ratio, ratio[0], atol=1e-10)
    for line in rng.normal(size=(3, 3)):
        cdf = sum(
            w * stats.t.cdf(draws @ line, 7, c @ line, (line @ s @ line) ** 0.5)
            for w, c, s in parts
        )
        assert stats.kstest(cdf, "uniform").pvalue > 0.001
