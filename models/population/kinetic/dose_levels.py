"""How exposure may depart from proportion to the dose, and only where the study can tell."""

from typing import Any

import numpy as np

from ...arrays import Array
from .profiles import Profiles

_MOST_LEVELS = 12
_GAPS = np.log([1.3, 1.6])  # the least between levels: of a few doses, and of individual ones
_FEWEST_AT_A_LEVEL = 3
_LEAST_UNEXPLAINED = 0.25  # the SD of log doses, given the covariates


def _levels(logs: Array, planned: bool) -> Array:
    """The lowest and the highest log dose of each level, in turn. Stray doses make none."""
    values = np.unique(logs.round(9))
    few = planned or len(values) <= _MOST_LEVELS
    apart = np.diff(values) > _GAPS[0 if few else 1]
    ends = np.column_stack([values[np.r_[True, apart]], values[np.r_[apart, True]]])
    counts = ((logs[:, None] > ends[:, 0] - 1e-8) & (logs[:, None] < ends[:, 1] + 1e-8)).sum(axis=0)
    ends = ends[planned | (counts >= _FEWEST_AT_A_LEVEL)]
    return ends.ravel()


class DoseLevels:
    """log exposure gains β - 1 times a `term`. That is log dose between planned levels, but level
    within one, since a dose by weight or by response tells of the subject and not of the drug.

    With no levels, it is what the covariates leave of log dose, if that is much; and else 0. Routes
    and formulations have their own levels. Groups that differ only in dose are `siblings`.
    """

    def __init__(self, profiles: Profiles, covariates: Array) -> None:
        own, usual, factors = profiles.own, profiles.usual, profiles.factors
        kind = factors.filter(["formulation", "route"]).assign(given=usual["route"])
        self._stratum = kind.groupby(list(kind)).ngroup().to_numpy()
        self._regular = profiles.regular
        self._doses = np.log(own.groupby("group")["dose"].median().to_numpy())
        rest = factors.assign(dose=0 if "dose" in factors else usual["group"], given=usual["route"])
        self._family = rest.groupby(list(rest)).ngroup().to_numpy()
        self.siblings = bool(np.bincount(self._family).max() > 1)
        self._ends: dict[Any, Array] = {}
        self._explained: dict[Any, Array] = {}
        own = own[self._regular[own["group"]]]
        for stratum, alike in own.groupby(self._stratum[own["group"]]).indices.items():
            logs = np.log(own["dose"].to_numpy()[alike])
            if len(ends := _levels(logs, "dose" in factors)) > 2:
                self._ends[stratum] = ends
            elif covariates.shape[1]:
                x = np.column_stack([np.ones(len(logs)), covariates[own["subject"].iloc[alike]]])
                slopes = np.linalg.lstsq(x, logs)[0]
                if np.std(logs - x @ slopes) > _LEAST_UNEXPLAINED:
                    self._explained[stratum] = slopes

    @property
    def proportional(self) -> bool:
        return not (self._ends or self._explained)

    def term(self, group: Array, dose: Array, covariates: Array) -> Array:
        logs, result = np.log(dose), np.zeros(len(dose))
        strata = np.where(self._regular[group], self._stratum[group], -1)
        for stratum, ends in self._ends.items():
            middles = ends.reshape(-1, 2).mean(axis=1).repeat(2)
            beyond = logs - logs.clip(ends[0], ends[-1])
            found = np.interp(logs, ends, middles) + beyond - np.median(middles)
            result = np.where(strata == stratum, found, result)
        for stratum, slopes in self._explained.items():
            result = np.where(strata == stratum, logs - slopes[0] - covariates @ slopes[1:], result)
        return result

    def between(self, group: Array, dose: Array) -> tuple[Array, Array]:
        """The two siblings whose doses are on each side of a dose, and their shares by its log."""
        pair, share = np.column_stack([group, group]), np.zeros(len(group))
        for family in np.unique(self._family[group]) if self.siblings else ():
            members = np.flatnonzero(self._family == family)
            members, here = members[np.argsort(self._doses[members])], self._family[group] == family
            place = np.interp(np.log(dose[here]), self._doses[members], np.arange(len(members)))
            below, share[here] = np.divmod(place.round(9), 1)
            pair[here] = members[np.minimum(below.astype(int)[:, None] + [0, 1], len(members) - 1)]
        return pair, np.column_stack([1 - share, share])
