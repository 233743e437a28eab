"""The classic model's curves at fixed variances, beside those from its full covariance matrix."""

import numpy as np
import pandas as pd
import xarray as xr

from posology.inference.population.curves.gaussian import Curves, Rows
from tests import dense


def errors_against_dense(model, values, times):
    """The worst error of the means, in posterior SDs, and the worst relative error of the SDs."""
    posterior = xr.Dataset({name: (("chain", "draw"), [[x]]) for name, x in values.items()})
    curves, n = Curves(model, posterior), len(model.rows)
    draw = curves.draws[0]
    own = pd.DataFrame({"subject": 0, "group": 0, "time": times, "dose": 1.0})
    rows = Rows(model, model.rows, pd.concat([own, own]))
    mean, terms = rows.at(draw)

    u, a = terms.time, -terms.poles[0]
    shift = dense.double_pole(u, u, a)
    personal = np.arange(len(u)) < n + len(times)  # the last rows are the typical curve's
    wide = (terms.basis * terms.basis_sd)[:, : -len(model.form.wiener.knots)]
    cov = wide @ wide.T + terms.basis_sd[-1] ** 2 * dense.wiener(u, u)
    cov += dense.own_covariance(terms, shift) * np.outer(personal, personal)
    gain = np.linalg.solve(cov[:n, :n] + np.diag(terms.noise[:n]), cov[:n, n:]).T
    exact_mean = mean[n:] + gain @ (rows.value - mean[:n])
    exact_sd = np.sqrt(np.diag(cov[n:, n:] - gain @ cov[:n, n:]))

    found = np.hstack([next(curves.subjects(own))[1:3], curves.population(own, "median")])[..., 0]
    return np.abs((found[0] - exact_mean) / exact_sd).max(), np.abs(
        found[1] ** 0.5 / exact_sd - 1
    ).max()
