"""The default model's terms and priors. docs/population.md gives the reason for each."""

from collections.abc import Mapping
from copy import copy
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import pymc as pm
from scipy import sparse
from scipy.linalg import toeplitz

from ...arrays import Array
from ...priors import Prior
from ..ops import Transitions, transitions
from ..scales import SCALES
from .axis import GROUP_WAVES, SHIFT_SITES, LagAxis
from .covariates import Covariates
from .dose_levels import DoseLevels
from .doses import Histories
from .parameters import KINETICS, SIGNED
from .profiles import Profiles
from .spreads import noise_sd, shift_correlation, shift_sd

type Value = Mapping[str, Any]  # parameters and effects by name. In NumPy, draws may lead

COVARIATE_FREEDOM = 2  # of the t: most effects are about 0, and the others keep their size
COVARIATE_SD = 0.12  # fixed: if it were learnt, idle covariates would shrink the real ones
_SITES = len(SHIFT_SITES)
_GAPS = toeplitz(range(_SITES))  # between each pair of sites, which are evenly spaced
_transitions = np.vectorize(transitions, signature="(2),(n)->(6,n)")
_PERIOD_SD = 0.3
_LEVELS = {"subject_level": "level_sd", "occasion_level": "occasion_sd"}
_LEVELS |= {"occasion_carry_over": "carry_over_sd"}


class Sources(NamedTuple):
    """Sets of parts that have the same kinetics. `shares` has each one's weight on each group."""

    occasion: Any
    subject: Any
    shares: Any
    covariates: Any


class Design(NamedTuple):
    """Some times, as parts that add up. A part's log is `offset` + `matrix` x + its response.

    x joins the shifts, the levels, the occasions' levels, the carry-overs and the shared
    coefficients.
    """

    starts: Array
    source: Array
    table: Array
    offset: Array
    matrix: Any
    sources: Sources
    position: Array
    unit: Array
    subjects: int
    occasions: int


class Hierarchy:
    """A subject's concentration is Σ amount × g(τ) over their doses, each a lag τ earlier:

        log g = typical(u) + group(u) + a + h(u) shift(u) - k (τ - w) + log(1 - exp(-(τ / τₐ)^γ))

    `LagAxis` gives u, and `response` gives w. The typical curve is a level plus an integrated
    Wiener process (`typical_sd`). k, τₐ and γ are log-normal about `rate`, `absorption_time` and
    `absorption_shape`, with the SDs `rate_sd` and so on; k by subject, the others by occasion. The
    level a has the SD `level_sd`, and rises with log k by `level_slope`.

    The shift has variance 1 and both poles at -`shift_decay`, unless `poles` fixes them. With x the
    position among the sampled lags, h = `shift_sd` exp(`shift_trend` x),
    and the noise has the SD `noise_sd` exp(`noise_trend` x).

    A group moves the level, the shape, k, τₐ and γ (`group_level_sd`, `group_shape_sd`,
    `group_rate_sd` and so on). An occasion moves the level (`occasion_sd`). Where a profile starts
    from a trough with no dose on record, one of unknown size was given T earlier (`carry_over_sd`).

    A covariate moves log volume, log clearance and log τₐ, each by `covariate_sd` times a Student's
    t. Then a falls by the first, and log k rises by the second less the first.
    """

    def __init__(
        self, profiles: Profiles, covariates: Covariates, zeros: Array, options: Mapping[str, Any]
    ) -> None:
        """`zeros` counts each group's empty samples before the dose."""
        self.profiles, self.histories, self.covariates = profiles, profiles.histories, covariates
        self.levels = DoseLevels(profiles, covariates.values)
        self.scale = SCALES[options["scale"]]
        self.poles = np.array(() if options["poles"] is None else options["poles"], float)
        rows = profiles.rows
        absorbed = profiles.doses["absorbed"]
        self.absorbs = bool(absorbed.any())
        lags = rows.assign(time=rows["lag"])
        self.axis = LagAxis(lags, bool(absorbed.all()), options["time_axis"])
        self.groups = len(profiles.usual)
        self.repeats = len(profiles.occasions) > rows["subject"].nunique()
        history, time, until = (rows[x].to_numpy() for x in ("history", "study_time", "until"))
        parts = profiles.histories.parts(history, time, until, self.axis)
        reached = np.isin(np.arange(len(rows)), parts["target"])
        troughs = np.bincount(rows["group"], ~reached & (rows["side"] >= 0))
        self.carried = troughs > zeros
        self._carries = np.zeros(profiles.doses["history"].max() + 1, bool)
        self._carries[rows["history"][self.carried[rows["group"]]]] = True
        self._carries[profiles.usual["history"][self.carried]] = True
        self.reached = reached | self._carries[rows["history"]]
        self._firsts = profiles.doses.drop_duplicates("history")
        measured = rows[rows["concentration"] > 0]
        amounts = profiles.own["amount"].to_numpy()[measured["profile"]]
        self._height = float(np.log(measured["concentration"] / amounts).mean())
        self._unit = float(np.sqrt(np.mean((rows["concentration"] / rows["dose"]) ** 2)))
        self._mixed = self.absorbs and not absorbed.all()
        self.shift_positions = self.axis.position(SHIFT_SITES)
        self.shared = self._shared_columns()

    def under(self, doses: pd.DataFrame) -> Self:
        """The same terms, for other histories, which carry nothing over."""
        twin = copy(self)
        twin.histories, twin._carries = Histories(doses), np.zeros(doses["history"].max() + 1, bool)
        return twin

    def _shared_columns(self) -> pd.DataFrame:
        """Each shared coefficient's SD is a `size` times a parameter. -1 stands for every group."""
        sds = ["group_level_sd", *["group_shape_sd"] * len(GROUP_WAVES)] * (self.groups > 1)
        columns = [(sd, 1.0, group) for group in range(self.groups) for sd in sds]
        columns += [("", 3.0, group) for group in np.flatnonzero(self.carried)]
        columns += [("", size, -1) for size in [5.0, 0.5] + [1.0] * self._mixed]
        columns += [("", _PERIOD_SD, -1)] * self.profiles.periods.shape[1]
        columns += [("typical_sd", 1.0, -1)] * self.axis.smooth(np.zeros(1)).typical.shape[1]
        return pd.DataFrame(columns, columns=["parameter", "size", "group"])

    def usual_priors(self) -> dict[str, tuple[float, float]]:
        """Each parameter's median and its SD: of its log, unless it is `SIGNED`."""
        found = {
            "typical_sd": (2.5, 1.0),
            "rate": (2 / self.axis.longest, 1.2),
            "rate_sd": (0.15, 1.0),
            "level_sd": (0.2, 0.6),
            "level_slope": (0.3, 0.4),
            "shift_sd": (0.15, 0.6),
            "shift_trend": (-0.3, 0.5),
            "noise_sd": (0.12, 0.7),
            "noise_trend": (0.0, 0.4),
        }
        found |= {"shift_decay": (5.0, 0.5)} if not len(self.poles) else {}
        found |= {"occasion_sd": (0.12, 0.6)} if self.repeats else {}
        found |= {"carry_over_sd": (0.3, 0.6)} if self.carried.any() else {}
        if self.absorbs:
            found |= {"absorption_time": (self.axis.peak / 3, 1.0), "absorption_shape": (1.3, 0.5)}
            found |= {"absorption_time_sd": (0.45, 0.6), "absorption_shape_sd": (0.14, 0.8)}
        if self.groups > 1:
            found |= {"group_level_sd": (0.25, 0.6), "group_shape_sd": (0.1, 0.7)}
            found |= {f"group_{x}_sd": (0.12, 1.2) for x in KINETICS if x in found}
        return found | ({"covariate_sd": (COVARIATE_SD, 0.5)} if self.covariates.labels else {})

    def priors(self) -> dict[str, Prior]:
        def prior(name: str, median: float, sd: float) -> Prior:
            if name in SIGNED:
                return partial(pm.Normal, mu=median, sigma=sd)
            return partial(pm.LogNormal, mu=np.log(median), sigma=sd)

        return {name: prior(name, *numbers) for name, numbers in self.usual_priors().items()}

    def design(self, rows: pd.DataFrame, covariates: Array | None = None) -> Design:
        """`rows` has subject and occasion as codes from 0, a group and a history, the study_time,
        the time `until` which doses count, the `dose`, and a `scale` for the history's amounts.

        `studied` is the study's own occasion, or -1. `covariates` default to the subjects'.
        """
        column: Any = {x: rows[x].to_numpy() for x in rows}
        own = self.covariates.values[column["subject"]] if covariates is None else covariates
        column["covariates"] = own
        column["groups"], column["shares"] = self.levels.between(column["group"], column["dose"])
        history, time = column["history"], column["study_time"]
        parts = self.histories.parts(history, time, column["until"], self.axis)
        parts["carried"] = np.zeros(len(parts["lag"]), bool)
        if (carrying := np.flatnonzero(self._carries[history])).size:
            first = self._firsts.iloc[history[carrying]]
            lag = time[carrying] - first["time"].to_numpy() + self.axis.longest
            earlier = {"target": carrying, "lag": np.maximum(lag, 0), "amount": first["amount"]}
            earlier["carried"] = np.ones(len(lag), bool)
            parts = {
                x: np.r_[y, earlier.get(x, np.zeros_like(y, shape=len(lag)))]
                for x, y in parts.items()
            }
            order = np.argsort(parts["target"], kind="stable")
            parts = {name: x[order] for name, x in parts.items()}
        at = parts["target"]
        keys = np.column_stack([column[x] for x in ("occasion", "groups", "shares", "covariates")])
        source = pd.DataFrame(keys).groupby(list(range(keys.shape[1]))).ngroup().to_numpy()
        firsts = np.unique(source, return_index=True)[1]
        shares = np.zeros((len(firsts), self.groups))
        places = np.arange(len(firsts))[:, None], column["groups"][firsts]
        np.add.at(shares, places, column["shares"][firsts])
        sources = Sources(
            column["occasion"][firsts], column["subject"][firsts], shares, own[firsts]
        )
        parts["log_lag"] = np.log(np.maximum(parts["lag"], 1e-300))
        table = np.array([parts[x] for x in ("lag", "log_lag", "absorbed", "spacing", "span")])
        offset = self._height + np.log(parts["amount"] * column["scale"][at])
        sizes = int(column["subject"].max()) + 1, int(column["occasion"].max()) + 1
        matrix = self._matrix(parts, {x: y[at] for x, y in column.items()}, *sizes)
        since = time - self.histories.latest(history, column["until"])
        unit = np.ones(len(rows)) if self.scale.positive else self._unit * column["dose"]
        starts = np.searchsorted(at, np.arange(len(rows) + 1))
        position = self.axis.position(self.axis(since))
        return Design(starts, source[at], table, offset, matrix, sources, position, unit, *sizes)

    def _matrix(self, parts: Value, column: Value, subjects: int, occasions: int) -> Any:
        subject, occasion, group = (column[x] for x in ("subject", "occasion", "group"))
        smooth = self.axis.smooth(parts["lag"])
        ones = np.ones(len(subject))
        carries = int(self.carried.sum())
        # Each block is its values, its first column, and the number of columns from which it picks.
        blocks: list[tuple[Any, Any, int]] = [
            (smooth.shift, _SITES * subject, _SITES * subjects),
            (ones, subject, subjects),
            (ones * self.repeats, occasion, occasions),
            (1.0 * parts["carried"], occasion, occasions),
        ]
        if self.groups > 1:
            own = np.column_stack([ones, smooth.group])
            sides = range(1 + self.levels.siblings)
            for k in sides:  # which have the same columns
                size = own.shape[1] * self.groups * (k == sides[-1])
                first = own.shape[1] * column["groups"][:, k]
                blocks.append((own * column["shares"][:, [k]], first, size))
        if carries:
            number = np.maximum(np.cumsum(self.carried) - 1, 0)
            blocks.append((1.0 * parts["carried"], number[group], carries))
        log_dose = self.levels.term(group, column["dose"], column["covariates"])
        route = [parts["absorbed"]] * self._mixed
        period = self.profiles.periods[column["studied"]]
        common = np.column_stack([ones, log_dose, *route, period, smooth.typical])
        blocks.append((common, 0 * group, common.shape[1]))
        edges = np.cumsum([0, *(size for *_, size in blocks)])
        values = [np.column_stack([x]) for x, *_ in blocks]
        firsts = [edge + block[1] for edge, block in zip(edges, blocks, strict=False)]
        places = [x[:, None] + np.arange(y.shape[1]) for x, y in zip(firsts, values, strict=True)]
        values, places = np.hstack(values), np.hstack(places)
        starts = values.shape[1] * np.arange(len(values) + 1)
        return sparse.csr_array((values.ravel(), places.ravel(), starts), (len(values), edges[-1]))

    def shift_covariance(self, value: Value, xp: Any = np) -> Any:
        """Of h × shift at the `SHIFT_SITES`."""
        poles = self.poles if len(self.poles) else -value["shift_decay"][..., None] * np.ones(2)
        steps = (_transitions if xp is np else Transitions())(poles, SHIFT_SITES)
        correlations = shift_correlation(poles[..., :1], xp.moveaxis(steps, -2, 0))
        sd, trend = (value[x][..., None] for x in ("shift_sd", "shift_trend"))
        sds = shift_sd(sd, trend, self.shift_positions)
        return correlations[..., _GAPS] * sds[..., None] * sds[..., None, :]

    def noise_sd(self, value: Value, position: Any) -> Any:
        """In the design's `unit`. Draws, if there are any, need a last axis of length 1."""
        return noise_sd(value["noise_sd"], value["noise_trend"], position)

    def coefficients(self, value: Value, root: Any, xp: Any = np) -> Any:
        """x, from the standardised effects. `root` is the Cholesky factor of `shift_covariance`."""
        shift = value["subject_shift"] @ xp.swapaxes(root, -1, -2)
        blocks = [shift.reshape((*[shift.shape[k] for k in range(shift.ndim - 2)], -1))]
        blocks += [_scaled(value, *names) for names in _LEVELS.items()]
        return xp.concatenate([*blocks, value["shared"] * self.shared_sds(value, xp)], -1)

    def shared_sds(self, value: Value, xp: Any = np) -> Any:
        names, which = np.unique(self.shared["parameter"], return_inverse=True)
        sds = xp.stack([value[x] if x else 0 * value["typical_sd"] + 1 for x in names], -1)
        return sds[..., which] * self.shared["size"].to_numpy()

    def shift_roots(self, value: Value) -> Array:
        """The Cholesky factor of `shift_covariance` in each draw."""
        return np.linalg.cholesky(self.shift_covariance(value))

    def standardised(
        self, value: Value, roots: Array, x: Array, design: Design
    ) -> dict[str, Array]:
        """The inverse of `coefficients`, for draws."""
        sizes = [_SITES * design.subjects, design.subjects, design.occasions, design.occasions]
        shift, *levels, shared = np.split(x, np.cumsum(sizes), axis=1)
        shift = shift.reshape(len(x), -1, _SITES) @ np.linalg.inv(roots).swapaxes(1, 2)
        found = {"shared": shared / self.shared_sds(value), "subject_shift": shift}
        for (name, sd), level in zip(_LEVELS.items(), levels, strict=True):
            found |= {name: level / value[sd][:, None]} if sd in value else {}
        return found

    def own_variance(self, value: Value, roots: Array, design: Design) -> Array:
        """Of the linear part, between subjects, as (draw, part)."""
        weights = design.matrix.data.reshape(len(design.source), -1)
        shift = weights[:, :_SITES]
        pairs = (shift[:, :, None] * shift[:, None]).reshape(len(shift), -1)
        found = (roots @ roots.swapaxes(1, 2)).reshape(len(roots), -1) @ pairs.T
        for k, sd in enumerate(_LEVELS.values()):
            found += np.outer(value.get(sd, 0.0), weights[:, _SITES + k]) ** 2
        return found

    def covariate_moves(self, value: Value, covariates: Any) -> list[Any]:
        """Of (log k, log τₐ, log γ, level), for each row of `covariates`."""
        if "covariate_sd" not in value:
            return [0.0] * 4
        moves = covariates @ value["covariate_effect"] * value["covariate_sd"][..., None, None]
        absorption = moves[..., 2] if self.absorbs else 0.0
        return [moves[..., 1] - moves[..., 0], absorption, 0.0, -moves[..., 0]]

    def kinetics(self, value: Value, sources: Sources, xp: Any = np) -> Any:
        """(log k, log τₐ, log γ, level), by source."""
        own_rate = _scaled(value, "subject_rate", "rate_sd")[..., sources.subject]
        moves = self.covariate_moves(value, sources.covariates)
        columns = []
        for name, move in zip(KINETICS, moves, strict=False):
            own = own_rate
            if name != "rate":
                own = _scaled(value, f"occasion_{name}", f"{name}_sd")[..., sources.occasion]
            centre = xp.log(value[name])[..., None] if name in value else 0.0
            departure = _scaled(value, f"group_{name}", f"group_{name}_sd") @ sources.shares.T
            columns.append(centre + departure + move + own)
        return xp.stack([*columns, value["level_slope"][..., None] * own_rate + moves[-1]], -1)

    def effects(self) -> dict[str, tuple[str | None, tuple[str, ...]]]:
        """Each standardised effect's SD, without which there is no such effect, and its dims."""
        found: Any = {"shared": (None, ("coefficient",))}
        found |= {"subject_shift": (None, ("subject", "site"))}
        found |= {f"subject_{x}": (f"{x}_sd", ("subject",)) for x in ("level", "rate")}
        found |= {"occasion_level": ("occasion_sd", ("occasion",))}
        for name in "carry_over", *KINETICS[1:]:
            found[f"occasion_{name}"] = f"{name}_sd", ("occasion",)
        return found | {f"group_{x}": (f"group_{x}_sd", ("group",)) for x in KINETICS}


def _scaled(value: Value, effect: str, sd: str) -> Any:
    return value[effect] * (value[sd][..., None] if sd in value else 0.0)
