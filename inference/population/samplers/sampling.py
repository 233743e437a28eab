"""Run `pm.sample` on a population model."""

import os
from typing import Any, Literal

import numpy as np
import pymc as pm
from pymc.backends.ndarray import NDArray

from ....data.replacing import interrupts_raised_after
from ....models import PopulationGP
from ....models.compiled.graphs import CompiledGraph
from ...seeds import chosen_seed
from ..result import PopulationFit
from .collapsed import PopulationGibbs
from .conjugate import ConjugateGibbs

type Sampler = Literal["gibbs", "conjugate", "nuts"]

_STEPS = {"gibbs": PopulationGibbs, "conjugate": ConjugateGibbs, "nuts": None}
_PARALLEL_WORK = 15_000  # distinct samples × columns, below which workers cost more than they save


def fit_population(
    model: PopulationGP,
    *,
    sampler: Sampler = "gibbs",
    draws: int = 1000,
    chains: int = 4,
    cores: int | None = None,
    random_seed: int | None = None,
    progressbar: bool = True,
    **options: Any,
) -> PopulationFit:
    """Sample the hyperparameters. `options`, such as `tune`, go to `pm.sample`."""
    if sampler not in _STEPS:
        raise ValueError(f"sampler must be one of {list(_STEPS)}, not {sampler!r}")
    if draws < 4 or chains < 1:
        raise ValueError("a fit needs at least 4 draws and 1 chain")
    model.require_priors()
    seed = chosen_seed(random_seed)
    if cores is None:
        # Subjects with one design share most of their work.
        distinct = len(model.rows[["group", "dose", "time"]].drop_duplicates())
        work = distinct * (len(model.form.wiener.knots) + 4) + len(model.rows)
        heavy = work > _PARALLEL_WORK or model.rows["censored"].any() or sampler == "nuts"
        cores = min(chains, os.cpu_count() or 1) if heavy else 1
    if (step_type := _STEPS[sampler]) is None:
        options = {"nuts_sampler": "pymc"} | options
    else:
        options = _step_options(model.pymc, step_type, cores, "initvals" in options) | options
    options |= {"chains": chains, "cores": cores, "model": model.pymc, "random_seed": seed}
    options |= {"progressbar": progressbar, "quiet": not progressbar}
    # PyMC catches a KeyboardInterrupt, goes on to the next chain, and returns what it has.
    with interrupts_raised_after(meanwhile=SystemExit):
        idata: Any = pm.sample(draws, compute_convergence_checks=False, **options)
    if (idata.posterior.sizes["chain"], idata.posterior.sizes["draw"]) != (chains, draws):
        raise KeyboardInterrupt
    idata.attrs |= {"sampler": sampler, "random_seed": str(seed)}
    return PopulationFit(model, idata)


class _Trace(NDArray):
    """PyMC's trace, but its function is compiled once, not for each chain of each fit."""

    def __copy__(self) -> "_Trace":  # PyMC copies it for each chain, which must not share storage
        known = {"fn": self.fn, "var_shapes": self.var_shapes, "var_dtypes": self.var_dtypes}
        return _Trace(model=self.model, vars=self.vars, **known)


def _step_options(model: pm.Model, step_type: Any, cores: int, initvals: bool) -> dict[str, Any]:
    step = step_type(model=model)
    if not initvals and all(x is None for x in model.rvs_to_initial_values.values()):
        step.graphs.default_point = {}  # the chains start there, so it need not be worked out
    if cores == 1 and not any(value.ndim for value in model.value_vars):
        point = {value.name: np.zeros(()) for value in model.value_vars}  # only shapes matter
    else:
        point = model.initial_point(random_seed=0)
        step.prepare(point)
    recorded = [x for x in model.unobserved_value_vars if x.name in model.named_vars]
    function = CompiledGraph(model.value_vars, recorded).bind()
    pairs = list(zip(recorded, map(np.asarray, function(*point.values())), strict=True))
    shapes, dtypes = {x.name: y.shape for x, y in pairs}, {x.name: y.dtype for x, y in pairs}
    trace = _Trace(model=model, vars=recorded, fn=function, var_shapes=shapes, var_dtypes=dtypes)
    return {"step": step, "trace": trace}
