"""The Python expression that makes an object again, for a report's "To reproduce this"."""

import dataclasses
import inspect
import math
from annotationlib import Format
from collections.abc import Callable, Mapping
from functools import wraps
from os import PathLike, fspath
from typing import Any

import numpy as np
import pandas as pd

_MOST_VALUES = 20_000  # of an array that is written out


def written(value: Any, role: str) -> str:
    """What cannot be written out, such as a DataFrame or a function, is named your_`role`."""
    if isinstance(recipe := getattr(value, "recipe", None), str):
        return recipe
    if isinstance(value, np.ndarray | np.generic | pd.Series) and value.size <= _MOST_VALUES:
        value = value.tolist()
    if isinstance(value, float) and not math.isfinite(value):
        return f"float('{value}')"
    if value is None or isinstance(value, str | int | float | range):
        return repr(value)
    if isinstance(value, PathLike):
        return repr(fspath(value))
    if isinstance(value, Mapping):
        parts = (
            f"{written(x, role)}: {written(y, f'{role}_{k}')}"
            for k, (x, y) in enumerate(value.items(), 1)
        )
        return f"{{{', '.join(parts)}}}"
    if isinstance(value, list | tuple | set):
        parts = ", ".join(written(x, f"{role}_{k}") for k, x in enumerate(value, 1))
        return f"({parts}{',' * (len(value) == 1)})" if isinstance(value, tuple) else f"[{parts}]"
    if dataclasses.is_dataclass(value) and type(value).__module__.startswith("posology.inference"):
        fields = {x.name: getattr(value, x.name) for x in dataclasses.fields(value)}
        return call(type(value).__name__, {}, fields)
    return f"your_{role}"


def call(name: str, positional: Mapping[str, Any], keywords: Mapping[str, Any]) -> str:
    """Both kinds of argument are given by name. One that does not change the answer is dropped."""
    parts = [written(value, role) for role, value in positional.items()]
    kept = {x: y for x, y in keywords.items() if x not in ("progressbar", "cores", "executor")}
    parts += [f"{x}={written(y, x)}" for x, y in kept.items() if x.isidentifier()]
    odd = {x: y for x, y in kept.items() if not x.isidentifier()}
    return f"{name}({', '.join(parts + [f'**{written(odd, "column")}'] * bool(odd))})"


def remembered[**P, T](make: Callable[P, T], name: str = "") -> Callable[P, T]:
    """Give what a function or a constructor makes a `recipe`: this call."""
    name = name or make.__qualname__.removesuffix(".__init__")
    roles = list(inspect.signature(make, annotation_format=Format.FORWARDREF).parameters)

    @wraps(make)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        made = make(*args, **kwargs)
        given = {x: y for x, y in zip(roles, args, strict=False) if x not in ("self", "cls")}
        vars(args[0] if made is None else made)["recipe"] = call(name, given, kwargs)
        return made

    return wrapper
