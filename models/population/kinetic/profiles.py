"""A study's occasions and profiles: which doses make each curve, and where its clock starts."""

import numpy as np
import pandas as pd

from ....data import Study
from ....data.pk.reference import near_reference, reference_rows
from ...arrays import Array
from ..rows import group_labels
from .axis import peak_time
from .doses import SAME_TIME, Histories

_OF_A_DAY = {"day", "dose_number", "steady_state"}
_MOST_PERIODS = 8


class Profiles:
    """A profile is a subject within a group. Its curve starts at its `origin` on the study's clock,
    and has the doses of its `history` up to its `cutoff`.

    In a `regular` group the subjects have like histories, and the origin is the dose after which
    they were sampled. Elsewhere it is the first dose, and the group's own curve is a single dose's.
    `own` has a row for each profile, and `usual` and `factors` for each group.
    """

    def __init__(self, study: Study, rows: pd.DataFrame, subjects: pd.Index) -> None:
        doses = study.doses.assign(subject=subjects.get_indexer(pd.Index(study.doses["subject"])))
        keys = ["subject", "occasion"]
        self.occasions = pd.MultiIndex.from_frame(rows[keys]).unique().sort_values()
        doses["history"] = self.occasions.get_indexer(pd.MultiIndex.from_frame(doses[keys]))
        doses = doses[doses["history"] >= 0].sort_values(["history", "time"], ignore_index=True)
        rows = rows.assign(lag=rows["time"], until=rows["study_time"] - rows["time"])
        rows["history"] = self.occasions.get_indexer(pd.MultiIndex.from_frame(rows[keys]))
        rows["profile"] = rows.groupby(["subject", "group"]).ngroup()
        _, climbs = peak_time(rows)
        rises = doses["route"].isin(["extravascular", "infusion", *[""] * climbs])
        doses["absorbed"] = rises & (doses["duration"] == 0)
        self.doses = doses
        self.histories = Histories(doses)
        latest = self.histories.latest(rows["history"].to_numpy(), rows["until"].to_numpy())
        rows["origin"] = np.maximum(latest, rows["until"]).round(7)
        own = self._sampled_doses(rows)
        self.regular = _regular(own, study)
        self.own = own = self._with_clocks(own)
        self.rows = self._on_clocks(rows)
        self.usual = self._usual()
        self.histories = Histories(self.doses)
        self.factors = self.usual[[]]
        if study.factors is not None and (labels := group_labels(study)) is not None:
            self.factors = study.factors.loc[labels].reset_index(drop=True)
        self.periods = self._periods(study)

    def _periods(self, study: Study) -> Array:
        """By occasion, centred indicators of the periods, if the groups leave those to be told.

        A last row of zeros stands for the average period.
        """
        none, rows = np.zeros((len(self.occasions) + 1, 0)), self.rows
        if "period" not in study.samples or "period" in self.factors:
            return none
        rows = rows.assign(period=study.samples["period"].to_numpy()[rows["position"]])
        rows = rows.drop_duplicates(["history", "group"])
        periods, groups = (pd.get_dummies(rows[x], dtype=float) for x in ("period", "group"))
        rank = np.linalg.matrix_rank(np.hstack([periods, groups]))
        if (
            rank < periods.shape[1] + groups.shape[1] - 1
            or not 1 < periods.shape[1] <= _MOST_PERIODS
        ):
            return none
        periods = periods.groupby(rows["history"].to_numpy()).first()
        return (periods - periods.mean()).reindex(range(len(none)), fill_value=0.0).to_numpy()

    def _sampled_doses(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Each profile, with its reference dose."""
        own = reference_rows(rows)[["subject", "group", "history", "origin", "count"]]
        own["share"] = own.pop("count") / rows.groupby("profile").size()
        own["dose"] = rows.groupby("profile")["dose"].median()
        place = self.histories.place(own["history"].to_numpy(), own["origin"].to_numpy())
        given = self.doses.iloc[place].set_index(own.index)
        number = self.doses.groupby("history").cumcount().to_numpy()[place]
        first = self.doses.groupby("history")["time"].min().to_numpy()[own["history"]]
        # Runs of doses are alike once they are far longer than the drug was followed for.
        settled = (number >= 5) & (own["origin"] - first >= 4 * rows["lag"].max())
        own["earlier"] = np.where((given["interval"] > 0) | settled, np.inf, number)
        return own.join(given[["amount", "duration", "absorbed", "route"]])

    def _with_clocks(self, own: pd.DataFrame) -> pd.DataFrame:
        regular = self.regular[own["group"]]
        first = self.doses.groupby("history")["time"].min().to_numpy()[own["history"]]
        origin = np.where(regular, own["origin"], first)
        return own.assign(origin=origin, cutoff=np.where(regular, origin, np.inf))

    def _on_clocks(self, rows: pd.DataFrame) -> pd.DataFrame:
        """`clock` is the time on the profile's curve, or NaN for a sample that is not on it.

        `time` is that, where it is also the time on the group's curve, and else the `lag`.
        """
        own = self.own.iloc[rows["profile"]].set_index(rows.index)
        clock = (rows["study_time"] - own["origin"]).round(8)
        same_dose = (rows["origin"] - own["origin"]).abs() < 2 * SAME_TIME
        regular = self.regular[rows["group"]]
        on_curve = same_dose | near_reference(clock, rows["lag"]) | ~regular
        on_curve &= rows["history"] == own["history"]
        clock = clock.clip(lower=0).where(on_curve)
        return rows.assign(clock=clock, time=clock.where(on_curve & regular, rows["lag"]))

    def _usual(self) -> pd.DataFrame:
        """For each group, a profile with the commonest history, rescaled to the median dose."""
        own = self.own.assign(per_dose=self.own["amount"] / self.own["dose"])
        medians = own.groupby("group")[["dose", "per_dose", "duration"]].median()
        own["alike"] = own.groupby(["group", "earlier", "absorbed"])["dose"].transform("size")
        own["apart"] = -(own["duration"] - medians["duration"].to_numpy()[own["group"]]).abs()
        usual = own.sort_values(["group", "alike", "apart"]).drop_duplicates("group", keep="last")
        usual = usual.set_index("group", drop=False).rename_axis(None)
        usual["dose"] = usual["amount"] / medians["per_dose"]
        once = usual[~self.regular].assign(origin=0.0, cutoff=0.0)
        once["history"] = len(self.occasions) + np.arange(len(once))
        usual.loc[once.index] = once
        single = once[["history", "amount", "duration", "absorbed", "route"]]
        single = single.assign(time=0.0, interval=0.0, reset=False)
        self.doses = pd.concat([self.doses[single.columns], single], ignore_index=True)
        return usual

    def starts(self, carried: Array) -> Array:
        """How each group's curve begins: at "zero", by a "bolus", as "measured", or "open"."""
        usual = self.usual
        rises = usual["absorbed"] | (usual["duration"] > 0)
        earlier = carried | (self.regular & (usual["earlier"] > 0))
        at_zero = np.bincount(self.rows["group"], self.rows["time"] == 0) > 0
        unknown = ~rises & (usual["route"] == "")
        cases = [earlier | (unknown & at_zero), rises, unknown]
        return np.select(cases, ["measured", "zero", "open"], "bolus")


def _regular(own: pd.DataFrame, study: Study) -> Array:
    by_group = own.groupby("group")
    alike = own.groupby(["group", "earlier"]).size().groupby("group").max() / by_group.size()
    by_day = study.factors is not None and bool(_OF_A_DAY & set(study.factors))
    return ((by_group["share"].mean() >= 0.6) & (alike >= 0.8)).to_numpy() | by_day
