"""A design from a TOML file. Every key is an argument of the Python object that it describes."""

import inspect
import tomllib
from collections.abc import Callable, Collection
from difflib import get_close_matches
from os import PathLike
from pathlib import Path
from typing import Any

from ....data import DataError
from ....models import DoseResponse
from .design import Design
from .rules import RULES

FORMAT_VERSION = 1
_MOST_BYTES = 1_000_000
_MODELS = ("crm", "blrm", "binary", "count", "continuous")
_WORDS = ("form", "link", "family", "predictor", "direction", "utility", "without")
_OBJECTS = ("model", "rules")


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
    if "dose_range" in protocol:
        ends = protocol.pop("dose_range")
        if "doses" in protocol or not isinstance(ends, list) or len(ends) != 2:
            raise ValueError("give doses, or else dose_range = [lowest, highest]")
        protocol["doses"] = tuple(ends)
    models, rules = protocol.pop("model", None), _table(protocol.pop("rules", {}), "[rules]")
    _known(rules, RULES, "rule")
    protocol["rules"] = [
        _call(RULES[name], _table(x, f"[rules.{name}]"), f"[rules.{name}]")
        for name, x in rules.items()
    ]
    listed = protocol.get("doses")
    protocol["model"] = [
        _model(x, listed) for x in (models if isinstance(models, list) else [models])
    ]
    return _call(Design, protocol, "the protocol")


def _model(table: Any, doses: Any) -> DoseResponse:
    table = _table(table, "[model]")
    if (kind := table.pop("kind", None)) not in _MODELS:
        raise ValueError(f"[model] needs a kind, one of {list(_MODELS)}, not {kind!r}")
    if kind == "crm" and doses is not None:
        table.setdefault("doses", doses)
    return _call(getattr(DoseResponse, kind), table, "[model]")


def _table(value: Any, where: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError(f"the protocol needs {where} to be a table")
    return value


def _known(given: Collection[str], known: Collection[str], what: str, where: str = "") -> None:
    for key in given:
        if key not in known:
            near = get_close_matches(key.lower(), known, 1)
            hint = f"did you mean {near[0]!r}?" if near else f"choose from {list(known)}"
            raise ValueError(f"unknown {what} {key!r}{where}: {hint}")


def _leaves(value: Any) -> list[Any]:
    parts = value.values() if isinstance(value, dict) else value
    return (
        [leaf for x in parts for leaf in _leaves(x)]
        if isinstance(value, list | tuple | dict)
        else [value]
    )


def _call(build: Callable[..., Any], table: dict[str, Any], where: str) -> Any:
    parameters = inspect.signature(build).parameters
    _known(table, parameters, "key", f" in {where}")
    for name, parameter in parameters.items():
        if name not in table and parameter.default is parameter.empty:
            raise ValueError(f"{where} needs {name}")
    for key, value in table.items():
        wanted = (str,) if key in _WORDS else (bool,) if key == "background" else (int, float)
        if key not in _OBJECTS and any(type(leaf) not in wanted for leaf in _leaves(value)):
            kind = {str: "text", bool: "true or false", int: "numbers"}[wanted[0]]
            raise ValueError(f"{key} in {where} takes {kind}, not {value!r}")
    try:
        return build(**table)
    except TypeError as error:  # a list where one value belongs, or the reverse
        raise ValueError(f"a value in {where} has the wrong shape: {error}") from error
