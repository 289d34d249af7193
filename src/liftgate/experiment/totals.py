"""Adding up the statistics of partitions."""

from dataclasses import fields, is_dataclass, replace
from typing import Any


def add(first: Any, second: Any) -> Any:
    """The sum of two statistics of the same shape.

    Tuples, lists, dicts and dataclasses add up entry by entry, unless the dataclass defines `+`.
    None, or a key that one dict lacks, counts as zero.
    """
    if first is None or second is None:
        return second if first is None else first
    if isinstance(first, dict):
        return {key: add(first.get(key), second.get(key)) for key in first | second}
    if isinstance(first, tuple | list):
        entries = [add(*pair) for pair in zip(first, second, strict=True)]
        return getattr(type(first), "_make", type(first))(entries)
    if is_dataclass(first) and not isinstance(first, type) and not hasattr(first, "__add__"):
        names = [field.name for field in fields(first)]
        return replace(first, **{n: add(getattr(first, n), getattr(second, n)) for n in names})
    return first + second
