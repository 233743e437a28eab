"""Columns by which a table's author has marked rows as not to be used."""

import re

from ..tables.cells import each
from ..tables.headers import spelling
from ..tables.table import Table

_NO = r"0|n|no|f|false"
_BLANK = rf"|{_NO}|none|ok|keep|included?|valid"
# The columns' names, and the cells that set a row aside.
_FLAGS = {
    r"c": rf"(?!({_NO})$)[a-z#@].*",  # NONMEM's IGNORE=C and IGNORE=@
    r"(pc|pk)?(excl|exclude|excluded|exclusion|ignore|omit)(f|fl|fn|flag|code)?"
    r"|(nca|pksum)xf[ln]?": rf"(?!({_BLANK})$).*",
    r"included?|pk(pop)?fl": _NO,
    r"pcstat": r"not done",
}


def set_aside_flagged(table: Table) -> None:
    for header in table.free_headers():
        name = spelling(header)
        marks = next((x for names, x in _FLAGS.items() if re.fullmatch(names, name)), None)
        if marks is None:
            continue
        pattern = re.compile(marks, re.IGNORECASE | re.DOTALL)
        marked = each(table.text(header), pattern.fullmatch).astype(bool)
        if name != "c" or not marked[table.kept].all():  # else its letters are levels
            table.used.add(header)
            table.set_aside(marked, f"that column {header!r} excludes")
