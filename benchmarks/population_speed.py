"""Effective draws a second through `fit`, beside dense samplers; then growth with the study.

python -m benchmarks.population_speed [peers] [growth] [memory]
"""

from benchmarks.common import show, timed  # isort: skip

import resource
import sys
import warnings
from functools import partial

import arviz as az
import numpy as np
import nutpie
import pymc as pm
from scipy.linalg import cho_factor, cho_solve, solve_triangular

from posology.data import read_concentrations
from posology.inference import fit
from posology.models import PopulationGP
from tests.dense import Paper
from tests.simulated import paper_study

NAMES = ["lambda2_typical", "lambda2_shift"]


def slowest_ess(posterior):
    return min(float(az.ess(np.asarray(posterior[name]))) for name in NAMES)


def rate(sample, repeats):
    """The median over seeds of effective draws a second."""
    runs = [timed(lambda seed=seed: sample(seed)) for seed in range(repeats)]
    return np.median([slowest_ess(posterior) / seconds for posterior, seconds in runs])


def ours(table, prior):
    model = PopulationGP.classic(read_concentrations(table), cv=0.1, precision_prior=prior)

    def sample(seed):
        return fit(model, cores=1, random_seed=seed, progressbar=False).idata.posterior

    sample(0)
    return rate(sample, 7)


def dense_nutpie(paper, draws, chains, repeats):
    with pm.Model() as model:
        variances = [pm.InverseGamma(name, *paper.prior) for name in NAMES]
        pm.MvNormal("y", np.zeros(len(paper.y)), paper.covariance(*variances), observed=paper.y)
    compiled = nutpie.compile_pymc_model(model)
    options = {"draws": draws, "chains": chains, "cores": 1, "progress_bar": False}
    return rate(lambda seed: nutpie.sample(compiled, seed=seed, **options).posterior, repeats)


def dense_gibbs(paper, seed, by_rank, sweeps=3000):
    """Section III. As printed, each root is n × n; `by_rank` drops its empty columns."""
    rng, draws = np.random.default_rng(seed), np.empty((sweeps, 2))
    covariances, roots = (paper.typical, paper.shift), []
    for covariance in covariances:
        values, vectors = np.linalg.eigh(covariance)
        root = vectors * np.sqrt(np.abs(values))
        roots.append(root[:, values > 1e-12 * values.max()] if by_rank else root)
    variances = np.array([5e4, 2e4])
    for sweep in range(sweeps):
        for k, root in enumerate(roots):
            other = variances[1 - k] * covariances[1 - k] + np.diag(paper.noise)
            solved = cho_solve(cho_factor(other), root)
            factor = np.linalg.cholesky(np.eye(root.shape[1]) / variances[k] + root.T @ solved)
            w = solve_triangular(factor, solved.T @ paper.y, lower=True)
            w = solve_triangular(factor.T, w + rng.normal(size=len(w)))
            variances[k] = (paper.prior[1] + w @ w / 2) / rng.gamma(paper.prior[0] + len(w) / 2)
        draws[sweep] = variances
    return dict(zip(NAMES, draws[100:].T[:, None], strict=True))


def peers():
    rows = []
    for subjects, chains, repeats in (3, 4, 7), (27, 4, 1), (100, 1, 1):
        for seed in range(3 if subjects == 3 else 1):
            table = paper_study(subjects, seed)
            paper = Paper(table)
            rates = {"dense PyMC, nutpie": dense_nutpie(paper, 1000, chains, repeats)}
            if subjects == 27:
                for name, by_rank in ("as printed", False), ("by rank", True):
                    sample = partial(dense_gibbs, paper, by_rank=by_rank)
                    rates[f"the paper's Gibbs, {name}"] = rate(sample, 1)
            own = ours(table, paper.prior)
            rows += [
                {"samples": len(table), "peer": peer, "peer's": x, "ours": own, "ratio": own / x}
                for peer, x in rates.items()
            ]
    show("Classic model: effective draws a second, one core, compilation excluded", rows)


def default_fit(subjects, jitter, **options):
    model = PopulationGP(read_concentrations(paper_study(subjects, jitter=jitter)))
    return fit(model, random_seed=1, progressbar=False, **options)


def growth():
    rows = []
    default_fit(10, 0.0)
    for times, jitter, sizes in (
        ("shared", 0.0, (30, 300, 3000)),
        ("distinct", 0.05, (10, 100, 1000)),
    ):
        before = np.nan
        for subjects in sizes:
            result, seconds = timed(lambda s=subjects, j=jitter: default_fit(s, j, cores=1))
            row = {
                "times": times,
                "subjects": subjects,
                "knots": len(result.model.form.wiener.knots),
            }
            row |= {"ESS": result.diagnostics["ess_bulk"].min(), "seconds": seconds}
            rows.append(row | {"growth": seconds / before})
            before = seconds
    show("Default model, 8 samples a subject, one core", rows)


def memory():
    rows = []
    for times, jitter in ("shared", 0.0), ("distinct", 0.05):
        result, seconds = timed(lambda j=jitter: default_fit(12_500, j, cores=1))
        result.typical(np.linspace(0, 24, 100))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        ess = result.diagnostics["ess_bulk"].min()
        rows.append({"times": times, "seconds": seconds, "ESS": ess, "peak GB": peak})
    show("Default model, 100,000 samples, one core", rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part in sys.argv[1:] or ["memory", "growth", "peers"]:
        {"peers": peers, "growth": growth, "memory": memory}[part]()
