"""Today's settings, for a policy that was trained on other arms or terms."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

from liftgate.core.errors import SettingsError
from liftgate.decision.economics import Economics
from liftgate.decision.settings import EVERY_ARM, PolicySettings
from liftgate.schema.labels import match_label


def todays_economics(
    trained: Economics,
    settings: PolicySettings,
    arms: Sequence[str] | None,
    data_eligible: Mapping[str, str],
) -> Economics:
    """Arms that the policy does not know are passed over, and those not in `arms` are closed."""
    own = trained.arms
    if arms is not None and match_label(arms[0], own) != 0:
        raise SettingsError(
            f"Control is {arms[0]!r}, but this policy's effects are over {own[0]!r}. "
            "Train and promote a new one, or restore data.control."
        )

    def known(entries: Mapping[str, Any], setting: str) -> dict[str, Any]:
        places = {name: match_label(name, own) for name in entries if name != EVERY_ARM}
        unnamed = [arm for place, arm in enumerate(own) if place not in places.values()]
        for name in places:
            is_new = places[name] is None and match_label(name, arms or ()) is None
            # Passing over a misspelt name would make its arm free, or open to all.
            if is_new and (meant := get_close_matches(name, unnamed, n=1, cutoff=0.75)):
                raise SettingsError(
                    f"{setting}: there is no arm {name!r}. Did you mean {meant[0]!r}? "
                    "If it is a new arm, list the arms in data.arms."
                )
        return {name: entry for name, entry in entries.items() if places.get(name, 0) is not None}

    settings.require_costs_for_budgets()
    by_arm = ("costs", "eligible", "capacity")
    kept = {key: known(getattr(settings, key), f"policy.{key}") for key in by_arm}
    closed = tuple(known(dict.fromkeys(settings.closed), "policy.closed"))
    settings = settings.model_copy(update={**kept, "closed": closed})
    today = Economics.of(settings, own, known(data_eligible, "data.eligible"))
    # The model knows nothing of an arm's effect on those who could not get it in training.
    drawn_among = dict(trained.data_eligible) | dict(today.data_eligible)
    return replace(
        today,
        data_eligible=tuple((arm, drawn_among[arm]) for arm in own if arm in drawn_among),
        closed=tuple(arm for arm in own if arms is not None and match_label(arm, arms) is None),
        latest_wave=trained.latest_wave,
        value_sign=trained.direction if isinstance(today.outcome_value, str) else 1,
    )
