"""A profile's reference dose, from which its curve and its classical AUC both count time."""

import pandas as pd


def reference_rows(rows: pd.DataFrame) -> pd.DataFrame:
    """For each `profile`, a row that follows the dose that most do; of equals, the latest.

    `origin` is the time of a row's last dose, in its `history`. `count` says how many follow it.
    """
    count = rows.groupby(["profile", "history", "origin"])["profile"].transform("size")
    counted = rows.assign(count=count).sort_values(["profile", "count", "origin"])
    return counted.drop_duplicates("profile", keep="last").set_index("profile")


def near_reference(clock: pd.Series, lag: pd.Series) -> pd.Series:
    """Whether a sample is a trough just before the reference dose, or just after the next one.

    `clock` counts from the reference dose, and `lag` from the sample's own last dose.
    """
    return ((clock > 0) & (lag < 0.05 * clock)) | ((clock <= 0) & (-clock < 0.1 * lag))
