"""The population models beside dense PyMC under nutpie, the paper's sampler, mgcv and nlme."""

import io
import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import arviz as az
import numpy as np
import nutpie
import pandas as pd
import pymc as pm
from scipy.linalg import cho_factor, cho_solve, solve_triangular

from benchmarks.common import show, target, timed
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


def classic():
    rows = []
    for subjects, chains, repeats in (3, 4, 7), (27, 4, 3), (100, 1, 1):
        table = paper_study(subjects)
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
    return [target("Classic, 216 samples: ESS a second over nutpie's", rows[1]["ratio"], 100)]


def r_fits(table):
    """By R model: its seconds, and its fitted log concentration at each row."""
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(path := Path(folder) / "study.csv", index=False)
        script = Path(__file__).with_name("population_peers.R")
        found = pd.read_csv(io.BytesIO(subprocess.check_output(["Rscript", script, path])))
    return {name: (x.iloc[0], x.to_numpy()[1:]) for name, x in found.items()}


def default():
    """Accuracy is the error of the subjects' log curves at their samples, against the truth."""
    if not shutil.which("Rscript"):
        print("\nmgcv and nlme are left out: install r-cran-mgcv, r-cran-nlme and OpenBLAS.")
        return []
    rows, targets = [], []
    fit(PopulationGP(read_concentrations(paper_study(10))), draws=10, progressbar=False)
    for subjects, times, jitter in (30, "shared", 0), (300, "shared", 0), (300, "distinct", 0.05):
        table = paper_study(subjects, seed=7, jitter=jitter)
        truth = np.log(paper_study(subjects, seed=7, jitter=jitter, noise=0)["concentration"])
        sample = partial(fit, PopulationGP(read_concentrations(table)), cores=1, progressbar=False)
        runs = [timed(partial(sample, random_seed=seed)) for seed in range(3)]
        seconds, result = np.median([x for _, x in runs]), runs[0][0]
        ess = min(x.diagnostics[["ess_bulk", "ess_tail"]].min().min() for x, _ in runs)
        fits = {"posology": (seconds, np.log(result.predict(table)["median"]))} | r_fits(table)
        found = [
            {"subjects": subjects, "times": times, "tool": name, "seconds": x, "ratio": x / seconds}
            | {"RMSE": np.sqrt(np.mean((curves - truth) ** 2))}
            for name, (x, curves) in fits.items()
        ]
        rows += [found[0] | {"least ESS": ess}, *found[1:]]
        if subjects == 300:  # the quickest bam that is as accurate, or else the most accurate
            bams = [x for x in found if x["tool"].startswith("bam")]
            peer = min(bams, key=lambda x: (max(x["RMSE"], found[0]["RMSE"]), x["seconds"]))
            work = f"Default, 300 × 8, {times} times: {peer['tool']} over ours"
            targets.append(target(work, peer["ratio"] * (ess >= 400), 2))
    show("Default model, one core: our posterior, and the peers' point estimates", rows)
    return targets
