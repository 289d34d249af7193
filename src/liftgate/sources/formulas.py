"""Which text a spreadsheet would take for a formula."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from liftgate.core.arrays import Flags
from liftgate.schema.spelling import try_cast
from liftgate.schema.values import FORMULA_START, matches, text_bytes

_MAY_START_FORMULA = np.isin(np.arange(256), list(b"=+-@ \t\r\n\f"))
# These begin with a sign, call nothing, and are of use only as they are.
_AMOUNT = r"[+-] ?\p{Sc}? ?(\d[\d., ]*|[.,]\d+)?([eE][+-]?\d+)? ?[%\p{Sc}]?"
_TELEPHONE = r"\+\d[\d ().-]{6,}"
_KEY = r"-[\w-]{5,}"
_HARMLESS = rf"^\s*({_AMOUNT}|{_TELEPHONE}|{_KEY}|-+)\s*$"
# An outright formula; a function's name before a bracket; a command; another sheet or file.
_CALL = r"^\s*=|[\pL_][\pL\pN_.]*\s*\(|[|!\[]"


def would_run(text: pa.Array) -> Flags:
    offsets, content = text_bytes(text)
    if not len(content):
        return np.zeros(len(text), dtype=bool)
    suspect: Flags = _MAY_START_FORMULA[content.take(offsets[:-1], mode="clip")]
    suspects = text.filter(suspect)
    # Far quicker than a pattern, for the usual suspects: negative numbers.
    numbers = try_cast(suspects, pa.float64())
    if numbers is not None and pc.all(pc.is_finite(numbers), min_count=0).as_py():
        return np.zeros(len(text), dtype=bool)
    suspect[suspect] = matches(suspects, f"^{FORMULA_START}") & ~matches(suspects, _HARMLESS)
    return suspect


def calls_something(formulas: pa.Array) -> Flags:
    """Of text that `would_run`, that which could do more than show a wrong value."""
    return matches(formulas, _CALL)
