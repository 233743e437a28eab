"""Fewer rows with the same likelihood, so that a move costs no more as subjects are added."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from pytensor.tensor.random.basic import NormalRV, PoissonRV
from scipy.special import gammaln

from ....models import DoseResponse
from ....models.dose_response.rows import Row


def condensed(
    model: DoseResponse, counts: Mapping[Any, float]
) -> tuple[Mapping[Any, float], float]:
    """Two rows for each dose, and what they leave out of the log-likelihood.

    Normal responses count only through their mean and variance, and Poisson ones through their
    mean. So they act as the two values mean ± SD, or as the whole numbers beside the mean.
    """
    family = type(model.observed.owner.op)
    rows = [x for x in counts if type(x) is tuple]
    if family not in (NormalRV, PoissonRV) or model.rows.others or len(rows) < 3:
        return counts, 0.0
    at = model.rows.drugs
    cells: dict[Row, int] = {}
    cell = [cells.setdefault(x[:at] + x[at + 1 :], len(cells)) for x in rows]
    if 2 * len(cells) >= len(rows):
        return counts, 0.0
    y, times = np.array([x[at] for x in rows]), np.array([counts[x] for x in rows])
    size = np.bincount(cell, times)
    mean = np.bincount(cell, times * y) / size
    if family is NormalRV:
        sd = np.sqrt(np.bincount(cell, times * (y - mean[cell]) ** 2) / size)
        values, shares, constant = np.array([mean - sd, mean + sd]), np.array([size, size]) / 2, 0.0
    else:
        values, shares = mean // 1 + [[0], [1]], size * [1 - mean % 1, mean % 1]
        constant = (shares * gammaln(values + 1)).sum() - times @ gammaln(y + 1)
    found: dict[Any, float] = {}
    for key, *pair in zip(cells, values.T.tolist(), shares.T.tolist(), strict=True):
        for value, share in (x for x in zip(*pair, strict=True) if x[1]):
            row = *key[:at], value, *key[at:]
            found[row] = found.get(row, 0.0) + share
    return found | {x: y for x, y in counts.items() if type(x) is not tuple}, constant
