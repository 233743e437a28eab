"""Sort an assay's rows into curves, by the columns that are neither dose nor response."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd

from ..errors import DataError
from ..tables.cells import Cells, Floats, Mask, combine, count_within, each, label_text
from ..tables.headers import named
from ..tables.table import Table
from .assay_words import assay_kind

type Group = str | Sequence[str] | Literal[False] | None

COMMON = ""  # the group of the controls that belong to every curve
_FEWEST_DOSES = 3  # that make a set of rows plainly a curve
_REGULAR = 0.8  # the share of a planned layout's cells that have the usual number of rows


def named_groups(table: Table, group: Group) -> list[str]:
    names = [group] if isinstance(group, str) else group or []
    return [named(table.headers, name, "group") for name in names]


def holds_numbers(table: Table, header: str) -> bool:
    """Whether most of a column's filled cells start as numbers do."""
    text = table.text(header)[table.kept]
    numeric = each(text[text != ""], lambda x: x.lstrip("+-.,<>")[:1].isdigit(), bool)
    return bool(2 * numeric.sum() > len(numeric))


def is_planned(labels: Cells, doses: Cells) -> bool:
    """Whether the labels were laid out over the doses, as a factor is and a measurement is not."""
    if not _all_recur(labels, doses):
        return False
    sizes = np.bincount(combine(labels, doses))
    return bool(np.bincount(sizes).max() >= _REGULAR * len(sizes))


def _all_recur(labels: Cells, doses: Cells) -> bool:
    fewest = min(len(set(doses)), _FEWEST_DOSES)
    return fewest > 1 and bool(count_within(doses, labels).min() >= fewest)


def curve_labels(
    table: Table, free: list[str], doses: Floats, control: Mask, group: Group
) -> dict[str, Cells]:
    """The labels in each column that tells curves apart. `free` are the columns not yet used."""
    dosed = table.kept & ~control
    if not dosed.any():
        return {}
    found = {x: _labels(table, x) for x in named_groups(table, group)}
    for header in (x for x in free if x not in found):
        labels = _labels(table, header)
        if group is None and _is_group(table, header, labels[dosed], doses[dosed]):
            found[header] = labels
        elif assay_kind(header) not in ("remark", "id", "statistic"):
            _note_pooling(table, header, labels[dosed], doses[dosed])
    for header, labels in found.items():
        table.refuse(dosed & (labels == ""), header, "no value: fill it in, or pass group=False")
    if found:
        curves = combine(*found.values())
        lone = count_within(doses[dosed], curves[dosed]) == 1
        if lone.mean() > 0.5:
            problem = f"the groups of {list(found)} have one dose each"
            raise DataError(f"{problem}: choose others with group=, or pool with group=False")
        table.set_aside(np.isin(curves, curves[dosed][lone]), "of a group with only one dose")
    return found


def _labels(table: Table, header: str) -> Cells:
    first: dict[str, str] = {}
    labels = each(table.labels(header), label_text)
    labels = each(labels, lambda x: first.setdefault(" ".join(x.rstrip(".,;").split()), x))
    filled = labels[table.kept & (labels != "")]
    once_each = 1 < len(filled) == len(set(filled)) <= table.kept.sum() / _FEWEST_DOSES
    if once_each and labels[table.kept][0] and assay_kind(header) in ("agent", "set"):
        table.note(labels == "", f"Gave ROWS the {header!r} above, as in merged cells.")
        return pd.Series(labels).mask(labels == "").ffill().fillna("").to_numpy(object)
    return labels


def _is_group(table: Table, header: str, labels: Cells, doses: Floats) -> bool:
    """Judged on the dosed rows. A column that may or may not be a group is refused."""
    kind = assay_kind(header)
    levels = set(labels) - {""}
    if kind in ("replicate", "id", "remark", "statistic") or len(levels) < 2:
        return False
    filled = labels != ""
    several = count_within(doses[filled], labels[filled]) > 1
    if kind in ("agent", "set") and several.mean() > 0.5:
        return True
    if holds_numbers(table, header) and kind not in ("agent", "set"):
        if filled.all() and is_planned(labels, doses):
            return True
        few = kind != "measure" or len(levels) <= _FEWEST_DOSES
        unclear = few and _all_recur(labels[filled], doses[filled])
    elif filled.all() and several.all():
        return True
    else:
        unclear = several.mean() > 0.5 or kind == "agent"
    if unclear:
        advice = f"pass group={header!r} for a curve each, or group=False to pool the rows"
        raise DataError(f"column {header!r} may tell several curves apart: {advice}")
    return False


def _note_pooling(table: Table, header: str, labels: Cells, doses: Floats) -> None:
    """Say so if a column that is set aside has levels which recur over the doses."""
    if len(set(labels)) > 1 and (count_within(doses, labels) > 1).all():
        table.notes.append(f"Pooled the rows over {header!r}: group= gives a curve for each.")


def with_groups(
    rows: pd.DataFrame, labels: pd.DataFrame, control: Mask, notes: list[str]
) -> pd.DataFrame:
    """The rows with their `group`, from a column of `labels` for each thing that sorts them.

    A control with no curve of its own serves the curves that share its other labels, such as its
    plate. If that is all of them, it is common.
    """
    dosed = labels[~control]
    naming = _naming_columns(dosed)
    names = labels[naming[0]].to_numpy(object)
    for column in naming[1:]:
        names = names + " / " + labels[column].to_numpy(object)
    curves = set(names[~control])
    spare = control & ~each(names, curves.__contains__, bool)
    served = [[name] for name in names]
    key = combine(*(labels[x].to_numpy(object) for x in labels))
    for code in np.unique(key[spare]):
        places = np.flatnonzero(key == code)
        same = (dosed == labels.iloc[places[0]]).to_numpy()
        matching = list(dict.fromkeys(names[~control][same[:, same.any(axis=0)].all(axis=1)]))
        for place in places:
            served[place] = matching if 0 < len(matching) < len(curves) else [COMMON]
    if spare.any():
        common = all(served[place] == [COMMON] for place in np.flatnonzero(spare))
        whom = "every curve" if common else "each curve that shares their other labels"
        notes.append(f"Controls with no curve of their own ({spare.sum()} rows) serve {whom}.")
    copies = np.repeat(np.arange(len(rows)), [len(x) for x in served])
    return rows.iloc[copies].assign(group=[name for names in served for name in names])


def _naming_columns(labels: pd.DataFrame) -> list[str]:
    """Without those that the others imply, as a compound may imply its plate."""
    kept = [str(x) for x in labels]
    curves = len(labels.drop_duplicates())
    for column in sorted(kept, key=lambda x: assay_kind(x) != "agent")[::-1]:
        others = [x for x in kept if x != column]
        if others and len(labels[others].drop_duplicates()) == curves:
            kept = others
    return kept
