"""A SEND study's own reported AUCs, beside our intervals and Bailer's.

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
    reports = reports[reports["PPTESTCD"] == "AUCALL"].merge(
        pools[["POOLID", "USUBJID"]], on="POOLID"
    )
    samples = study.samples.assign(day=study.samples["group"].map(study.factors["day"]))
    linked = reports.merge(samples, left_on=["USUBJID_y", "VISITDY"], right_on=["subject", "day"])
    table = result.classical().join(linked.groupby("group")["PPSTRESN"].first().rename("reported"))
    table["inside"] = table["reported"].between(table["lower"], table["upper"])
    columns = ["reported", "median", "lower", "upper", "inside"]
    columns += ["bailer_auc", "bailer_lower", "bailer_upper"]
    print(result)
    show("AUC to the last sample", table[columns].reset_index().to_dict("records"))
