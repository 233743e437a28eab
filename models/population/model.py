"""The population model that users build."""

from collections.abc import Mapping
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt

from ...data import DataError, Study
from ...data.errors import name_rows
from ..compiled.portable import Portable
from ..priors import Prior, declare
from .classic import ClassicForm
from .distribution import Depth, PopulationNormal
from .form import Form, TimeAxis
from .rows import coded_rows, group_labels, kernel_order, starts
from .scales import ScaleName
from .standard import StandardForm


class PopulationGP(Portable):
    """Each subject's curve is a typical curve plus a shift, both Gaussian processes.

    `StandardForm` gives the formula and names the parameters. `priors` replaces any of them with
    a number, a `.dist()` or a function of the name. `poles` fixes the shift's two poles, on a time
    axis of length about 1. `time_axis` is "log", "sqrt", "linear" or a rising function of time.
    `scale` is "log", which keeps curves positive, or "linear".

    `pymc` is the PyMC model. Its observed variable, "y", lists `rows`, in the study's order.
    `sorted_rows` are the same in the solver's order, which does not depend on the source's.
    """

    form: Form
    lost_priors: tuple[str, ...] = ()  # replaced before a fit was saved, and not given on loading
    options: dict[str, Any]

    def __init__(
        self,
        study: Study,
        *,
        priors: Mapping[str, Prior] | None = None,
        poles: tuple[float, float] | None = None,
        time_axis: TimeAxis = "log",
        scale: ScaleName = "log",
    ) -> None:
        if poles is not None and not (len(poles) == 2 and max(poles) < 0):
            raise ValueError(f"poles must be two negative numbers, not {poles}")
        self.options = {"poles": poles, "time_axis": time_axis, "scale": scale}
        self._take(study, scale)
        rises = self.starts == "zero"
        self.form = StandardForm(self.sorted_rows, rises, study.infusion_time, self.options)
        self._build(priors or {})

    @classmethod
    def classic(
        cls,
        study: Study,
        *,
        cv: float | None = None,
        sd: Any = None,
        precision_prior: tuple[float, float] | None = None,
        priors: Mapping[str, Prior] | None = None,
        poles: tuple[float, float] = (-2.0, -2.0),
        time_axis: TimeAxis = "log",
        scale: ScaleName = "linear",
        initial_typical: Any = None,
        initial_shift: Any = None,
    ) -> Self:
        """The model of Neve, De Nicolao and Marchesi: y = z̄(u) + z̃(u) + v, with u = ln(t + 1).

        z̄ is an integrated Wiener process with variance λ̄² (`lambda2_typical`), and z̃ a two-pole
        process with variance λ̃² (`lambda2_shift`). They start from the covariances λ̄²
        `initial_typical` and λ̃² `initial_shift`, by default 0. Doses and groups play no part.

        The SD of v is `cv` |y| (by default 0.1 |y|), or `sd`: a number, or one for each row of
        `study.samples`. Both 1/λ² have the Gamma prior `precision_prior`, (shape, rate). Its
        default is (0.1, 0.01 max y² / max u³).
        """
        if cv is not None and sd is not None:
            raise ValueError("give cv or sd, not both")
        if len(poles) != 2 or not max(poles) <= 0:
            raise ValueError(f"poles must be two numbers, neither positive, not {poles}")
        if sd is not None and np.shape(sd) not in ((), (len(study.samples),)):
            raise DataError(f"sd needs one value for each of the {len(study.samples)} samples")
        self = cls.__new__(cls)
        self.options = {"cv": 0.1 if cv is None and sd is None else cv, "sd": sd, "poles": poles}
        self.options |= {"precision_prior": precision_prior, "time_axis": time_axis, "scale": scale}
        self.options |= {"initial_typical": initial_typical, "initial_shift": initial_shift}
        self._take(study, scale)
        if sd is not None:
            sd = np.full(len(study.samples), sd, float)[self.sorted_rows["position"]]
        self.form = ClassicForm(self.sorted_rows, sd, self.options)
        self._build(priors or {})
        return self

    def _take(self, study: Study, scale: ScaleName) -> None:
        if not isinstance(study, Study):
            raise TypeError("a model takes a Study: pass the table to read_concentrations first")
        self.study = study
        self.notes = study.notes
        self.groups = group_labels(study)
        rows, self.subjects = coded_rows(study, scale)
        self.profiles = rows.groupby(["subject", "group"], as_index=False)[["dose"]].median()
        self.starts = starts(study, rows)
        early = (rows["time"] == 0).to_numpy() & (self.starts == "zero")[rows["group"]]
        if early.any():
            left_out = f"{name_rows(rows.index[early])} measured at time 0"
            self.notes += (f"Most profiles start at zero, so the model leaves out {left_out}.",)
        if "open" in self.starts:
            self.notes += (
                "The data do not show what happens before the first sample, so exposure starts "
                'there. To start at the dose, give route="bolus", "extravascular" or "infusion".',
            )
        # `sample` is a row's place in `sorted_rows`.
        self.rows = rows[~early].assign(sample=np.argsort(kernel_order(rows[~early])))

    @property
    def sorted_rows(self) -> pd.DataFrame:
        return self.rows.sort_values("sample")

    def _build(self, priors: Mapping[str, Prior]) -> None:
        rows = self.rows
        censored = np.flatnonzero(self.rows["censored"])
        with pm.Model(coords={"observation": rows["position"].to_numpy()}, model=None) as self.pymc:
            self.parameters = declare(self.form.priors(), priors)
            self.fixed = {name: x for name, x in priors.items() if isinstance(x, Real)}
            self.replaced = sorted(set(priors) - set(self.fixed))
            data = {name: _data(name, column) for name, column in self.form.columns(rows).items()}
            terms = self.form.terms(data, self.parameters, pt)
            if len(censored):
                self.pymc.add_coord("censored_observation", rows["position"].to_numpy()[censored])
                start = 0.3 * self.form.scale.relative(rows["value"].to_numpy()[censored])
                start = pm.Data("depth_start", start)
                terms["censored"] = _data("censored_rows", censored)
                terms["depth"] = Depth("depth", start, dims="censored_observation")
            PopulationNormal(
                "y",
                order=_data("order", np.argsort(rows["sample"].to_numpy())),
                subject=_data("subject_code", rows["subject"]),
                profile=_data("group_code", rows["group"]),
                observed=pm.Data("value", rows["value"].to_numpy(copy=True), dims="observation"),
                dims="observation",
                **terms,
            )

    @property
    def sampled(self) -> list[str]:
        """The hyperparameters that are sampled, and that play a part in this study."""
        return [rv.name for rv in self.pymc.free_RVs if rv.name not in ("depth", *self.form.idle)]

    def require_priors(self) -> None:
        if self.lost_priors:
            raise ValueError(
                f"the saved fit replaced the priors of {list(self.lost_priors)}, and a file cannot "
                "hold code: give them again, as PopulationFit.load(path, priors=...)"
            )

    def __repr__(self) -> str:
        kind = "classic" if isinstance(self.form, ClassicForm) else "default"
        size = f"{len(self.rows)} samples, {len(self.subjects)} subjects"
        return f"PopulationGP ({kind}, {self.form.scale.name} scale) of {self.study.name}: {size}"


def _data(name: str, column: Any) -> Any:
    """A graph input. It is a working array, so it stays out of the model's named data."""
    return pytensor.shared(np.array(column, order="C"), name)
