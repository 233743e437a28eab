"""The decisions that would follow each outcome of the next cohorts."""

import math
from collections import Counter
from itertools import combinations_with_replacement, product
from typing import Any

import pandas as pd

from ....models.dose_response.rows import MISSING
from ..course import Patient

_MOST_PATHS = 100_000


def table(trial: Any, cohorts: int) -> pd.DataFrame:
    design, rows = trial.design, trial.model.rows
    if rows.kinds[0] != "binary":
        raise ValueError("pathways need a binary response")
    paired = rows.kinds == ("binary", "binary")
    joint = list(product((0.0, 1.0), repeat=1 + paired))
    unknown = () if paired else (MISSING,) * len(rows.others)
    counted = ["toxicities", *rows.others, "both"] if paired else ["toxicities"]
    branches = math.comb(design.cohort_size + len(joint) - 1, len(joint) - 1)
    if not 1 <= cohorts <= 16 or branches**cohorts > _MOST_PATHS:
        raise ValueError(f"ask for at least one cohort, and at most {_MOST_PATHS:,} pathways")

    def counts(cohort: Any) -> list[int]:
        each = [int(sum(x)) for x in zip(*cohort, strict=True)]
        return each + [Counter(cohort)[1, 1]] * paired

    def paths(trial: Any, left: int) -> list[list[Any]]:
        decision = trial.decide()
        if (dose := decision.dose) is None or not left:
            return [[dose] + [None] * (1 + len(counted)) * left]
        found = []
        for cohort in sorted(
            combinations_with_replacement(joint, decision.cohort_size), key=counts
        ):
            labels = {"cohort": f"pathway {left}", "given": trial.given}
            twin = trial.branch()
            twin.add([Patient(dose, x[0], others=x[1:] + unknown, **labels) for x in cohort[::-1]])
            found += [[dose, *counts(cohort), *rest] for rest in paths(twin, left - 1)]
        return found

    names = [f"{x}_{k}" for k in range(1, cohorts + 1) for x in ("dose", *counted)]
    found = pd.DataFrame(paths(trial, cohorts), columns=[*names, f"dose_{cohorts + 1}"])
    dose_type = float if rows.drugs == 1 else object
    return found.astype({x: dose_type if x.startswith("dose_") else "Int64" for x in found.columns})
