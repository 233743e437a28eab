"""Turn a user's times, subjects and doses into the rows at which curves are computed."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
import xarray as xr

from ....data import DataError
from ....data.errors import name_rows
from ....data.tables.cells import label_key, label_text
from ....models import PopulationGP
from ....models.arrays import Array
from .kinetic import JUST_BEFORE

type Kind = Literal["mean", "median"]

MOST_VALUES = 20_000_000


@dataclass(frozen=True)
class Grid:
    """Some curves at common times. `places` puts each curve in an array over `coords`."""

    curves: pd.DataFrame
    times: Array
    coords: dict[str, pd.Index]
    places: tuple[Array, ...]
    has_dose: bool

    @property
    def rows(self) -> pd.DataFrame:
        if len(self.curves) * len(self.times) > MOST_VALUES:
            raise DataError(f"curves × times is above the limit of {MOST_VALUES:,}: ask in parts")
        repeated = self.curves.iloc[np.repeat(np.arange(len(self.curves)), len(self.times))]
        return repeated.assign(time=np.tile(self.times, len(self.curves)))

    def _spread(self, values: Array) -> Array:
        """Replace the first axis, of curves, with the coordinates' axes."""
        result = np.full((*map(len, self.coords.values()), *values.shape[1:]), np.nan)
        result[self.places] = values if self.places else values[0]
        return result

    def shaped(self, values: Array, *leading: str) -> xr.DataArray:
        """Label values whose last axis follows `rows`."""
        values = values.reshape(*values.shape[:-1], len(self.curves), len(self.times))
        coords: dict[str, Any] = {**self.coords, "time": self.times}
        if self.has_dose:
            coords["dose"] = list(self.coords), self._spread(self.curves["dose"].to_numpy())
        spread = self._spread(np.moveaxis(values, -2, 0))
        labelled = xr.DataArray(spread, coords, [*self.coords, *leading, "time"])
        return labelled.transpose(*leading, ...)


def checked_times(times: Any, most: int = 20_000) -> Array:
    times = np.array(times, float, ndmin=1)
    if times.ndim > 1 or not 0 < len(times) <= most:
        raise DataError(f"times must be a list of 1 to {most:,} numbers")
    if not (np.isfinite(times) & (times >= 0)).all():
        raise DataError("times are measured from the dose: they must be finite and at least 0")
    return times


def typical_grid(model: PopulationGP, times: Array, dose: float | None, kind: str) -> Grid:
    if kind not in ("mean", "median"):
        raise ValueError(f"kind must be 'mean' or 'median', not {kind!r}")
    curves = model.profiles.groupby("group", as_index=False)[["dose"]].median()
    if dose is not None:
        curves["dose"] = _checked_doses(model, np.full(len(curves), dose))
    if model.groups is None:
        return Grid(curves, times, {}, (), uses_dose(model))
    places = (curves["group"].to_numpy(),)
    return Grid(curves, times, {"group": model.groups}, places, uses_dose(model))


def as_asked(grid: Grid, curves: Any, dose: float | None = None, covariates: Any = None) -> Grid:
    """With the doses of the `curves`' regimen, if they have one, and with these covariates."""
    table = grid.curves.copy()
    if getattr(curves, "regimen", None) is not None:
        if dose is not None:
            raise ValueError("give dose= or regimen=, not both")
        table["dose"] = curves.profiles(table)["dose"].to_numpy()
    if covariates is not None:
        if curves.model.kind != "default":
            raise ValueError("the classic model has no covariates")
        known = curves.form.covariates
        table[known.columns] = known.coded(covariates, partly=True).repeat(len(table), axis=0)
    return replace(grid, curves=table)


def subject_grid(model: PopulationGP, times: Array, subjects: Any) -> Grid:
    """Subjects' curves; also over groups if a subject is in more than one."""
    codes = np.arange(len(model.subjects))
    if subjects is not None:
        labels = pd.Series(np.atleast_1d(subjects)).drop_duplicates()
        codes = _codes(model.subjects, labels)
        if (codes < 0).any():
            raise DataError(f"the study has no subject {labels.to_numpy()[codes < 0][0]}")
    curves = model.profiles[model.profiles["subject"].isin(codes)]
    coords = {"subject": model.subjects[codes]}
    places = (pd.Index(codes).get_indexer(pd.Index(curves["subject"])),)
    if model.groups is not None and len(model.profiles) > len(model.subjects):
        coords = coords | {"group": model.groups}
        places = (*places, curves["group"].to_numpy())
    return Grid(curves, times, coords, places, uses_dose(model))


def prediction_rows(model: PopulationGP, frame: pd.DataFrame) -> pd.DataFrame:
    """Code a user's rows. Each subject that the study lacks gets a code of its own."""
    if frame.empty:
        raise DataError("there are no rows to predict")
    subject, time, on_clock = _column(model, frame, "subject"), *_times(model, frame)
    if subject is None or time is None:
        raise DataError(f"the rows need a subject and a time column, but have {list(frame)}")
    times = pd.to_numeric(time, errors="coerce").to_numpy(float)
    if (bad := ~(np.isfinite(times) & (on_clock | (times >= 0)))).any():
        place = f"{name_rows(frame.index[bad])}, column {time.name!r}"
        raise DataError(f"{place}: not a time after the dose")
    codes = _codes(model.subjects, subject)
    new = len(model.subjects) + pd.factorize(subject, use_na_sentinel=False)[0]
    rows = pd.DataFrame({"subject": np.where(codes < 0, new, codes), "time": times})
    if on_clock:
        rows = _on_study_clock(model, frame, rows)
    rows["group"] = _groups(model, frame, rows)
    rows = rows.merge(model.profiles, how="left", on=["subject", "group"])
    usual = rows["group"].map(model.profiles.groupby("group")["dose"].median())
    rows["dose"] = rows["dose"].fillna(usual)
    if uses_dose(model) and (dose := _column(model, frame, "dose")) is not None:
        given = pd.to_numeric(dose).to_numpy(float)
        own_doses = rows["study_time"].notna() & (rows["history"] >= 0) if on_clock else False
        given = np.where(np.isnan(given) | (own_doses & _varies(model, rows)), rows["dose"], given)
        rows["dose"] = _checked_doses(model, given)
    if model.kind == "default" and (known := model.form.covariates).columns and (codes < 0).any():
        rows[known.columns] = np.nan
        rows.loc[codes < 0, known.columns] = known.coded(frame[codes < 0])
    return rows


def _varies(model: PopulationGP, rows: pd.DataFrame) -> Any:
    """Whether each row is in a group whose doses are no one level."""
    return model.kind == "default" and ~model.form.profiles.regular[rows["group"]]


def _times(model: PopulationGP, frame: pd.DataFrame) -> tuple[Any, bool]:
    """The column of times, and whether it is on the study's clock, as an event table's own is."""
    if model.kind == "default" and "study_time" in frame:
        return frame["study_time"], True
    source = "time" not in frame and "amount" in model.study.columns
    return _column(model, frame, "time"), model.kind == "default" and source


def _on_study_clock(model: PopulationGP, frame: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """Each row's `history`, or -1 for a new subject, and the time `until` which its doses count.

    A time since the last dose beside it settles ties. If that names no dose, it is used alone.
    """
    profiles, time = model.form.profiles, rows["time"].to_numpy()
    occasions = profiles.occasions.to_frame(index=False)
    if "occasion" in frame:
        keys = pd.MultiIndex.from_arrays([rows["subject"], frame["occasion"]])
        history = profiles.occasions.get_indexer(keys)
    else:
        only = occasions.reset_index().drop_duplicates("subject", keep=False)
        only = only.set_index("subject")["index"]
        history = rows["subject"].map(only).fillna(-1).to_numpy(int)
    known = rows["subject"].to_numpy() < len(model.subjects)
    if (lost := known & (history < 0)).any() and _column(model, frame, "group") is None:
        raise DataError(f"{name_rows(frame.index[lost])}: needs one of the subject's occasions")
    first = profiles.histories.latest(np.maximum(history, 0), np.full(len(time), -1e300))
    until = np.where(np.abs(time - first) < JUST_BEFORE, time, time - JUST_BEFORE)
    if "time" in frame and "study_time" in frame:
        since = pd.to_numeric(frame["time"], errors="coerce").to_numpy(float)
        dosed = profiles.histories.latest(np.maximum(history, 0), time - since)
        agrees = (history >= 0) & ((np.abs(time - since - dosed) < JUST_BEFORE) | (since == 0))
        alone = ~agrees & (since >= 0)
        rows["time"] = np.where(alone, since, time)
        until = np.where(agrees, time - since, until)
        time = np.where(alone, np.nan, time)
    return rows.assign(study_time=time, until=until, history=history)


def group_code(model: PopulationGP, group: Any) -> int:
    if model.groups is None and group is None:
        return 0
    known = pd.Index([]) if model.groups is None else model.groups
    if (code := _codes(known, pd.Series([str(group)]))[0]) < 0:
        raise DataError(f"group must be one of {list(known)}, not {group!r}")
    return int(code)


def _groups(model: PopulationGP, frame: pd.DataFrame, rows: pd.DataFrame) -> Array:
    if model.groups is None:
        return np.zeros(len(frame), int)
    if (group := _column(model, frame, "group")) is not None:
        codes = _codes(model.groups, group)
    else:
        only = model.profiles.drop_duplicates("subject", keep=False).set_index("subject")["group"]
        codes = rows["subject"].map(only).fillna(-1).to_numpy(int)
        if "history" in rows:  # the group of the nearest sample on that clock
            keys = ["study_time", "history"]
            wanted = rows[keys].assign(place=np.arange(len(rows))).dropna()
            wanted = wanted.sort_values("study_time")
            samples = model.rows[[*keys, "group"]].sort_values("study_time")
            near = pd.merge_asof(wanted, samples, "study_time", by="history", direction="nearest")
            near = near.dropna()
            codes = codes.copy()
            codes[near["place"]] = near["group"]
        if (codes < 0).any():
            codes = np.where(codes < 0, _by_factors(model, frame), codes)
    if (codes < 0).any():
        place = name_rows(frame.index[codes < 0])
        raise DataError(f"{place}: needs a group, one of {list(model.groups)}")
    return codes


def _by_factors(model: PopulationGP, frame: pd.DataFrame) -> Any:
    """Each row's group by columns such as sex and dose, or -1."""
    if (factors := model.study.factors) is None:
        return -1
    given = [_column(model, frame, str(name)) for name in factors]
    if any(x is None for x in given):
        return -1
    levels = factors.loc[model.groups].to_numpy(object)
    codes = {tuple(map(label_key, x)): code for code, x in enumerate(levels)}
    return np.array([codes.get(tuple(map(label_key, x)), -1) for x in zip(*given, strict=True)])


def _column(model: PopulationGP, frame: pd.DataFrame, role: str) -> Any:
    names = (role, model.study.columns.get(role))
    return next((frame[name] for name in names if name in frame), None)


def _codes(known: pd.Index, labels: pd.Series) -> Array:
    """Places in `known`, or -1."""
    return pd.Index(map(label_text, known)).get_indexer(pd.Index(labels.map(label_text)))


def uses_dose(model: PopulationGP) -> bool:
    return "dose" in model.study.samples and model.kind == "default"


def _checked_doses(model: PopulationGP, doses: Array) -> Array:
    if not uses_dose(model):
        raise DataError("this model has no dose: the study lacks one, or the model is the classic")
    if not (np.isfinite(doses) & (doses > 0)).all():
        raise DataError("a dose must be a finite number above 0")
    return doses.astype(float)
