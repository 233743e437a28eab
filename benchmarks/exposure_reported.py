"""A SEND study's own reported AUC and Cmax, beside our intervals and Bailer's.

    python -m benchmarks.exposure_reported FOLDER [TIME_COLUMN]

It suits the "instem" study in PHUSE's public SEND examples (MIT licence).
"""

from benchmarks.common import show  # isort: skip

import sys
from pathlib import Path

import pandas as pd

from posology.data import read_concentrations
from posology.inference import fit
from posology.models import PopulationGP

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    study = read_concentrations(folder, time=sys.argv[2] if sys.argv[2:] else None)
    result = fit(PopulationGP(study), random_seed=1, progressbar=False)
    reports, pools = (
        pd.read_sas(folder / f"{x}.xpt", encoding="latin-1") for x in ("pp", "pooldef")
    )
    reports = reports.merge(pools[["POOLID", "USUBJID"]], on="POOLID")
    samples = study.samples.assign(day=study.samples["group"].map(study.factors["day"]))
    linked = reports.merge(samples, left_on=["USUBJID_y", "VISITDY"], right_on=["subject", "day"])
    reported = linked.groupby(["PPTESTCD", "group"])["PPSTRESN"].first().rename("reported")
    table = result.classical().join(reported["AUCALL"])
    table["inside"] = table["reported"].between(table["lower"], table["upper"])
    columns = ["reported", "median", "lower", "upper", "inside"]
    columns += ["bailer_auc", "bailer_lower", "bailer_upper"]
    print(result)
    show("AUC to the last sample", table[columns].reset_index().to_dict("records"))
    table = result.toxicokinetics().xs("cmax", level="quantity").join(reported["CMAX"])
    table["inside"] = table["reported"].between(table["lower"], table["upper"])
    show("Cmax", table[columns[:5]].reset_index().to_dict("records"))

    doses, rows = study.factors["dose"], []
    own = result.exposure()["median"].unstack()
    for dose in doses.unique():
        at_dose = result.exposure(dose=dose)["median"].unstack()
        others = study.factors.drop(columns="dose").astype(str).agg(",".join, axis=1)
        had_it = others.map({y: x for x, y in others[doses == dose].items()})
        apart = at_dose.loc[had_it.index] / own.loc[had_it].to_numpy() - 1
        rows.append({"dose": dose} | (100 * apart[["auc", "cmax"]].abs().max()).to_dict())
    show("Any group at a studied dose, against the group that had it: largest difference, %", rows)
