"""The words in a trial's headers and cells."""

import re
import unicodedata
from functools import lru_cache

from .outcomes import BACKFILL, ESCALATION, EVALUABLE, NOT_EVALUABLE, PENDING, PLACEBO

_PERSON = r"(patient|subject|participant|pt|pat|subj|volunteer|case|animal)"
_COUNT = r"(n|no|nr|num|number|total|count)"
_GIVEN = r"(treated|enrolled|dosed|exposed|tested|entered|accrued|evaluable)"
_PEOPLE = rf"({_PERSON}s?|{_GIVEN})"
_SPAN = r"(hours?|days?|weeks?|wks?|months?|time|duration)"
TOXICITY = re.compile(r"\b(n|any|is|had|has)?(dlt|dose limiting)|\btox(ic\w*)?\b")

# The first pattern that a header's words match gives its kind. The roles of a `Table` are kinds.
_KINDS = {
    "remark": r"comment|\bnotes?\b|remark|descri|\bterms?\b|detail|reason|narrative|free text",
    "role": rf"\brole\b|back ?fill|placebo|expansion|^({_PERSON}|cohort|enrol\w+|slot) type$",
    "harmless": r"\b(age|sex|gender|race|ethnic\w*|weight|height|bsa|bmi|site|siteid|cent(er|re)"
    r"|hospital|country|ecog|performance|birth|dob|initials|investigator|diagnosis|histology|stage"
    r"|prior|baseline|history|studyid|domain|protocol|vital|smok\w+|mutation|biomarker|signed)\b"
    r"|^(study|trial)( id| no| number| name)?$|^(entered|checked|verified|reviewed) by",
    "efficacy": r"efficacy|tumou?r|recist|\b(best|overall|objective|clinical) (\w+ )?response"
    r"|\b(orr|bor|pk|pd)\b|respon(der|ded)|benefit|surviv|progress|success|response eval"
    r"|evaluable for response",
    "unit": r"^(dose )?units?$|^exdosu$",
    "n": rf"^({_COUNT} )+(of )?(dlt )?({_PERSON}s|{_PERSON} {_PEOPLE}|{_GIVEN})( \w+)?$"
    rf"|^{_PERSON}s {_PEOPLE}$|^(cohort|group|sample) size$|^size$|^n ?(total|pts|pat|treated)$",
    "status": r"evaluab|\beval\b|assessab|^evalfl$|^dltev\w*$|^((dlt|patient|subject) )?status$",
    "conduct": r"replac|withdr[ae]w|discontin|drop ?out|dropped|complet|complian|eligib|exclu"
    r"|includ|pending|ongoing|finished|received|missed|reduc|interrupt|intensity|^saffl$"
    r"|population|valid",
    "follow_up": rf"follow|\bf ?u\b|\bfup\b|\b{_SPAN} (on|in|since|observed|at risk|elapsed)\b"
    rf"|\b(observ\w+|elapsed|exposure|study) {_SPAN}|^{_SPAN}$|^elapsed$|\bobserv(ed|ation)\b(?!$)"
    r"|\blast (contact|visit|seen|assess)",
    "toxicity": TOXICITY.pattern,
    "adverse": r"\b(s?aes?|teaes?|adverse|grade|side effects?)\b",
    "date": r"date|\bc 1 d 1\b|\b(start|started|first dose|dosed|enrol\w+|day 1|treated on)\b"
    r"|^(trtsdt|rfstdtc|rfxstdtc|exstdtc)$",
    "level": r"^(dose ?)?(level|dl|step)( no| number| index)?$",
    "dose": r"\b(ex)?dos(e|es|age|is)(a|b|mg|amt|level)?\b|\blevel\b",
    "cohort": r"^(dose |escalation )?(cohort|kohorte|cohorte)( no| nr| number| id| label| n)?$",
    "patient": rf"^usubjid$|^subjid$|^((unique |study |trial )?{_PERSON} ?|id ?)(id|no|nr|num"
    r"|number|code|identifier)?$|^(screening|randomi[sz]ation|enrol\w+|record) (no|number|id)$",
    "people": rf"^({_COUNT}|{_PERSON}s|treated|exposed|tested|trials)$",
    "response": r"^(responses?|outcomes?|results?|events?|affected|y|r|deaths?|dead|died|killed)"
    r"( y n| yes no| 0 1| 1 0)?$",
    "treatment": r"\b(arm|schedule|regimen|frequency|treatment|trt|drug|agent|combination|partner"
    r"|formulation|route|part|group)\b",
}
_PATTERNS = {kind: re.compile(pattern) for kind, pattern in _KINDS.items()}

_STATUS_WORDS = {
    NOT_EVALUABLE: r"ne|n e|(not|non|in|un) ?(dlt )?(eval\w*|assess\w*)( for dlt)?|replaced",
    PENDING: r"pending|pend|tb[dc]|ongoing|in progress|await\w*( \w+)?|not yet( \w+)?|incomplete"
    r"|(under|in) (evaluation|observation|follow up|(dlt )?(window|period))",
    EVALUABLE: r"(dlt )?(evaluable|evaluated|assessable)|completed?|final",
}
_ROLE_WORDS = {
    BACKFILL: r"(.* )?(bf|back ?fill\w*|expansion|exp|enrich\w*)( .*)?",
    PLACEBO: r"(.* )?(placebo|pbo|pla)( .*)?",
    ESCALATION: r"(dose )?(escalation|esc|active|main|regular|sentinel|replacement|standard)",
}
_YES = (
    r"(y|yes|true|x|ja|oui|si|sí)|(yes|dlt) (?!no\b|not\b|free|pending|eval).*|dlt|tox\w*|positive"
)
_NO = r"n|no|false|nein|non|none|nil|no (dlts?|tox\w*)|dlt no|negative"


@lru_cache(maxsize=4096)
def words(text: str) -> str:
    """Lower-case words and numbers, a space apart: "Pt#_DoseB2" gives "pt no dose b 2"."""
    text = unicodedata.normalize("NFKC", text[:200]).replace("#", " no ")
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text)
    return " ".join(re.findall(r"[^\W\d_]+|\d+", text.casefold()))


def kind_of(header: str) -> str | None:
    text = words(header)
    skipped = ()
    if TOXICITY.search(text) and not re.search("prior|baseline|history", text):
        # "Overall DLT" and "DLT observed in cycle 1" are outcomes, but "DLT follow-up" is not.
        timed = re.search(
            rf"follow|\bf ?u\b|{_SPAN} (in|observed)|(window|period) \w*{_SPAN}", text
        )
        skipped = ("harmless", "efficacy", *(() if timed else ("follow_up",)))
    return next((x for x, y in _PATTERNS.items() if x not in skipped and y.search(text)), None)


def _meaning(cell: str, meanings: dict[str, str]) -> str:
    return next((x for x, pattern in meanings.items() if re.fullmatch(pattern, words(cell))), "")


def status_of(cell: str) -> str:
    """One of `STATUSES`, or nothing."""
    return _meaning(cell, _STATUS_WORDS)


def role_of(cell: str) -> str:
    """One of `ROLES`, or nothing."""
    return _meaning(cell, _ROLE_WORDS)


def yes_or_no(cell: str) -> float:
    """1, 0, or NaN for anything else."""
    if re.fullmatch(r"[01]([.,]0+)?", cell):
        return float(cell[0])
    return float(_meaning(cell, {"0": _NO, "1": _YES}) or "nan")
