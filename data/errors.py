"""The error raised for input that cannot be used, and how messages name rows."""

import pandas as pd


class DataError(ValueError):
    """The data cannot be used as they are. The message names the cause, and where it is."""


def name_rows(rows: pd.Index, most: int = 12) -> str:
    """Rows for a message: "row 3", or "3 rows (2, 5, 9)"."""
    if len(rows) == 1:
        return f"row {rows[0]}"
    listed = ", ".join(str(row) for row in rows[:most])
    return f"{len(rows)} rows ({listed}{', ...' if len(rows) > most else ''})"
