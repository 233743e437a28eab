"""A design from a TOML file. Every key is an argument of the Python object that it describes."""

import inspect
import tomllib
from collections.abc import Callable, Collection
from difflib import get_close_matches
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from ....data import DataError
from ....models import DoseResponse
from .design import Design
from .rules import RULES

FORMAT_VERSION = 1
_MOST_BYTES = 1_000_000
_MODELS = ("crm", "blrm", "binary", "count", "continuous")
_TABLE = dict[str, Any]
# A key has the type of its argument, but for these. TOML tells 3.0 from 3, and a protocol need not.
_TYPES: dict[str, Any] = {
    **dict.fromkeys(("doses", "skeleton", "mean"), list[float]),
    **dict.fromkeys(("cohort_size", "subjects"), int | float),
    "cov": list[list[float]],
    "priors": dict[str, float],
    "dose_range": tuple[float, float],
    "utility": str,
    "without": str | list[str],
    "model": _TABLE | list[_TABLE],
    "rules": dict[str, _TABLE],
}


def read_protocol(path: str | PathLike[str]) -> Design:
    """Read a protocol. docs/protocols.md gives the format. Any unknown key is an error."""
    path = Path(path)
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise ValueError(f"a protocol is at most {_MOST_BYTES:,} bytes")
        return _design(tomllib.loads(path.read_text("utf-8-sig")))
    except (OSError, ValueError, RecursionError) as error:
        raise DataError(f"{path}: {error}") from error


def _design(protocol: dict[str, Any]) -> Design:
    _known(protocol, [*inspect.signature(Design).parameters, "format", "dose_range"], "key")
    if (version := protocol.pop("format", None)) != FORMAT_VERSION:
        raise ValueError(f"the protocol must say format = {FORMAT_VERSION}, not {version}")
    ends = protocol.pop("dose_range", None)
    given = _arguments(Design, protocol, "the protocol")
    if ends is not None:
        if "doses" in given:
            raise ValueError("give doses, or else dose_range = [lowest, highest]")
        given["doses"] = _converted(ends, _TYPES["dose_range"], "dose_range")
    _known(rules := given.pop("rules", {}), RULES, "rule")
    rules = [RULES[x](**_arguments(RULES[x], rules[x], f"[rules.{x}]")) for x in rules]
    models = [_model(x, given.get("doses")) for x in np.ravel(given.pop("model"))]
    return Design(models, rules=rules, **given)


def _model(table: dict[str, Any], doses: Any) -> DoseResponse:
    kind = table.pop("kind", None)
    if kind not in _MODELS:
        raise ValueError(f"[model] needs a kind, one of {list(_MODELS)}, not {kind!r}")
    if kind == "crm" and doses is not None:
        table.setdefault("doses", doses)
    build = getattr(DoseResponse, kind)
    return build(**_arguments(build, table, "[model]"))


def _known(given: Collection[str], known: Collection[str], what: str, where: str = "") -> None:
    for key in given:
        if key not in known:
            near = get_close_matches(key.lower(), known, 1)
            hint = f"did you mean {near[0]!r}?" if near else f"choose from {list(known)}"
            raise ValueError(f"unknown {what} {key!r}{where}: {hint}")


def _converted(value: Any, wanted: Any, name: str) -> Any:
    try:
        return msgspec.convert(value, wanted)
    except msgspec.ValidationError as error:
        found = str(error).partition(", got")
        numeric = "`str`" in found[-1] and "float" in found[0]
        fault = "takes numbers" if numeric else "has the wrong shape or kind"
        raise ValueError(f"{name} {fault}: {error} (found {value!r})") from None


def _arguments(build: Callable[..., Any], table: dict[str, Any], where: str) -> dict[str, Any]:
    parameters = inspect.signature(build).parameters
    _known(table, parameters, "key", f" in {where}")
    for name, parameter in parameters.items():
        if name not in table and parameter.default is parameter.empty:
            raise ValueError(f"{where} needs {name}")
    types = {name: _TYPES.get(name, parameters[name].annotation) for name in table}
    return {name: _converted(x, types[name], f"{name} in {where}") for name, x in table.items()}
