"""A fit as one netCDF file: ArviZ's groups, the study, and the model's options as JSON."""

import dataclasses
import json
from collections.abc import Mapping
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...data import DataError, Study
from ...data.replacing import replaced
from ...models import PopulationGP
from ...models.population.classic import ClassicForm
from ..provenance import versions

FORMAT_VERSION = 1
_MOST_STORED = 5_000_000  # log-likelihoods; more are left out, and computed again when needed


def _column(values: Any) -> Any:
    """Numbers and truth values keep their type; anything else becomes text."""
    values = np.asarray(pd.Series(values).infer_objects())
    return values if values.dtype.kind in "biuf" else values.astype(str)


def _from_table(table: pd.DataFrame) -> xr.Dataset:
    """Columns go by number, since netCDF does not allow every name."""
    columns = [table.index.to_flat_index(), *(column for _, column in table.items())]
    variables = {f"column_{k}": ("row", _column(column)) for k, column in enumerate(columns)}
    return xr.Dataset(variables, attrs={"names": json.dumps([table.index.name, *table.columns])})


def _to_table(group: Any) -> pd.DataFrame:
    index, *names = json.loads(group.attrs["names"])
    columns = {name: group[f"column_{k}"].values for k, name in enumerate(names, 1)}
    return pd.DataFrame(columns, pd.Index(group["column_0"].values, name=index))


def _plain(value: Any) -> Any:
    return "function" if callable(value) else np.asarray(value).tolist()


def _axis(model: PopulationGP) -> Any:
    return model.form.axis(model.sorted_rows["time"].to_numpy())


def _in_study_order(group: xr.Dataset) -> xr.Dataset:
    return group.sortby([x for x in ("observation", "censored_observation") if x in group.dims])


def save(model: PopulationGP, idata: xr.DataTree, path: str | PathLike[str]) -> None:
    groups = {name: group.to_dataset() for name, group in idata.children.items()}
    if groups["log_likelihood"]["y"].size > _MOST_STORED:
        del groups["log_likelihood"]
    study = {field.name: getattr(model.study, field.name) for field in dataclasses.fields(Study)}
    for name in [name for name, value in study.items() if isinstance(value, pd.DataFrame)]:
        groups[f"study_{name}"] = _from_table(study.pop(name))
    groups["time_axis"] = xr.Dataset({"axis": ("sample", _axis(model))})
    if "depth" in groups["posterior"]:  # format 1 has them in the solver's order
        censored = model.sorted_rows.query("censored")["position"].to_numpy()
        groups["posterior"] = groups["posterior"].sel(censored_observation=censored)
    description = {"classic": isinstance(model.form, ClassicForm), "options": model.options}
    description |= {"fixed": model.fixed, "replaced": sorted({*model.replaced, *model.lost_priors})}
    tree = xr.DataTree.from_dict(groups)
    tree.attrs = {"versions": json.dumps(versions())} | idata.attrs
    tree.attrs["posology_format"] = FORMAT_VERSION
    tree.attrs["model"] = json.dumps(description | {"study": study}, default=_plain)
    with replaced(path) as partial:
        tree.to_netcdf(partial, engine="h5netcdf")


def load(
    path: str | PathLike[str], priors: Mapping[str, Any] | None, time_axis: Any
) -> tuple[PopulationGP, xr.DataTree]:
    try:
        tree = xr.load_datatree(path, engine="h5netcdf")
    except (OSError, ValueError) as error:
        raise DataError(f"cannot open {path} as a saved fit: {error}") from error
    if (found := tree.attrs.get("posology_format")) != FORMAT_VERSION:
        reason = "is not a saved fit" if found is None else f"has format {found}: upgrade posology"
        raise DataError(f"{path} {reason}")
    saved = json.loads(tree.attrs["model"])
    stored = [name for name in tree.children if name.startswith("study_")]
    tables = {name.removeprefix("study_"): _to_table(tree[name]) for name in stored}
    study = Study(**saved["study"] | tables | {"notes": tuple(saved["study"]["notes"])})
    options = saved["options"] | ({} if time_axis is None else {"time_axis": time_axis})
    if options["time_axis"] == "function":
        raise DataError("the fit has its own time axis, and a file holds no code: give time_axis=")
    build = PopulationGP.classic if saved["classic"] else PopulationGP
    model = build(study, priors=saved["fixed"] | dict(priors or {}), **options)
    if not np.allclose(_axis(model), np.asarray(tree["time_axis/axis"])):
        raise DataError("time_axis is not the one that this fit used")
    model.lost_priors = tuple(name for name in saved["replaced"] if name not in (priors or {}))
    return model, tree.drop_nodes([*stored, "time_axis"]).map_over_datasets(_in_study_order)
