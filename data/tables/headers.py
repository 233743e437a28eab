"""Find columns by their usual names, and the units in their headers."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from ..errors import DataError

# A role's usual names, as `split_header` spells them. Names after a "|" are a second choice.
type Vocabulary = Mapping[str, str]

HOURS: dict[str, float] = dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1 / 3600)
HOURS |= dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 1 / 60)
HOURS |= dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 1.0)
HOURS |= dict.fromkeys(("d", "day", "days"), 24.0) | dict.fromkeys(("wk", "week", "weeks"), 168.0)
_AMOUNT = r"(?:[kmuμnp]?g|mcg|[muμnp]?mol|[muμnp]m|[mk]?i?u|pp[mb]|gy|db|%)"
_PER = r"(?:[/_. ]|[_ ]per[_ ])(?:[mdμu]?l|k?g|m2|day|d|hr?|min)"
UNIT = re.compile(rf"{_AMOUNT}(?:{_PER})*|{'|'.join(HOURS)}", re.IGNORECASE)
_BRACKETS = re.compile(r"(.*?)[(\[]([^(\[]*)[)\]]")
_SUFFIX = re.compile(rf"(.+?)(?: in |[ _.,/]+)({UNIT.pattern})", re.IGNORECASE)


def spelling(text: str) -> str:
    """A name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", text).casefold())


class Header(NamedTuple):
    name: str
    unit: str


@lru_cache(maxsize=4096)
def split_header(header: str) -> Header:
    """Both "Conc. (ng/mL)" and "conc_ng_mL" give ("conc", "ng/mL")."""
    text = " ".join(unicodedata.normalize("NFKC", header[:200]).split())
    if found := _BRACKETS.fullmatch(text):
        return Header(spelling(found[1]), found[2].strip())
    if found := _SUFFIX.fullmatch(text):
        return Header(spelling(found[1]), re.sub(r"[_ ]per[_ ]|[_. ]", "/", found[2]))
    return Header(spelling(text), "")


def all_names(vocabulary: Vocabulary) -> set[str]:
    return {name for names in vocabulary.values() for name in names.split()} - {"|"}


def meant(headers: Collection[str], name: str) -> str | None:
    """The one header that a user means by `name`, whose case and unit may be left out."""
    name = str(name)
    for found in (
        [x for x in headers if x == name],
        [x for x in headers if spelling(x) == spelling(name)],
        [x for x in headers if split_header(x).name == spelling(name)],
    ):
        if len(found) == 1:
            return found[0]
    return None


def named(headers: Collection[str], name: str, option: str) -> str:
    """The same, which must exist."""
    if (found := meant(headers, name)) is None:
        raise DataError(f"{option}={str(name)!r} does not name one of the columns {list(headers)}")
    return found


def candidates(headers: Iterable[str], vocabulary: Vocabulary) -> dict[str, list[str]]:
    """For each role that has any, the headers that fit it best."""
    known = all_names(vocabulary)
    by_name = dict[str, list[str]]()
    for header in headers:
        whole = spelling(header)
        name = whole if whole in known else split_header(header).name
        by_name.setdefault(name, []).append(header)
    found = {}
    for role, names in vocabulary.items():
        for choice in names.split("|"):
            if fitting := [x for name in choice.split() for x in by_name.get(name, ())]:
                found[role] = fitting
                break
    return found
