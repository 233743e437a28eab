"""A fit as one netCDF file: ArviZ's groups, the study, and the model's options as JSON."""

import dataclasses
import datetime
import json
import warnings
from collections.abc import Mapping
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...data import DataError, Study
from ...data.replacing import replaced
from ...models import PopulationGP
from ...models.population.time_axis import axis_function
from ..provenance import versions
from .checks.pointwise import is_pending

FORMAT_VERSION = 2
# Log-likelihoods. More are left out, and computed again when needed.
_MOST_STORED, _MOST_COMPUTED = 5_000_000, 500_000
_RETIRED = {"onset", "shift_bend", "rate_sd"}  # of format 1's default model
_LABELS = {
    "tuple": lambda x: tuple(map(_decoded, x)),
    "time": pd.Timestamp,
    "date": datetime.date.fromisoformat,
    "text": str,
}


def _encoded(label: Any) -> Any:
    """A label as JSON that keeps its type. One of an unknown type becomes text."""
    if isinstance(label, tuple):
        return {"tuple": list(map(_encoded, label))}
    if pd.isna(label):
        return None if label is None else np.nan
    if isinstance(label, datetime.date):
        return {"time" if isinstance(label, datetime.datetime) else "date": label.isoformat()}
    label = label.item() if isinstance(label, np.generic) else label
    return label if isinstance(label, str | int | float) else {"text": str(label)}


def _decoded(label: Any) -> Any:
    return next(_LABELS[x](y) for x, y in label.items()) if isinstance(label, dict) else label


def _from_column(values: Any) -> xr.Variable:
    """Numbers, truth values and text go as they are; anything else as codes into its labels."""
    series = pd.Series(values).infer_objects()
    array = np.asarray(series)
    ordered = isinstance(series.dtype, pd.CategoricalDtype)
    if not ordered and array.dtype.kind in "biuf":
        return xr.Variable("row", array)
    if not ordered and all(isinstance(x, str) for x in array):
        return xr.Variable("row", array.astype(str))
    codes, found = pd.factorize(series, sort=True, use_na_sentinel=False)
    labels = list(map(_encoded, found))
    # The effects follow the subjects' order, which their text alone may not have.
    ordered |= any(isinstance(x, dict) and "text" in x for x in labels)
    return xr.Variable("row", codes, {"labels": json.dumps(labels), "ordered": int(ordered)})


def _to_column(variable: Any) -> Any:
    if "labels" not in variable.attrs:
        return variable.values
    labels = pd.Series(list(map(_decoded, json.loads(variable.attrs["labels"]))), dtype=object)
    labels = labels.infer_objects()
    values = labels.array[variable.values]
    return pd.Categorical(values, labels.dropna()) if variable.attrs["ordered"] else values


def _from_table(table: pd.DataFrame) -> xr.Dataset:
    """Columns go by number, since netCDF does not allow every name."""
    columns = [table.index.to_flat_index(), *(column for _, column in table.items())]
    variables = {f"column_{k}": _from_column(column) for k, column in enumerate(columns)}
    return xr.Dataset(variables, attrs={"names": json.dumps([table.index.name, *table.columns])})


def _to_table(group: Any) -> pd.DataFrame:
    index, *names = json.loads(group.attrs["names"])
    columns = {name: _to_column(group[f"column_{k}"]) for k, name in enumerate(names, 1)}
    return pd.DataFrame(columns, pd.Index(_to_column(group["column_0"]), name=index))


def _plain(value: Any) -> Any:
    return "function" if callable(value) else np.asarray(value).tolist()


def _axis(model: PopulationGP) -> Any:
    times = model.sorted_rows["lag" if model.kind == "default" else "time"]
    return model.form.axis(times.to_numpy())


def _in_study_order(group: xr.Dataset) -> xr.Dataset:
    return group.sortby([x for x in ("observation", "censored_observation") if x in group.dims])


def _relabelled(group: xr.Dataset, model: PopulationGP, as_text: bool = False) -> xr.Dataset:
    """With the model's own subjects and groups, or with such labels as netCDF can hold."""
    for name, labels in ("subject", model.subjects), ("group", model.groups):
        if labels is not None and group.sizes.get(name) == len(labels):
            values = labels.to_numpy()
            if as_text and values.dtype.kind not in "biuf":
                values = np.array(list(map(str, labels)))
            group = group.assign_coords({name: (name, values)})
    return group


def _worth_storing(model: PopulationGP, log_likelihood: xr.DataArray) -> bool:
    costly = is_pending(log_likelihood) and model.kind == "default"
    return log_likelihood.size <= (_MOST_COMPUTED if costly else _MOST_STORED)


def save(model: PopulationGP, idata: xr.DataTree, path: str | PathLike[str]) -> None:
    groups = {name: _relabelled(x.to_dataset(), model, True) for name, x in idata.children.items()}
    if not _worth_storing(model, groups["log_likelihood"]["y"]):
        del groups["log_likelihood"]
    study = {field.name: getattr(model.study, field.name) for field in dataclasses.fields(Study)}
    for name in [name for name, value in study.items() if isinstance(value, pd.DataFrame)]:
        groups[f"study_{name}"] = _from_table(study.pop(name))
    groups["time_axis"] = xr.Dataset({"axis": ("sample", _axis(model))})
    if "depth" in groups["posterior"]:  # a file has them in the solver's order
        censored = model.sorted_rows.query("censored")["position"].to_numpy()
        groups["posterior"] = groups["posterior"].sel(censored_observation=censored)
    description = {"classic": model.kind == "classic", "options": model.options}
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
    if (found := tree.attrs.get("posology_format")) not in range(1, FORMAT_VERSION + 1):
        reason = "is not a saved fit" if found is None else f"has format {found}: upgrade posology"
        raise DataError(f"{path} {reason}")
    saved = json.loads(tree.attrs["model"])
    stored = [name for name in tree.children if name.startswith("study_")]
    tables = {name.removeprefix("study_"): _to_table(tree[name]) for name in stored}
    lists = {x: tuple(y) for x, y in saved["study"].items() if isinstance(y, list)}
    study = Study(**saved["study"] | tables | lists)
    options = saved["options"] | ({} if time_axis is None else {"time_axis": time_axis})
    if options["time_axis"] == "function":
        raise DataError("the fit has its own time axis, and a file holds no code: give time_axis=")
    axis = np.asarray(tree["time_axis/axis"])
    idata = tree.drop_nodes([*stored, "time_axis"])
    priors = dict(priors or {})
    if found == 1 and not saved["classic"]:
        if time_axis is not None:
            _check_axis(_is_old_axis(time_axis, saved, study, idata, axis))
        model, idata = _refitted(study, options, saved, priors, idata)
        warnings.warn(idata.attrs["refitted"], stacklevel=3)
    else:
        build = PopulationGP.classic if saved["classic"] else PopulationGP
        model = build(study, priors=saved["fixed"] | priors, **options)
        _check_axis(_alike(_axis(model), axis))
        model.lost_priors = tuple(name for name in saved["replaced"] if name not in priors)
        for name in [x for x in idata.children if not x.startswith("format_1_")]:
            idata[name] = _relabelled(_in_study_order(idata[name].to_dataset()), model)
    if "refitted" in idata.attrs:
        model.notes += (idata.attrs["refitted"],)
    return model, idata


def _alike(first: Any, second: Any) -> bool:
    return first.shape == second.shape and np.allclose(first, second)


def _check_axis(same: bool) -> None:
    if not same:
        raise DataError("time_axis is not the one that this fit used")


def _is_old_axis(given: Any, saved: Any, study: Study, old: xr.DataTree, axis: Any) -> bool:
    """Format 1's default model had a multiple of the function that it was given."""
    if saved["options"]["time_axis"] != "function":
        return given == saved["options"]["time_axis"]
    times = study.samples["time"].to_numpy(float)[old["observed_data"]["observation"]]
    found = np.sort(axis_function(given, 1.0)(times))
    return _alike(found / found.max(), np.sort(axis) / axis.max())


def _refitted(
    study: Study, options: dict[str, Any], saved: Any, given: dict[str, Any], old: xr.DataTree
) -> tuple[PopulationGP, xr.DataTree]:
    """Format 1's default model is gone. Its groups are kept beside a fit of the present one."""
    from .samplers.sampling import fit_population  # which imports this module

    settings = {*saved["fixed"], *saved["replaced"]}
    known = set(PopulationGP(study, **options).form.priors())
    dropped = settings - (known - _RETIRED)
    priors = {x: y for x, y in (saved["fixed"] | given).items() if x not in dropped}
    model = PopulationGP(study, priors=priors, **options)
    seed = int(old.attrs.get("random_seed", 0))
    chains = old["posterior"].sizes["chain"]
    result = fit_population(model, chains=chains, random_seed=seed, progressbar=False)
    idata = result.idata.drop_nodes("log_likelihood")
    for name, group in old.children.items():
        idata[f"format_1_{name}"] = group.to_dataset()
    note = (
        f"This fit was saved with an earlier default model, so it was refitted from its seed, "
        f"{seed}, and its answers have changed. Its old draws are in idata.format_1_posterior."
    )
    if dropped:
        note += f" Dropped the settings of {sorted(dropped)}, which are gone or have a new meaning."
    if lost := settings - dropped - set(priors):
        note += f" The priors of {sorted(lost)} were not given again, so the defaults are used."
    if "occasion" in study.samples or model.form.carried.any():
        note += " The file has no dosing history: to use one, read the study's source again."
    idata.attrs["refitted"] = note
    return model, idata
