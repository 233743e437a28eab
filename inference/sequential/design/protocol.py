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
from ....models import DoseResponse, blrm_prior, indifference_skeleton
from .comparators import BOIN, ThreePlusThree
from .design import Design
from .rules import RULES, Combined, Rule

FORMAT_VERSION = 2
_MOST_BYTES = 1_000_000
_KINDS = "crm", "blrm", "combination", "efftox", "binary", "count", "continuous"
_MODELS = {x: getattr(DoseResponse, x) for x in _KINDS}
_MODELS |= {"boin": BOIN, "3+3": ThreePlusThree}
_JOINS = {"all": "and", "any": "or"}
_TABLE = dict[str, Any]
# A key has the type of its argument, but for these. TOML tells 3.0 from 3, and a protocol need not.
_TYPES: dict[str, Any] = {
    **dict.fromkeys(
        ("skeleton", "sd", "weights", "lower", "median", "upper", "reference_doses"), list[float]
    ),
    **dict.fromkeys(("doses", "mean"), list[float | list[float]]),
    **dict.fromkeys(("subjects", "cohort_size_after_toxicity"), int | float),
    "cohort_size": int | float | list[int],
    "dose": float | list[float],
    "columns": dict[str, str | bool | list[str]],
    "given": dict[str, str | float],
    "cov": list[list[float | list[float]]],
    "contour": list[tuple[float, float]],
    **dict.fromkeys(("priors", "utilities"), dict[str, float]),
    "dose_range": tuple[float, float],
    "utility": str,
    "without": str | list[str],
    "model": _TABLE | list[_TABLE],
    "rules": _TABLE,
}


def read_protocol(path: str | PathLike[str], model: Any = None) -> Design:
    """Read a protocol. docs/protocols.md gives the format. Any unknown key is an error.

    A `model` of your own stands in place of the file's.
    """
    path = Path(path)
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise ValueError(f"a protocol is at most {_MOST_BYTES:,} bytes")
        return _design(tomllib.loads(path.read_text("utf-8-sig")), model)
    except (OSError, ValueError, RecursionError) as error:
        raise DataError(f"{path}: {error}") from error


def _design(protocol: dict[str, Any], own: Any) -> Design:
    _known(protocol, [*inspect.signature(Design).parameters, "format", "dose_range"], "key")
    if (version := protocol.pop("format", None)) not in range(1, FORMAT_VERSION + 1):
        raise ValueError(f"the protocol must say format = {FORMAT_VERSION}, not {version}")
    ends = protocol.pop("dose_range", None)
    if own is not None and "model" in protocol:
        raise ValueError("the protocol has a [model] already")
    given = _arguments(Design, protocol | ({} if own is None else {"model": []}), "the protocol")
    if ends is not None:
        if "doses" in given:
            raise ValueError("give doses, or else dose_range = [lowest, highest]")
        given["doses"] = _converted(ends, _TYPES["dose_range"], "dose_range")
    rules = _rules(given.pop("rules", {}))
    tables = np.ravel(given.pop("model"))
    models = [_model(_from_format_1(x) if version == 1 else x, given) for x in tables]
    if version == 1 and all(x.has_target and not x.escalation for x in models):
        given.setdefault("utility", "hybrid")
    return Design(own or models, rules=rules, **given)


def _from_format_1(model: dict[str, Any]) -> dict[str, Any]:
    """There, an assay's curve was straight by default, and its target always a response."""
    kind = str(model.get("kind")).lower()
    if kind == "binary":
        model = {"level": model.get("target", 0.5)} | model
    return {"predictor": "linear"} | model if kind in ("binary", "count", "continuous") else model


def _rules(table: dict[str, Any]) -> list[Rule]:
    """`all` and `any` are tables of rules, or lists of such tables."""
    _known(table, [*RULES, *_JOINS], "rule")
    rules: list[Rule] = []
    for name, value in table.items():
        where = f"[rules.{name}]"
        if name in _JOINS:
            groups = np.ravel(_converted(value, _TYPES["model"], where))
            if not all(groups):
                raise ValueError(f"{where} needs at least one rule")
            rules += [Combined(tuple(_rules(x)), _JOINS[name]) for x in groups]
        else:
            rules.append(_built(RULES[name], _converted(value, _TABLE, where), where))
    return rules


def _model(table: dict[str, Any], design: dict[str, Any]) -> Any:
    kind = table.pop("kind", None)
    if not isinstance(kind, str) or kind.lower() not in _MODELS:
        raise ValueError(f"[model] needs a kind, one of {list(_MODELS)}, not {kind!r}")
    build = _MODELS[kind.lower()]
    parameters = inspect.signature(build).parameters
    if "doses" in parameters and "doses" in design:
        placebo = design.get("placebo")
        counted = isinstance(x := table.get("skeleton"), list) and len(x) == len(design["doses"])
        table.setdefault("doses", [x for x in design["doses"] if counted or x != placebo])
    if "skeleton" in parameters and isinstance(table.get("skeleton"), dict):
        shared = {x: table[x] for x in ("target", "form", "intercept") if x in table}
        shared |= {"levels": len(table["doses"])} if isinstance(table.get("doses"), list) else {}
        found = _built(indifference_skeleton, shared | table["skeleton"], "the skeleton")
        table["skeleton"] = found.tolist()
    if "cov" in parameters and "quantiles" in table:
        if {"mean", "cov"} & set(table):
            raise ValueError("[model] takes quantiles, or else mean and cov")
        stated = _converted(table.pop("quantiles"), _TABLE, "quantiles in [model]")
        stated |= {x: table[x] for x in ("reference_dose",) if x in table}
        table |= _built(blrm_prior, stated, "[model.quantiles]")
    return _built(build, table, "[model]")


def _built(build: Callable[..., Any], table: dict[str, Any], where: str) -> Any:
    return build(**_arguments(build, table, where))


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
