"""How people write true, false and missing, and what the user has said about their files."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from liftgate.schema.labels import label_key
from liftgate.schema.values import FORMULA_START, holds

# What programs write for a missing value.
NULL_WORDS = (
    *("na", "n/a", "#n/a", "#na", "<na>", "nan", "-nan", "nat", "null", "(null)", "\\n"),
    *("<null>", "[null]", "undefined", "(not set)", "(blank)", "(empty)"),
)
DASHES = ("-", "--", "‐", "–", "—", "―")
# Missing among numbers, dates and ids. In a column of labels, these are labels.
MARKERS = ("", *NULL_WORDS, *DASHES, "n.a.", "none", "nil", "missing", ".", "?")
TRUE_WORDS = ("true", "yes", "t", "y")
FALSE_WORDS = ("false", "no", "f", "n")


@dataclass(frozen=True)
class Spelling:
    """What the user has said about values that could be read in two ways."""

    missing: tuple[str, ...] = ()
    decimal: str | None = None
    day_first: bool | None = None

    @cached_property
    def missing_numbers(self) -> list[float]:
        numbers = []
        for code in self.missing:
            with suppress(ValueError):
                numbers.append(float(code))
        return numbers

    @cached_property
    def _missing_keys(self) -> set[str]:
        return set(map(label_key, self.missing))

    def is_missing(self, label: str) -> bool:
        return bool(self.missing) and label_key(label) in self._missing_keys

    def under(self, later: "Spelling") -> "Spelling":
        """These settings, except where `later` says more."""
        return Spelling(
            tuple(dict.fromkeys((*self.missing, *later.missing))),
            later.decimal or self.decimal,
            self.day_first if later.day_first is None else later.day_first,
        )


def plain(text: pa.Array, missing: tuple[str, ...] = ()) -> pa.Array:
    """Text trimmed and in lower case, with null for what stands for a missing value."""
    if not pc.all(pc.string_is_ascii(text)).as_py():
        text = pc.replace_substring(pc.utf8_normalize(text, "NFKC"), "−", "-")
    if holds(text, "'"):
        text = pc.replace_substring_regex(text, f"^'({FORMULA_START})", r"\1")
    if holds(text, "="):
        # Exports write ="216" so that a spreadsheet keeps the digits as they are.
        text = pc.replace_substring_regex(text, r'^\s*="(.*)"\s*$', r"\1")
    text = pc.utf8_lower(pc.utf8_trim_whitespace(text))
    codes = pa.array([*MARKERS, *(code.strip().lower() for code in missing)])
    return pc.if_else(pc.is_in(text, codes), None, text)


def is_truth(words: set[str]) -> bool:
    """Whether these are spellings of true and of false. A lone F or Y may be anything."""
    letters = {word for word in words if len(word) == 1 and word.isalpha()}
    true, false = words & {*TRUE_WORDS, "1"}, words & {*FALSE_WORDS, "0"}
    paired = ("t" in letters) == ("f" in letters) and ("y" in letters) == ("n" in letters)
    return bool(true and false) and words == true | false and paired


def try_cast(text: pa.Array, kind: pa.DataType) -> pa.Array | None:
    with suppress(pa.ArrowInvalid):
        # A cast that fails is slow, so try a few values first.
        text[:256].cast(kind)
        return text.cast(kind)
    return None
