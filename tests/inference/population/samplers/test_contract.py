"""What PyMC expects of a step method, and what a user expects of Ctrl-C."""

import os
import signal
import threading

import cloudpickle
import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_array_equal
from pymc.step_methods.state import equal_dataclass_values

from posology.data import read_concentrations
from posology.inference import ConjugateGibbs, PopulationGibbs, fit
from posology.inference.population.samplers.collapsed import CollapsedGibbs
from posology.models import PopulationGP
from tests.simulated import paper_subset

NAMES = ("lambda2_typical", "lambda2_shift")
QUIET = {"quiet": True, "random_seed": 1, "compute_convergence_checks": False}
both_steps = pytest.mark.parametrize("step", [PopulationGibbs, ConjugateGibbs])


@pytest.fixture(scope="module")
def model():
    return PopulationGP.classic(read_concentrations(paper_subset()), precision_prior=(1, 1e4))


def stepped(step, point, count):
    points = [point := step.step(point)[0] for _ in range(count)]
    return point, np.array([list(x.values()) for x in points])


@pytest.mark.parametrize("order", [1, -1])
def test_a_compound_step_draws_the_same_on_one_core_and_two(model, order):
    found = []
    for cores in 1, 2:
        with model.pymc:
            ours, theirs = (model.pymc[name] for name in NAMES)
            steps = [PopulationGibbs([ours]), pm.Metropolis([theirs])][::order]
            found.append(pm.sample(300, tune=40, chains=2, cores=cores, step=steps, **QUIET))
    for name in NAMES:
        assert_array_equal(*(x.posterior[name] for x in found))


def test_a_point_overwritten_in_place_is_read_again(model):
    def run(in_place):
        step = PopulationGibbs([model.pymc[NAMES[0]]], model=model.pymc, rng=1)
        point, found = model.pymc.initial_point(), []
        for other in 8 + 3 * np.sin(np.arange(60)):
            new, _ = step.step(point)
            new = new | {"lambda2_shift_log__": np.array(other)}
            for name in point if in_place else ():
                point[name][...] = new[name]
            point = point if in_place else new
            found.append(point["lambda2_typical_log__"].item())
        return found

    assert run(in_place=True) == run(in_place=False)


@both_steps
def test_rng_decides_the_draws(model, step):
    start = model.pymc.initial_point()
    a, b, c = (stepped(step(model=model.pymc, rng=seed), start, 10)[1] for seed in (1, 1, 2))
    assert np.array_equal(a, b) and not np.array_equal(a, c)


@both_steps
@pytest.mark.parametrize("before", [0, 7, 60])
def test_the_sampling_state_resumes_a_chain_in_another_step(model, step, before):
    first, second = step(model=model.pymc, rng=1), step(model=model.pymc, rng=2)
    point, _ = stepped(first, model.pymc.initial_point(), before)
    second.sampling_state = first.sampling_state
    assert equal_dataclass_values(second.sampling_state, first.sampling_state)
    copied = cloudpickle.loads(cloudpickle.dumps(first))
    expected, *others = (stepped(x, point, 50)[1] for x in (first, second, copied))
    for found in others:
        np.testing.assert_allclose(found, expected, rtol=1e-12)


@pytest.mark.parametrize("step", [CollapsedGibbs, ConjugateGibbs])
def test_a_chain_starts_from_its_initvals(model, step):
    starts = []

    class Watched(step):
        def sweep(self, point):
            starts.append(np.exp(point["lambda2_shift_log__"]))
            return super().sweep(point)

    initvals = [{"lambda2_shift": 3.0}, {"lambda2_shift": 4e6}]
    with model.pymc:
        pm.sample(1, tune=0, chains=2, cores=1, step=Watched(), initvals=initvals, **QUIET)
    assert starts == pytest.approx([3.0, 4e6])


def test_a_step_that_has_run_can_be_spawned(model):
    with model.pymc:
        step = PopulationGibbs()
        here, there = (
            pm.sample(50, chains=2, cores=cores, step=step, mp_ctx="spawn", **QUIET)
            for cores in (1, 2)
        )
    assert_array_equal(here.posterior[NAMES[0]], there.posterior[NAMES[0]])


@pytest.mark.parametrize("cores", [1, 2])
@pytest.mark.parametrize("how", ["signal", "exception"])
def test_an_interrupted_fit_raises(model, cores, how):
    if how == "signal" and threading.current_thread() is not threading.main_thread():
        pytest.skip("only the main thread gets signals")
    seen = []

    def interrupt(trace, draw):
        seen.append(draw.chain)
        if len(seen) == 200 and how == "signal":
            os.kill(os.getpid(), signal.SIGINT)
        elif len(seen) == 200:
            raise KeyboardInterrupt

    usual = signal.signal(signal.SIGINT, signal.default_int_handler) if how == "signal" else None
    try:
        with pytest.raises(KeyboardInterrupt):
            fit(model, chains=2, cores=cores, progressbar=False, callback=interrupt)
    finally:
        if usual is not None:
            signal.signal(signal.SIGINT, usual)
    assert how == "exception" or len(seen) < 210
