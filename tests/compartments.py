"""Simulated studies from linear compartment models, solved exactly and without the product."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from scipy.special import exprel, factorial, hyp1f1, ndtri
from scipy.stats import qmc

# SDs of the logs of: clearance, three volumes, two flows, the absorption rate and the lag.
SPREAD = np.array([0.3, 0.2, 0.25, 0.25, 0.25, 0.25, 0.4, 0.3])
HOURS = (0.25, 0.5, 1, 1.5, 2, 4, 6, 8, 12, 24)


@dataclass(frozen=True)
class Scenario:
    """A drug's median parameters, its doses, and the sampling times after the last dose."""

    times: tuple = HOURS
    clearance: float = 3.5
    volumes: tuple = (30,)  # the central one first
    flows: tuple = ()  # clearances to the peripheral volumes
    absorption: float = 0  # the rate out of each depot; 0 for an intravenous dose
    depots: int = 1  # more than one makes a transit chain
    lag: float = 0
    duration: float = 0  # of an infusion
    dose: float = 100
    doses: int = 1
    interval: float = 12
    steady: bool = False  # one dose row, at steady state
    lloq: float = 0

    @property
    def route(self):
        return "extravascular" if self.absorption else "infusion" if self.duration else "bolus"


TWO = {"clearance": 5, "volumes": (20, 30), "flows": (10,)}
LONGER = (0.25, 0.5, 1, 2, 3, 5, 8, 12, 24, 36)
SCENARIOS = {
    "oral": Scenario(absorption=1.5),
    "lag": Scenario((0.5, 0.75, *HOURS[2:]), absorption=1.5, lag=0.35, lloq=0.02),
    "transit": Scenario((0.5, 1, 1.5, 2, 3, *HOURS[5:]), absorption=3, depots=4, lloq=0.02),
    "oral2": Scenario(LONGER, absorption=1.5, **TWO),
    "bolus2": Scenario((0.1, *LONGER), **TWO),
    "infusion2": Scenario(LONGER, duration=1, **TWO),
    "bolus3": Scenario((0.05, 0.15, *LONGER[1:], 48), 5, (10, 15, 35), (25, 5)),
    "repeated": Scenario(absorption=1.5, doses=4, interval=8),
    "steady2": Scenario(LONGER, absorption=1.5, steady=True, **TWO),
}


class Subjects:
    """One subject for each row of eight standard normals. Zeros give the median parameters."""

    def __init__(self, scenario, normals):
        self.scenario, factors = scenario, np.exp(normals * SPREAD)
        size = len(scenario.volumes)
        self.clearance = scenario.clearance * factors[:, 0]
        self.absorption = scenario.absorption * factors[:, 6:7]
        self.lag = scenario.lag * factors[:, 7:8]
        volumes = scenario.volumes * factors[:, 1 : 1 + size]
        flows = scenario.flows * factors[:, 4 : 3 + size]
        # V dC/dt = -Q C, which is symmetric in √V C.
        matrix = np.eye(size) * np.c_[self.clearance + flows.sum(axis=1), flows][:, None]
        matrix[:, 0, 1:] = matrix[:, 1:, 0] = -flows
        matrix /= np.sqrt(volumes[:, None] * volumes[..., None])
        self.rates, vectors = np.linalg.eigh(matrix)
        self.heights = vectors[:, 0] ** 2 / volumes[:, :1]
        slowest = np.minimum(self.rates[:, :1], self.absorption if scenario.absorption else np.inf)
        self.half_life = np.log(2) / slowest[:, 0]

    def _phase(self, rate, t):
        """exp(-rate t), convolved with the input of a unit dose."""
        k, n, duration = self.absorption, self.scenario.depots, self.scenario.duration
        if self.scenario.absorption:  # Kummer's function stays finite when the two rates meet
            gap = -np.abs(k - rate) * t
            kummer = exprel(gap) if n == 1 else hyp1f1(np.where(k > rate, n, 1), n + 1, gap)
            return (k * t) ** n / factorial(n) * np.exp(-np.minimum(k, rate) * t) * kummer
        if duration:
            during = np.minimum(t, duration)
            return -np.expm1(-rate * during) / (rate * duration) * np.exp(-rate * (t - during))
        return np.exp(-rate * t)

    def response(self, times):
        """Concentrations, as (subject, time), after one unit dose at time 0."""
        t = np.maximum(times - self.lag, 0)
        phases = zip(self.heights.T[..., None], self.rates.T[..., None], strict=True)
        return sum(height * self._phase(rate, t) for height, rate in phases) * (times >= self.lag)

    def curves(self, times):
        """Concentrations at times since the last dose, with the earlier doses added."""
        s = self.scenario
        # At steady state, doses older than 30 half-lives add under a part in 10⁹.
        doses = int(30 * self.half_life.max() / s.interval) + 2 if s.steady else s.doses
        return s.dose * sum(self.response(np.add(times, s.interval * k)) for k in range(doses))


def simulate(
    scenario, design="rich", seed=0, *, subjects=None, jitter=0, noise=0.1, dose_sd=0, effects=0
):
    """An event table, and the options that `read_concentrations` needs for it.

    "rich" samples 12 subjects at every time. "sparse" samples 36, once in each third of the times.
    The noise is log-normal with mean 1. `noise`, `jitter` (of times) and `dose_sd` (of subjects'
    doses) are SDs of logs. A value under the scenario's `lloq` is written as 0. `effects` adds to
    the subjects' log parameters, in the order of `SPREAD`.
    """
    rng, s = np.random.default_rng(seed), scenario
    count = subjects or {"rich": 12, "sparse": 36}[design]
    people = Subjects(s, rng.normal(size=(count, len(SPREAD))) + effects / SPREAD)
    times = np.tile(s.times, (count, 1))
    if design == "sparse":
        thirds = np.array_split(s.times, 3)
        times = np.transpose([rng.permutation(np.resize(x, count)) for x in thirds])
    times = times * rng.lognormal(0, jitter, times.shape)
    size = rng.lognormal(0, dose_sd, (count, 1))
    values = size * people.curves(times) * rng.lognormal(-(noise**2) / 2, noise, times.shape)
    given = s.interval * np.arange(1 if s.steady else s.doses)
    extra = {"DUR": s.duration} if s.duration else {}
    extra |= {"SS": 1, "II": s.interval} if s.steady else {}
    doses = _rows(count, TIME=given, AMT=s.dose * size, DV=np.nan, EVID=1, **extra)
    samples = _rows(count, TIME=given[-1] + times, AMT=0, DV=values * (values >= s.lloq), EVID=0)
    table = pd.concat([doses, samples.assign(**dict.fromkeys(extra, 0))])
    options = {"route": s.route} | ({"lloq": s.lloq} if s.lloq else {})
    return table.sort_values(["ID", "TIME"], ignore_index=True), options


def with_covariates(scenario, seed, subjects=50, idle=0, by_weight=False):
    """Clearance goes as weight^0.75, and is 0.7 times as high in women. Volumes go as weight.

    The `idle` further columns have no effect. Doses `by_weight` are in proportion to it.
    """
    rng = np.random.default_rng([seed, 1])
    logs, female = 0.25 * rng.normal(size=subjects), rng.random(subjects) < 0.5
    effects = np.outer(logs, [0.75, 1, 1, 1, 0.75, 0.75, 0, 0])
    effects[:, 0] += np.log(0.7) * female
    table, options = simulate(scenario, seed=seed, subjects=subjects, effects=effects)
    columns = {"WT": 70 * np.exp(logs), "SEX": np.where(female, "F", "M")}
    columns |= {f"X{k}": rng.lognormal(size=subjects) for k in range(idle - idle // 3)}
    columns |= {f"C{k}": rng.choice(["no", "yes"], subjects) for k in range(idle // 3)}
    table = table.assign(**{name: x[table["ID"] - 1] for name, x in columns.items()})
    if by_weight:
        table[["AMT", "DV"]] = table[["AMT", "DV"]].mul(table["WT"] / 70, axis=0)
    return table, options | {"group": False}


def _rows(count, **columns):
    arrays = np.broadcast_arrays(np.arange(1, count + 1)[:, None], *columns.values())
    return pd.DataFrame({name: x.ravel() for name, x in zip(["ID", *columns], arrays, strict=True)})


@cache
def population(scenario):
    """4,096 quasi-random subjects, whose means are good to about 0.1%."""
    return Subjects(scenario, ndtri(qmc.Sobol(len(SPREAD), seed=0).random(4096)))


def mean_curve(scenario, times):
    """The population's mean at times since the last dose."""
    return population(scenario).curves(times).mean(axis=0)


@cache
def truth(scenario):
    """The mean curve's AUC to the last time, Cmax and Tmax, and the median terminal half-life.

    A single dose also has the mean AUC to infinity. A bolus's Cmax is at the first time.
    """
    people = population(scenario)
    grid = np.union1d(scenario.times[-1] * np.linspace(0, 1, 201) ** 3, scenario.duration)
    mean = mean_curve(scenario, grid)
    found = {"auc": np.trapezoid(mean, grid), "cmax": mean.max(), "tmax": grid[mean.argmax()]}
    if scenario.route == "bolus":
        found |= {"c0": mean[0], "cmax": mean_curve(scenario, scenario.times[:1])[0]}
    if scenario.doses == 1 and not scenario.steady:
        found["auc_inf"] = np.mean(scenario.dose / people.clearance)
    return found | {"half_life": np.median(people.half_life)}
