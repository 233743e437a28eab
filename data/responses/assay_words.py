"""The words in an assay's headers and cells."""

import math
import re

from ..tables.headers import HOURS, UNIT, split_header
from ..tables.table import YES_NO
from .words import kind_of, words


def _counted(names: str) -> str:
    """Each name alone, and as in "No. dead" and "Number of deaths"."""
    prefixes = ("", "n", "no", "noof", "num", "number", "numberof", "total")
    return " ".join(prefix + name for name in names.split() for prefix in prefixes)


AFFECTED = (
    "response responses dlt dlts ndlt events responded toxicity toxicities tox successes correct "
    "incidence "
) + _counted("affected dead died killed immobile immobilised immobilized")
AFFECTED += " deaths ndeaths noofdeaths numberofdeaths responders nresponders"
UNAFFECTED = "failures incorrect nonresponders notaffected noresponse notdead " + _counted(
    "alive live living survived surviving survivors unaffected mobile"
)
# What is left of a group once those named by the key are counted.
OPPOSITES = {"germinated": "ungerminated", "hatched": "unhatched", "positive": "negative"}
OPPOSITES |= {"abnormal": "normal", "infected": "uninfected", "yes": "no"}
_SIZES = _counted("subjects patients animals exposed tested treated trials")
_ORGANISMS = _counted("organisms individuals insects larvae fish mice rats daphnids")
_SIGNALS = "signal absorbance od fluorescence luminescence rlu rfu readout resp value"
COLUMNS = {
    "dose": "dose dosage | stimulus concentration conc | logdose log10dose log2dose lndose ldose "
    "logconc log10conc logconcentration | doselevel level intensity contrast | x",
    "response": f"{AFFECTED} | outcome result effect count | y r | {UNAFFECTED} | "
    f"{' '.join(OPPOSITES)} | viability inhibition mortality survival activity growth | {_SIGNALS}",
    "n": f"n ntotal totaln totalnumber samplesize groupsize {_SIZES} | total | {_ORGANISMS}",
    "cohort": "cohort",
}
OUTCOMES = YES_NO | dict.fromkeys(("dead", "died", "dlt", "toxic", "affected", "positive"), 1.0)
OUTCOMES |= dict.fromkeys(("alive", "survived", "no dlt", "unaffected", "negative"), 0.0)
OUTCOMES |= {"correct": 1.0, "incorrect": 0.0}

_TAG = r"( ?(id|no|nr|num|number|name|code|label))?"
# The first pattern that a header's words match gives its kind.
_KINDS = {
    "replicate": r"((tech\w*|bio\w*) )?(rep|repl|replicates?|replication|repeat|tank|well|vessel"
    r"|beaker|jar|vial|tube|dish|pot|cage|chamber|container|flask|block|litter|(plate |well )?"
    rf"(row|col|column|position)){_TAG}",
    "id": rf"(animal|subject|patient|mouse|rat|individual|obs|observation|record|trial){_TAG}"
    r"|id|no|nr|index|order|rownames|usubjid|subjid",
    "agent": r"(test )?(compound|cmpd|cpd|drug|chemical|substance|agent|toxicant|inhibitor|ligand"
    rf"|agonist|antibody|\w+icide|strain|species|isolate|genotype|cell ?line|population){_TAG}",
    "set": r"((sample|well) )?(batch|lot|plate|type|treatment|trt|group|sample|experiment|exp|assay"
    rf"|curve|series|condition|formulation|preparation|sex|lab|site|study){_TAG}",
    "statistic": r"mean|average|avg|median|sd|std|stdev|std dev|sem?|cv|min|max",
    "measure": r"(.* )?(weight|mass|biomass|length|height|size|area|age|number|count|ph|time"
    r"|temp\w*|oxygen|rate|score|percent\w*|proportion)( .*)?",
}
_DOSE = re.compile(r"\b(dos(e|es|age|is)|conc|concn|concentration)\b")
_LOGGED = re.compile(r"\b(ln|log ?e|log 2|log 10|log|lg|l(?=dose))(?:dose|conc\w*)?\b")
_CONTROL = re.compile(
    r"((neg\w*|solvent|vehicle|untreated|water|dmso) )?(controls?|ctrl|ctl)( \w+)?|vehicle|veh"
    r"|dmso|solvent|untreated|placebo|saline|pbs|none|no drug|mock|check"
)
_NO_CONTROL = re.compile(r"blank|background|no cells?|medi(um|a) only|pos\w* (control|ctrl)")


def assay_kind(header: str) -> str | None:
    """What a column that is not the dose or the response is likely to hold."""
    if kind_of(header) == "remark":
        return "remark"
    text = words(header)
    return next((kind for kind, pattern in _KINDS.items() if re.fullmatch(pattern, text)), None)


def speaks_of_dose(header: str) -> bool:
    """As do "Nominal conc.", "log[M]" and "µM"."""
    amount = UNIT.fullmatch(header) and header.lower() not in (*HOURS, "%")
    logged = re.fullmatch("log|log10|log2|ln", split_header(header).name)
    return bool(_DOSE.search(words(header)) or amount or logged)


def logarithm(header: str) -> str:
    """The logarithm that a header names, such as "log 10", or nothing."""
    found = _LOGGED.search(words(header))
    return found[1] if found else ""


def log_base(header: str) -> float | None:
    bases = {"": None, "ln": math.e, "loge": math.e, "log e": math.e, "log 2": 2.0}
    return bases.get(logarithm(header), 10.0)


def is_control(cell: str) -> bool:
    return bool(_CONTROL.fullmatch(words(cell)))


def is_reference_well(cell: str) -> bool:
    """A blank or a positive control, which does not show untreated subjects."""
    return bool(_NO_CONTROL.fullmatch(words(cell)))
