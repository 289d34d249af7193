"""When two spellings name the same arm."""

from collections.abc import Sequence

from liftgate.errors import SettingsError, suggest


def label_key(label: str) -> str:
    """The same text for labels that differ only in spaces, letter case or a trailing `.0`."""
    key = " ".join(label.split()).casefold()
    whole, point, fraction = key.partition(".")
    return whole if point and whole.lstrip("-").isdigit() and not fraction.strip("0") else key


def find_label(label: str, among: Sequence[str], setting: str) -> int:
    """The position in `among` of the arm that `setting` calls `label`."""
    keys = [label_key(known) for known in among]
    if label_key(label) not in keys:
        raise SettingsError(f"{setting}: there is no arm {label!r}. {suggest(label, among)}")
    return keys.index(label_key(label))
