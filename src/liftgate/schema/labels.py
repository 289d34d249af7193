"""When two spellings name the same arm, level, column or person."""

import re
import unicodedata
from collections.abc import Sequence
from difflib import get_close_matches
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from liftgate.core.arrays import Hashes, mix
from liftgate.core.errors import SettingsError, suggest
from liftgate.schema.values import FORMULA_START, as_text, flags, matches, text_bytes, to_arrow

_GUARD = re.compile(f"^'(?={FORMULA_START})")
# What a change of type adds to a whole number, or to a date.
_PADDED = re.compile(r"(-?\d+)\.0+|(\d{4}-\d\d-\d\d)[ T]00:00:00(?:\.0+)?Z?")
# YAML, Python and data files each have their own words for these.
_SYNONYMS = {
    **dict.fromkeys(("false", "no", "off", "n", "f"), "0.0"),
    **dict.fromkeys(("true", "yes", "on", "y", "t"), "1.0"),
    **dict.fromkeys(("none", "~"), "null"),
}
_DIGITS = 19


def clean_label(label: str) -> str:
    """A label without stray spaces, a trailing `.0` or the CSV writer's apostrophe."""
    label = " ".join(_GUARD.sub("", unicodedata.normalize("NFC", label)).split())
    padded = _PADDED.fullmatch(label)
    return padded[1] or padded[2] if padded else label


def label_key(label: str) -> str:
    """The same text for labels that are equal once cleaned, whatever their case and width."""
    return clean_label(unicodedata.normalize("NFKC", label)).casefold()


def without_leading_zeros(label: str) -> str:
    """A code such as 02134 as a spreadsheet saves it. Any other label gives its key."""
    return re.sub(r"^0+(\d+)$", r"\1", label_key(label))


def label_number(label: str) -> str:
    """The same text for labels that are the same number."""
    key = label_key(label)
    try:
        # Long codes would lose digits as floats.
        return str(float(key)) if len(key.rstrip("0") if "." in key else key) < 16 else key
    except ValueError:
        return key


def label_meaning(label: str) -> str:
    """The same text for labels that are the same number, or the same truth value."""
    key = label_number(label)
    return _SYNONYMS.get(key, key)


def match_label(label: str, among: Sequence[str]) -> int | None:
    """The position of the one label in `among` that `label` stands for, if there is one."""
    keys = {label_key(known) for known in among}
    # Beside M, the letter F does not mean false.
    unpaired = {letter for pair in ("tf", "yn") if not set(pair) <= keys for letter in pair}

    def meaning(name: str) -> str:
        return name if label_key(name) in unpaired & keys else label_meaning(name)

    for form in (str, label_key, meaning):
        wanted = form(label)
        found = [place for place, known in enumerate(among) if form(known) == wanted]
        if len(found) == 1:
            return found[0]
    return None


def did_you_mean(name: str, found: Sequence[str], otherwise: str) -> tuple[str, str | None]:
    """What to say when `name` is not among those `found` in a file: in public, and in private.

    A header may be somebody's row, so only what all but equals the user's own word is public.
    """
    for nearest in get_close_matches(name, found, n=1):
        if label_key(nearest) in label_key(name) or get_close_matches(name, [nearest], cutoff=0.8):
            return f"Did you mean {nearest!r}?", None
    return otherwise, suggest(name, found)


def find_label(label: str, among: Sequence[str], setting: str) -> int:
    """The position in `among` of the arm that `setting` calls `label`."""
    place = match_label(label, among)
    if place is None:
        advice, private = did_you_mean(label, among, "Check its spelling.")
        raise SettingsError(f"{setting}: there is no arm {label!r}. {advice}", private=private)
    return place


def natural_order(label: str) -> tuple[Any, ...]:
    """A sort key that puts numbers by size, and `wave2` before `wave10`."""
    key = label_key(label)
    if re.fullmatch(r"-?\d+(\.\d+)?", key):
        return (0, float(key), label)
    parts = re.split(r"(\d{1,30})", key)
    return (1, [int(part) if place % 2 else part for place, part in enumerate(parts)], label)


def hash_labels(values: Any) -> Hashes:
    """A hash of each id: the same for 123, 123.0 and "123", but not for "00123".

    Whole numbers of up to 19 digits never collide. Splits depend on it, so it must never change.
    """
    array = to_arrow(values)
    if pa.types.is_integer(array.type) and not array.null_count:
        numbers = array.to_numpy()
        if not len(numbers) or 0 <= int(numbers.min()) <= int(numbers.max()) < 10**_DIGITS:
            return mix(numbers.astype(np.uint64))
    text = pc.utf8_trim_whitespace(as_text(array)).fill_null("")
    content = text_bytes(text)[1]
    if (content == ord(".")).any():
        text = pc.replace_substring_regex(text, r"^(-?\d+)\.0+$", r"\1")
    if (content == ord("'")).any():
        guarded = matches(text, f"^'{FORMULA_START}")
        text = pc.if_else(guarded, pc.utf8_ltrim(pc.utf8_slice_codeunits(text, 1), " \t\r\n"), text)
    length = np.asarray(pc.binary_length(text))
    padded = flags(pc.starts_with(text, "0")) & (length > 1)
    whole = flags(pc.ascii_is_decimal(text)) & (length <= _DIGITS) & ~padded
    hashes = np.empty(len(text), dtype=np.uint64)
    hashes[whole] = mix(np.asarray(text.filter(whole).cast(pa.uint64())))
    hashes[~whole] = hash_text(text.filter(~whole))
    return hashes


def hash_text(text: pa.Array) -> Hashes:
    """A hash of the exact bytes of each value."""
    offsets, content = text_bytes(text)
    content = np.concatenate([content, np.zeros(8, dtype=np.uint8)])
    # The eight bytes from every position, so that a step takes one word of all values at once.
    words = np.ndarray(len(content) - 7, "<u8", content, strides=(1,))
    place, left = offsets[:-1].astype(np.int64), np.diff(offsets).astype(np.int64)
    hashes = mix(~left.astype(np.uint64))
    active = np.arange(len(text))
    while (unfinished := left > 0).any():
        if not unfinished.all():
            active, place, left = active[unfinished], place[unfinished], left[unfinished]
        beyond = (8 * np.maximum(8 - left, 0)).astype(np.uint64)
        hashes[active] = mix(hashes[active] ^ (words[place] << beyond))
        place, left = place + 8, left - 8
    return hashes
