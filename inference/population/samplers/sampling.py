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
from ...workers import START_METHOD
from ..result import PopulationFit
from .conjugate import ConjugateGibbs
from .gibbs import PopulationGibbs
from .sweep import running
from .sweep.hyperpriors import unsupported

type Sampler = Literal["gibbs", "conjugate", "nuts"]

_STEPS = {"gibbs": PopulationGibbs, "conjugate": ConjugateGibbs, "nuts": None}
_PARALLEL_WORK = 15_000  # distinct samples × columns


def fit_population(
    model: PopulationGP,
    *,
    sampler: Sampler = "gibbs",
    draws: int | None = None,
    chains: int = 4,
    cores: int | None = None,
    random_seed: int | None = None,
    progressbar: bool = True,
    **options: Any,
) -> PopulationFit:
    """Sample the posterior. The default model's sweep runs until it has converged.

    `draws` are kept from each chain: by default up to 500 from the sweep, or else 1,000. With
    `options` other than `tune`, `pm.sample` takes them and runs the step for just that many draws.
    """
    default = model.kind == "default"
    if draws is None:  # the sweep keeps every subject's effects, and thins them as it must
        few = int(np.clip(250_000 // len(model.subjects), 250, 500))
        draws = few if default and sampler == "gibbs" and set(options) <= {"tune"} else 1000
    if sampler not in _STEPS:
        raise ValueError(f"sampler must be one of {list(_STEPS)}, not {sampler!r}")
    if draws < 4 or chains < 1:
        raise ValueError("a fit needs at least 4 draws and 1 chain")
    model.require_priors()
    seed = chosen_seed(random_seed)
    sampler = "nuts" if default and sampler == "gibbs" and unsupported(model) else sampler
    if cores is None:
        cores = (
            min(chains, os.cpu_count() or 1)
            if default or sampler == "nuts" or _is_heavy(model)
            else 1
        )
    if default and sampler == "gibbs" and set(options) <= {"tune"}:
        tune = options.get("tune", running.TUNING)
        idata = running.sample(model, draws, chains, cores, seed, tune, progressbar)
    else:
        options |= {"chains": chains, "cores": cores, "random_seed": seed}
        idata = _by_pymc(model, sampler, draws, options | {"progressbar": progressbar})
    idata.attrs |= {"sampler": sampler, "random_seed": str(seed)}
    return PopulationFit(model, idata)


def _is_heavy(model: PopulationGP) -> bool:
    """Whether workers save more than they cost."""
    # Subjects with one design share most of their work.
    distinct = len(model.rows[["group", "dose", "time"]].drop_duplicates())
    work = distinct * (len(model.form.wiener.knots) + 4) + len(model.rows)
    return work > _PARALLEL_WORK or bool(model.rows["censored"].any())


def _by_pymc(model: PopulationGP, sampler: Sampler, draws: int, options: dict[str, Any]) -> Any:
    if (step_type := _STEPS[sampler]) is None:
        options = {"nuts_sampler": "pymc"} | options
    elif model.kind == "default":
        options = {"step": step_type(model=model.pymc)} | options
    else:
        options = (
            _step_options(model.pymc, step_type, options["cores"], "initvals" in options) | options
        )
    options = {"mp_ctx": START_METHOD} | options
    options |= {"model": model.pymc, "quiet": not options["progressbar"]}
    # PyMC catches a KeyboardInterrupt, goes on to the next chain, and returns what it has.
    with interrupts_raised_after(meanwhile=SystemExit):
        idata: Any = pm.sample(draws, compute_convergence_checks=False, **options)
    if (idata.posterior.sizes["chain"], idata.posterior.sizes["draw"]) != (
        options["chains"],
        draws,
    ):
        raise KeyboardInterrupt
    return idata


class _Trace(NDArray):
    """PyMC's trace, but its function is compiled once, not for each chain of each fit."""

    def __copy__(self) -> _Trace:  # PyMC copies it for each chain, which must not share storage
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
