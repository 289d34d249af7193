"""Numbers as people write them: with either decimal mark, in groups, and with a unit."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from liftgate.core.arrays import Flags, Floats
from liftgate.schema.parser import Parser, Readings, Refuse
from liftgate.schema.spelling import DASHES, FALSE_WORDS, TRUE_WORDS, Spelling, plain, try_cast
from liftgate.schema.values import flags, holds, matches

_NUMBER = (
    r"^[+-]?((\d+|[1-9](\d{{0,2}}|\d?(,\d\d)+){groups}+)(\{mark}\d*)?|\{mark}\d+)(e[+-]?\d+)?$"
).format
_WITH_POINT = _NUMBER(mark=".", groups=r"([, '’]\d{3})")
_WITH_COMMA = _NUMBER(mark=",", groups=r"([. '’]\d{3})").replace(r"|\d?(,\d\d)+", "")

_CODES = (
    "usd eur gbp jpy cny rmb chf cad aud nzd hkd sgd inr krw brl mxn sek nok dkk pln czk huf ron "
    "try rub zar aed sar ils thb idr myr php vnd twd ars clp cop ngn kes egp pkr bdt uah "
    "pen mad ghs kzt qar kwd bhd omr jod bgn isk lkr npr rsd tzs ugx xof xaf dop crc uyu gtq "
    "dzd tnd etb kr zł kč rs rp ksh rm s/ 円 元 원"
)
# The rand needs its space, since r12 is a label.
_CURRENCY = rf"r |[a-z]{{0,2}}\p{{Sc}}|(?:{'|'.join(_CODES.split())})\.?"
# The class of all Unicode letters takes longer to compile than a column takes to read.
_LETTER = r"[a-z\x{c0}-\x{52f}\x{3040}-\x{d7ff}]"
_AMOUNT = (
    rf"^(?P<open>[(+-]?) *(?P<before>{_CURRENCY})? *"
    r"(?P<body>[(+-]?[.,]?\d(?:[\d., '’]*\d)?(?:e[+-]?\d+)?[)-]?|[-–—])(?:[.,][-–—]+)?"
    rf"(?P<after>(?: *(?:{_CURRENCY}|%|°[cf]?|{_LETTER}{_LETTER}+)| +{_LETTER}[23]?|k)"
    rf"(?:/{_LETTER}+[23]?)?)? *(?P<close>\)?)$"
)
# These would change the size of a number, and mean different things to different people.
_MULTIPLIERS = rf"^(?:{_CURRENCY})?(?:k|m|mm|mn|mio|b|bn|thousand|million|billion|万|億)$"


@lru_cache(maxsize=256)
def is_currency(unit: str) -> bool:
    return bool(unit and matches(pa.array([f"{unit} "]), f"^(?:{_CURRENCY}) ?$")[0])


@lru_cache(maxsize=256)
def is_multiplier(unit: str) -> bool:
    return bool(unit and matches(pa.array([unit]), _MULTIPLIERS)[0]) and not is_currency(unit)


@dataclass(frozen=True, eq=False)
class WrittenNumbers:
    """A column's text, taken apart."""

    # Each value without its unit; null if it is missing.
    bare: pa.Array
    # Each value's unit, or "".
    units: pa.Array
    with_point: Flags
    with_comma: Flags

    @classmethod
    def of(cls, words: pa.Array) -> "WrittenNumbers":
        """`words` is `plain` text."""
        units = pa.repeat("", len(words))
        point, comma = matches(words, _WITH_POINT), matches(words, _WITH_COMMA)
        rest = ~(point | comma) & flags(words.is_valid())
        rest[rest] = matches(words.filter(rest), r"[\d–—-]")
        if rest.any():
            bare, unit = _split_amounts(words.filter(rest))
            words = pc.replace_with_mask(words, rest, bare)
            units = pc.replace_with_mask(units, rest, unit)
            point[rest], comma[rest] = matches(bare, _WITH_POINT), matches(bare, _WITH_COMMA)
        return cls(words, units, point, comma)

    @property
    def valid(self) -> Flags:
        return self.with_point | self.with_comma

    @property
    def telling(self) -> Flags:
        """The values whose unit matters: zero is the same in all of them."""
        return self.valid & matches(self.bare, "[1-9]")

    @cached_property
    def readings(self) -> Readings:
        point, comma = self.with_point, self.with_comma
        return Readings(point & ~comma, comma & ~point, point & comma & matches(self.bare, "[.,]"))

    def numbers(self, comma: bool) -> Floats:
        digits = pc.if_else(self.with_comma if comma else self.with_point, self.bare, None)
        for group in " '’" + ("." if comma else ","):
            digits = pc.replace_substring(digits, group, "") if holds(digits, group) else digits
        digits = pc.replace_substring(digits, ",", ".") if comma else digits
        if (percent := flags(pc.equal(self.units, "%"))).any():
            # Unlike a division, this gives 12.3% the very bits of 0.123.
            hundredths = pc.binary_join_element_wise(digits, "e-2", "")
            digits = pc.if_else(percent, pc.if_else(matches(digits, "e"), None, hundredths), digits)
        return np.array(digits.cast(pa.float64()))


def _split_amounts(words: pa.Array) -> tuple[pa.Array, pa.Array]:
    """The number and the unit of values such as `-$5`, `(353.11)` and `12 kg`."""
    opening, before, body, after, closing = pc.extract_regex(words, _AMOUNT).flatten()
    bare = pc.binary_join_element_wise(opening, body, closing, "")
    # Accountants write a loss in brackets, or with the sign behind it.
    bare = pc.replace_substring_regex(bare, r"^(?:\((.*)\)|(.*[.,]\d+)-)$", r"-\1\2")
    unit = pc.utf8_trim(pc.binary_join_element_wise(before, after, ""), " .").fill_null("")
    dash = flags(pc.is_in(bare, pa.array(DASHES)))
    return pc.if_else(dash, None, pc.coalesce(bare, words)), pc.if_else(dash, "", unit)


def parse_numbers(
    text: pa.Array, spelling: Spelling, parser: Parser, file_mark: str | None, refuse: Refuse
) -> Floats:
    """NaN for missing. `file_mark` is `Rows.decimal`."""
    may_have_commas = (spelling.decimal or parser.decimal) == "," or file_mark
    points_mislead = may_have_commas and holds(text, ".")
    simple = not points_mislead and (not parser.unit or is_currency(parser.unit))
    if simple and (cast := try_cast(text, pa.float64())) is not None:
        return np.asarray(cast)
    words = plain(text, spelling.missing)
    if simple and (cast := try_cast(words, pa.float64())) is not None:
        return np.asarray(cast)
    written = WrittenNumbers.of(words)
    readings = written.readings
    comma = _takes_comma(written, spelling.decimal, parser, file_mark)
    numbers = written.numbers(bool(readings.shown() if comma is None else comma))
    if parser.truth and np.isin(numbers[written.valid], (0, 1)).all():
        for value, truth in enumerate((FALSE_WORDS, TRUE_WORDS)):
            numbers[flags(pc.is_in(words, pa.array(truth)))] = value
    refuse(
        readings.contrary(comma),
        "has another decimal mark than this column is read with. Correct it, or set data.decimal "
        "to the mark that it has.",
    )
    refuse(
        readings.ambiguous & (comma is None),
        "could have a decimal mark or a thousands separator. Set data.decimal to ',' or '.'.",
    )
    refuse(
        _of_other_units(written, parser.unit),
        "is in another unit than this column is read in. Give all values the same unit or "
        "currency sign{or_else}.",
    )
    problem = "is not a number. Correct it, or list it in data.missing{or_else}."
    if not written.valid.any() and pc.count_distinct(words).as_py() == 2:
        problem = "is not a number, but one of two words. Write them as 1 and 0{or_else}."
    refuse(np.isnan(numbers) & flags(written.bare.is_valid()), problem)
    return numbers


def _takes_comma(
    written: WrittenNumbers, mark: str | None, parser: Parser, file_mark: str | None
) -> bool | None:
    """`mark` is the one that the user declared. None: nothing tells."""
    if mark is not None:
        return mark == ","
    readings, shown = written.readings, written.readings.shown()
    comma = readings.convention(
        None if parser.decimal is None else parser.decimal == ",", parser.frozen
    )
    if not comma and shown is None and file_mark:
        return None if parser.frozen else True
    if comma is None and shown is not True:
        # Programs write 1.125, so that needs no proof. 1,125 does.
        proven = shown is False or not (readings.ambiguous & matches(written.bare, ",")).any()
        return False if proven else None
    return comma


def _of_other_units(written: WrittenNumbers, unit: str) -> Flags:
    """A currency sign is a format, so a number may lack it, or a whole column may gain one."""
    if not unit and not pc.any(pc.not_equal(written.units, "")).as_py():
        return np.zeros(len(written.units), dtype=bool)
    telling = written.telling
    found = pc.unique(written.units.filter(telling)).to_pylist()
    if not unit and len(found) == 1 and is_currency(found[0]):
        unit = found[0]
    allowed = ["", unit] if is_currency(unit) else [unit]
    return telling & ~flags(pc.is_in(written.units, pa.array(allowed)))


def commonest_unit(written: WrittenNumbers, uses: Floats) -> str:
    """The unit of most rows, given how many rows have each value."""
    telling = written.telling
    coded = written.units.filter(telling).dictionary_encode()
    if not len(coded):
        return ""
    unit: str = coded.dictionary[int(np.bincount(coded.indices, uses[telling]).argmax())].as_py()
    return "" if is_multiplier(unit) else unit
