"""`data.offers`, the catalogue: what each arm is made of."""

from collections import Counter
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import Annotated

from pydantic import BeforeValidator, StrictFloat, StrictStr

from liftgate.core.errors import SettingsError
from liftgate.schema.labels import match_label, natural_order


def _as_dose_or_level(value: object) -> object:
    # YAML reads yes and no as truth values. They are levels, not doses.
    return str(value).lower() if isinstance(value, bool) else value


# A number is a dose, and text is a level.
Attribute = Annotated[StrictFloat | StrictStr | None, BeforeValidator(_as_dose_or_level)]
Catalogue = Mapping[str, Mapping[str, float | str | None]]


def check_attributes(catalogue: Catalogue, control: str) -> None:
    """Raise a ValueError for a misspelt attribute, or for one that mixes doses with levels."""
    offers = {arm: own for arm, own in catalogue.items() if match_label(arm, [control]) is None}
    uses = Counter(name for own in offers.values() for name in own)
    for arm, own in offers.items():
        for name in own:
            if uses[name] == 1 and len(offers) > 1:
                meant = get_close_matches(name, [other for other in uses if other not in own], 1)
                raise ValueError(
                    f"offers: {arm!r} has the unknown attribute {name!r}: no other offer has it. "
                    + (f"Did you mean {meant[0]!r}? " if meant else "")
                    + "If it is a new attribute, give it for the other offers too."
                )
    for name in uses:
        values = [own[name] for own in offers.values() if own.get(name) is not None]
        if len({isinstance(value, str) for value in values}) > 1:
            text = next(value for value in values if isinstance(value, str))
            raise ValueError(
                f"offers: {name!r} is a number in some offers and text, {text!r}, in another. "
                "Write numbers throughout for a dose, or text throughout for a level."
            )


def require_listed(catalogue: Catalogue, arms: Sequence[str]) -> None:
    """Refuse a catalogue that omits one of `arms`. The first is control, which needs no entry."""
    listed = {match_label(name, arms) for name in catalogue}
    if catalogue and (omitted := [arm for n, arm in enumerate(arms) if n and n not in listed]):
        raise SettingsError(
            f"data.offers omits {', '.join(map(repr, omitted))}, which the log has. List every arm "
            "but control. To stop giving an offer, keep its entry and name it in policy.closed."
        )


def new_offers(catalogue: Catalogue, arms: Sequence[str]) -> tuple[str, ...]:
    """The offers of the catalogue that are not among `arms`."""
    new = (name for name in catalogue if match_label(name, arms) is None)
    return tuple(sorted(new, key=natural_order))
