"""The units of what is worked out from a study's times, concentrations and doses."""

import re
import unicodedata
from collections.abc import Mapping

_PREFIXES = {"k": 1e3, "": 1.0, "d": 0.1, "m": 1e-3, "mc": 1e-6, "u": 1e-6, "μ": 1e-6}
_PREFIXES |= {"n": 1e-9, "p": 1e-12}
_PREFIX = "(mc|[kdmuμnp]?)"
_AMOUNT = rf"{_PREFIX}(g|mol|iu)"


def _plain(unit: str) -> str:
    unit = unicodedata.normalize("NFKC", unit).replace(" ", "")
    return re.sub(r"^([muμnp])M$", r"\1mol/L", unit).casefold()


def litres(units: Mapping[str, str]) -> tuple[float, str]:
    """A dose over a concentration as a volume: the factor to multiply by, and its unit.

    That is litres, or litres per kg or the like, if the two measure amount alike.
    """
    if not {"dose", "concentration"} <= set(units):
        return 1.0, ""
    dose = re.fullmatch(rf"{_AMOUNT}(/kg|/m2|)", _plain(units["dose"]))
    level = re.fullmatch(rf"{_AMOUNT}/{_PREFIX}l", _plain(units["concentration"]))
    if dose is None or level is None or dose[2] != level[2]:
        return 1.0, f"({units['dose']})/({units['concentration']})"
    return _PREFIXES[dose[1]] / _PREFIXES[level[1]] * _PREFIXES[level[3]], f"L{dose[3]}"


def quantity_units(units: Mapping[str, str]) -> dict[str, str]:
    """Of each quantity of exposure. One is left out if a unit that it needs is not known."""
    volume = litres(units)[1]
    known = dict(units) | ({"volume": volume} if volume else {})
    forms = dict.fromkeys(("auc", "auc_inf"), "{time}·{concentration}")
    forms |= dict.fromkeys(("cmax", "c0", "ctrough", "caverage"), "{concentration}")
    forms |= dict.fromkeys(("tmax", "half_life", "mrt", "time_above"), "{time}")
    forms |= {"clearance": "{volume}/{time}", "volume": "{volume}"}
    forms |= {f"{x}_per_dose": forms[x] + " per {dose}" for x in ("auc", "cmax")}
    usable = {x: y for x, y in forms.items() if set(re.findall(r"{(\w+)}", y)) <= set(known)}
    return {name: form.format_map(known) for name, form in usable.items()}
