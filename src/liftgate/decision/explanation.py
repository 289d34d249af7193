"""Why one person of a list gets their arm."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from html import escape
from numbers import Integral
from uuid import UUID

import numpy as np
import pandas as pd

from liftgate.core.arrays import Features, Flags, Floats
from liftgate.core.errors import DataError, SettingsError
from liftgate.decision.batch import Assignment
from liftgate.decision.contacts import COOLDOWN, HOLDOUT, Cooldown
from liftgate.decision.offers import Offers
from liftgate.decision.people import read_context, read_people
from liftgate.decision.priced_model import PricedModel
from liftgate.decision.settings import EVERY_ARM
from liftgate.schema.column import LOST_DIGITS, have_lost_digits
from liftgate.schema.labels import hash_labels
from liftgate.schema.rows import Rows
from liftgate.schema.values import as_text, to_arrow

_PATHS = 256
_SHOWN_FEATURES = 8
_AVERAGE = "(average person)"
_TOGETHER = "Their id or cluster has several rows, which get one arm together"
_BARRED = {
    HOLDOUT: "They are in the global holdout.",
    COOLDOWN: "They were contacted too recently, by policy.cooldown.",
}


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    arm: str
    # The allowed arm that comes next after all charges, if there is another.
    runner_up: str | None
    # The setting that keeps this person from the arm with the largest net gain.
    limit: str | None
    reason: str
    # By arm: `allowed`, the predicted `effect`, and if the method has intervals, `effect_low` and
    # `effect_high`. In money: its `value`, the expected `cost`, the `net_gain` over control, and
    # the `charge` for its use of the limits. The last three are NaN where the cost is missing.
    arms: pd.DataFrame
    # By arm but control: the average person's score, and then what each feature adds to it.
    # A column adds up to the person's score.
    parts: pd.DataFrame
    # The person's features, as they were given.
    features: dict[str, str]

    def __repr__(self) -> str:
        sections = (f"{title}\n{table.to_string()}" for title, table in self._tables().items())
        return "\n\n".join([self.reason, *sections])

    def _repr_html_(self) -> str:
        sections = (f"<p>{title}</p>{table.to_html()}" for title, table in self._tables().items())
        return f"<p><strong>{escape(self.reason)}</strong></p>{''.join(sections)}"

    def remarking(self, remark: str) -> "Explanation":
        return replace(self, reason=f"{self.reason} {remark}")

    def _tables(self) -> dict[str, pd.DataFrame]:
        shown, rest = self.parts.iloc[: _SHOWN_FEATURES + 1], self.parts.iloc[_SHOWN_FEATURES + 1 :]
        shown = shown.rename(index={n: f"{n} = {value}" for n, value in self.features.items()})
        if len(rest):
            shown.loc[f"({len(rest)} other features)"] = rest.sum()
        shown.loc["(this person)"] = self.parts.sum()
        arms = self.arms.drop(columns="allowed").map(_figure)
        arms.insert(0, "allowed", np.where(self.arms["allowed"], "yes", "no"))
        return {
            "What each arm would bring, over control:": arms,
            "What makes up each score:": shown.map(_figure),
        }


def _figure(number: float) -> str:
    if np.isnan(number):
        return "unknown"
    return f"{number:,.0f}" if abs(number) >= 1000 else f"{number + 0:.4g}"


def find_person(
    chunks: Iterable[Rows], policy: PricedModel, id: object, row: int | None
) -> tuple[Rows, int]:
    """The first row with this id, or else the one at this position from 0; and its position."""
    _require_one_key(id, row)
    passed = 0
    for rows in chunks:
        is_wanted = (
            _has_id(rows, policy, id) if row is None else np.arange(len(rows)) == row - passed
        )
        if is_wanted.any():
            place = int(is_wanted.argmax())
            return rows.filter(np.arange(len(rows)) == place), passed + place
        passed += len(rows)
    if id is None:
        raise DataError(f"There is no such row among these {passed:,}.")
    raise DataError(f"None of these {passed:,} rows has that id.", private=f"The id is {id!r}.")


def _has_id(rows: Rows, policy: PricedModel, id: object) -> Flags:
    name = policy.id_column or "id"
    if not rows.has(name):
        raise SettingsError(f"There is no column {name!r} of ids. Set data.id, or name a row.")
    ids = policy.schema.column(rows, name, "data.id")
    ids.refuse(have_lost_digits(ids.values), LOST_DIGITS)
    return np.asarray(hash_labels(ids.values) == hash_labels(to_arrow([id]))[0])


def _require_one_key(id: object, row: int | None) -> None:
    if (id is None) == (row is None):
        raise SettingsError("Name the person either by their id or by their row.")
    if row is not None and (isinstance(row, bool) or not isinstance(row, Integral)):
        raise SettingsError(f"row takes a position, as a whole number, not {row!r:.80}.")
    if not pd.api.types.is_scalar(id) and not isinstance(id, UUID):
        raise SettingsError(f"id takes one person's id, not a {type(id).__name__}.")
    if isinstance(id, float | np.floating) and have_lost_digits(to_arrow(np.array([id])))[0]:
        raise SettingsError(
            "The id has lost digits by being a float. Give it as an int or as text."
        )


def explain(
    policy: PricedModel,
    person: Rows,
    given: Assignment,
    others: Features,
    cooldown: Cooldown | None = None,
) -> Explanation:
    """For the one row in `person`, and their part of a list's assignment. Scores are set against
    those of `others`."""
    if not len(others):
        raise DataError("among has no rows. Give it the people to set this one against.")
    economics, arm = policy.economics, int(given.arm[0])
    seen = read_people(policy, person, cooldown)
    features, offers = seen.features, seen.offers
    forecast, context = policy.forecast(features), read_context(person, policy.schema, economics)
    prices = economics.prices_in(context)
    value = (prices.value * forecast.effects)[0]
    # A cost may be missing where its arm is not allowed, which does not make that arm free.
    terms = zip(economics.costs, economics.per_outcome, strict=True)
    unknown = [any(isinstance(t, str) and np.isnan(context[t][0]) for t in each) for each in terms]
    cost, allowed = np.where(unknown, np.nan, offers.spend[0]), offers.allowed[0]
    gains = value - (cost - cost[0])
    charges = _charges(policy, offers, given)
    charge = sum(charges.values(), np.where(unknown, np.nan, 0.0))
    ranked = [a for a in np.argsort(charge - gains, kind="stable") if allowed[a] and a != arm]
    runner_up = policy.arms[ranked[0]] if ranked else None
    if shared := given.units and given.units.shared_offers(0):
        limit, why = _shared_cause(policy, given, gains, allowed, shared)
    else:
        limit, why = _cause(policy, arm, gains, allowed, charges, given.binding)
    if rule := next((rule for rule, flags in seen.barred.items() if flags[0]), None):
        limit, why = rule, _BARRED[rule]
    arms = pd.DataFrame(
        {
            "allowed": allowed,
            "effect": forecast.effects[0],
            **{f"effect_{end}": bound[0] for end, bound in policy.effect_bounds(features).items()},
            "value": value,
            "cost": cost,
            "net_gain": gains,
            "charge": charge,
        },
        index=list(policy.arms),
    )
    columns = {name: policy.schema.column(person, name, "") for name in policy.schema.names}
    remarks = [f"The runner-up is {runner_up!r}."] if ranked else []
    remarks += [
        f"Their {feature.name} is a level that training never saw, and counts as missing."
        for feature in policy.schema.features
        if feature.encode(columns[feature.name])[1]
    ]
    return Explanation(
        policy.arms[arm],
        runner_up,
        limit,
        " ".join([f"Gets {policy.arms[arm]!r}.", why, *remarks]),
        arms,
        _parts(policy, features, others),
        {
            name: (as_text(column.values)[0].as_py() or "missing")[:40]
            for name, column in columns.items()
        },
    )


def _charges(policy: PricedModel, offers: Offers, given: Assignment) -> dict[str, Floats]:
    """By setting, what a person's use of that limit is charged under each arm."""
    problem, prices = policy.problem(offers, np.ones(1)), given.shadow_prices.prices
    if problem.at_random:
        return {}
    return {lim.setting: prices.get(lim.resource, 0.0) * lim.use[0] for lim in problem.limits}


def _shared_cause(
    policy: PricedModel, given: Assignment, gains: Floats, allowed: Flags, shared: Offers
) -> tuple[str | None, str]:
    """As `_cause`, where the `shared` offers of a person's id or cluster decided."""
    best = (
        int(np.argmax(np.where(allowed, gains, -np.inf))) if policy.fixed is None else policy.fixed
    )
    if allowed[best] and not shared.allowed[0, best]:
        return None, f"{_TOGETHER}, and another of them may not have {policy.arms[best]!r}."
    means, charges = np.where(allowed, shared.gains[0], gains), _charges(policy, shared, given)
    limit, why = _cause(policy, int(given.arm[0]), means, shared.allowed[0], charges, given.binding)
    return limit, f"{_TOGETHER}, by their mean gains. {why}" if policy.personalised else why


def _cause(
    policy: PricedModel,
    arm: int,
    gains: Floats,
    allowed: Flags,
    charges: dict[str, Floats],
    binding: tuple[str, ...],
) -> tuple[str | None, str]:
    """The setting that decided, and a sentence on it."""
    names = policy.arms
    setting: str | None
    if policy.fixed is not None:
        rule = f"This version does not personalise: its arm is {names[policy.fixed]!r}"
        if arm == policy.fixed:
            return None, f"{rule}."
        if not allowed[policy.fixed]:
            setting = _barring(policy, policy.fixed)
            return setting, f"{rule}, which {setting} rules out."
        setting = binding[0] if binding else None
        return setting, f"{rule}, for a random share within {setting or 'the limits'}."
    best, wanted = int(np.argmax(np.where(allowed, gains, -np.inf))), int(np.nanargmax(gains))
    barred = None if allowed[wanted] else _barring(policy, wanted)
    also = f" {names[wanted]!r} would gain more, but {barred} rules it out." if barred else ""
    if gains[best] - gains[arm] <= 1e-8 * abs(gains[best]):
        top = "It has the largest net gain" if arm else "No other arm gains more than it costs"
        return barred, f"{top}{' among those allowed' if barred else ''}.{also}"
    extra = {setting: charge[best] - charge[arm] for setting, charge in charges.items()}
    setting = max(extra, key=extra.__getitem__) if extra else None
    if setting is None or extra[setting] <= 0:
        setting = binding[0] if binding else None
    if setting is None:
        return None, "It is tied for the largest net gain."
    return setting, (
        f"{names[best]!r} would gain {_figure(gains[best] - gains[arm])} more, but {setting} is "
        f"used up by people who gain at least as much from it.{also}"
    )


def _barring(policy: PricedModel, arm: int) -> str:
    economics, name = policy.economics, policy.arms[arm]
    rules = {"data": economics.data_eligible, "policy": economics.settings.eligible}
    return economics.closed_arms.get(name) or " or ".join(
        f"{section}.eligible.{key}"
        for section, rule in rules.items()
        for key in rule
        if key in (name, EVERY_ARM)
    )


def _parts(policy: PricedModel, person: Features, others: Features) -> pd.DataFrame:
    """Shapley values by sampling: start from another person, take on this one's features in a
    random order, and credit each with the change in score. Every path adds up exactly."""
    random, width = np.random.default_rng(0), person.shape[1]
    starts = np.resize(random.permutation(len(others)), _PATHS // 2)
    orders = random.permuted(np.tile(np.arange(width), (len(starts), 1)), axis=1)
    # Each order is also walked backwards, which halves the error from interactions.
    orders, walkers = np.vstack([orders, orders[:, ::-1]]), others[np.tile(starts, 2)]
    scores = policy.scores_of(walkers)
    average, parts = scores.mean(axis=0), np.zeros((width, len(policy.arms)))
    for feature in orders.T:
        walkers[np.arange(len(walkers)), feature] = person[0, feature]
        before, scores = scores, policy.scores_of(walkers)
        np.add.at(parts, feature, (scores - before) / len(walkers))
    order = np.argsort(-np.abs(parts).sum(axis=1), kind="stable")
    names = [_AVERAGE, *(policy.schema.names[place] for place in order)]
    table = np.vstack([average, parts[order]])[:, 1:]
    return pd.DataFrame(table, index=names, columns=list(policy.arms[1:]))
