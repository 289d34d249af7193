"""A version as it is used today. Scoring, monitoring, serving and explaining all go through it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import compress
from typing import Any

import pandas as pd

from liftgate.allocation.exploring import Explore, parse_explore
from liftgate.core.arrays import Flags, Hashes
from liftgate.core.errors import SettingsError
from liftgate.decision.batch import assign_rows
from liftgate.decision.columns import added_columns, refuse_clashes
from liftgate.decision.contacts import Cooldown, in_rollout, mailings_in_log
from liftgate.decision.new_offers import with_new_offers
from liftgate.decision.people import (
    Record,
    lasting_units,
    lasting_units_of_records,
    rows_of_frame,
)
from liftgate.decision.priced_model import PricedModel
from liftgate.decision.settings import PolicySettings
from liftgate.decision.single import Choice, OneByOne
from liftgate.schema.labels import match_label
from liftgate.schema.rows import Rows, column_key, require_frame
from liftgate.schema.settings import (
    ASSIGNED_ARM,
    POLICY_VERSION,
    ROLLOUT_SHARE,
    ROLLOUT_VERSION,
    DataSettings,
)


@dataclass(frozen=True, eq=False)
class Deployment:
    # None where control stands in for a version.
    number: int | None
    # At today's arms, prices and limits, and reading values as today's settings say.
    policy: PricedModel
    # Today's `data:` section.
    data: DataSettings
    # Sentences on where today's settings differ from those that the version was trained with.
    changes: tuple[str, ...] = ()
    # Whether arms, prices and limits are those that its promise rests on.
    is_on_trained_terms: bool = True
    # During a rollout: the new version with its share of ids, and what the other ids get.
    rollout: tuple[int, float] | None = None
    others: "Deployment | None" = None

    @classmethod
    def of(
        cls, number: int, trained: PricedModel, data: DataSettings, settings: PolicySettings
    ) -> "Deployment":
        settings.require_usable_with(data)
        others = (arm for arm in data.arms or () if match_label(arm, [data.control]) is None)
        known, trained = trained.arms, with_new_offers(trained, data)
        arms = (data.control, *(others if data.arms else trained.arms[1:]))
        try:
            policy = trained.under(settings, arms, data.eligible)
            same_outcome = column_key(data.outcome) == column_key(trained.outcome)
            if not same_outcome and _outcome_prices(policy) != _outcome_prices(trained):
                raise SettingsError(
                    f"It predicts {trained.outcome!r}, but the prices are for {data.outcome!r}. "
                    "Train and promote a new version, or restore the outcome and its value."
                )
        except SettingsError as error:
            raise SettingsError(f"Version {number} cannot follow params.yaml. {error}") from None
        policy = replace(
            policy,
            schema=policy.schema.under(data.spelling),
            id_column=data.id or policy.id_column,
            cluster_columns=data.cluster_columns,
        )
        changes = _changes(trained, policy) + _passed_over(policy, settings)
        changes += tuple(
            f"{arm!r} is a new offer. Its effects are those that its attributes suggest."
            for arm in policy.arms[len(known) :]
            if arm not in policy.economics.closed_arms
        )
        # These change no decision about the people who may be contacted.
        then, today = (
            each.economics.changing(guardrails={}, cooldown=None, global_holdout=None)
            for each in (trained, policy)
        )
        return cls(number, policy, data, changes, then == today)

    @property
    def name(self) -> str:
        """Of this side alone."""
        return "control for all" if self.number is None else f"version {self.number}"

    def __str__(self) -> str:
        if self.others is None:
            return self.name
        rest = "control" if self.others.number is None else self.others
        return f"{self.name} for {100 * self.share:g}% of ids and {rest} for the rest"

    def as_control(self) -> "Deployment":
        """Control for everybody who is not explored, with this version's scores."""
        remark = "No policy is in use, so everybody who is not explored gets control."
        return Deployment(None, self.policy.fixed_arm(self.policy.arms[0]), self.data, (remark,))

    def as_experiment(self) -> "Deployment":
        """For `auto` where no version has been promoted: this one's scores guide the draws."""
        remark = (
            "No policy is in use, since there is no champion. This goes on with the experiment, "
            f"by the latest version, {self.number}."
        )
        policy = replace(self.policy, fixed=None, is_proven=False)
        return replace(self, policy=policy, changes=(remark, *self.changes))

    def rolled_out(self, share: float, others: "Deployment | None") -> "Deployment":
        """For this share of ids. The rest get `others`, or else control."""
        assert self.number is not None
        if not self.data.unit_columns:
            raise SettingsError(
                f"Version {self.number} goes to a share of ids, so data.id must be set."
            )
        rollout = self.number, share
        rest = replace(others or self.as_control(), rollout=rollout)
        return replace(self, rollout=rollout, others=rest)

    @property
    def sides(self) -> "list[Deployment]":
        return [self] if self.others is None else [self, self.others]

    @property
    def share(self) -> float:
        """The share of ids that this side decides."""
        version, share = self.rollout or (self.number, 1.0)
        return share if version == self.number else 1 - share

    def decides(self, rows: Rows) -> Flags:
        """During a rollout, the people who are on this side of it."""
        return self._is_mine(lasting_units(self.policy, rows, "the rollout"))

    def _is_mine(self, units: Hashes) -> Flags:
        assert self.rollout is not None
        is_mine: Flags = in_rollout(units, *self.rollout) == (self.rollout[0] == self.number)
        return is_mine

    @property
    def labels(self) -> dict[str, Any]:
        """The columns that say which version decided a row."""
        rollout = zip((ROLLOUT_VERSION, ROLLOUT_SHARE), self.rollout or (), strict=False)
        return {POLICY_VERSION: self.number, **dict(rollout)}

    @property
    def columns(self) -> list[str]:
        """What a batch must have."""
        return list(dict.fromkeys(name for side in self.sides for name in side.policy.columns))

    def score(
        self,
        frame: pd.DataFrame,
        explore: Explore,
        seed: int | None,
        log: pd.DataFrame,
    ) -> pd.DataFrame:
        """The frame with the columns that `liftgate score` adds, all by this one version. The
        cooldown counts the contacts in the experiment's `log`."""
        policy, frame, explore = self.policy, require_frame(frame), parse_explore(explore)
        refuse_clashes(policy, [str(name) for name in frame.columns], bool(explore))
        data, cooldown = self.data, None
        rows = rows_of_frame(policy, frame, data.time or "")
        if span := policy.economics.settings.cooldown_span:
            sent = [rows_of_frame(policy, log, *data.roles.values(), ASSIGNED_ARM)]
            mailings_since = partial(mailings_in_log, lambda: sent, data)
            cooldown = Cooldown.for_list(lambda: [rows], data, span, mailings_since)
        people, assigned = assign_rows(policy, rows, cooldown, explore, seed)
        added = added_columns(policy, self.labels, people, assigned)
        return pd.concat([frame, added.to_pandas().set_axis(frame.index)], axis=1)

    def decide_each(self, records: Sequence[Record], explore: Explore = 0.0) -> list[Choice]:
        """Predict for these people at once. Each is then decided alone, by `Choice.decide`."""
        if self.others is None:
            return self._choices(records, explore)
        is_new = self._is_mine(lasting_units_of_records(self.policy, records, "a rollout"))
        new = iter(self._choices(list(compress(records, is_new)), explore))
        old = iter(self.others._choices(list(compress(records, ~is_new)), explore))
        return [next(new if chosen else old) for chosen in is_new]

    def _choices(self, records: Sequence[Record], explore: Explore) -> list[Choice]:
        if explore not in self._one_by_one:
            self._one_by_one[explore] = OneByOne(self.policy, parse_explore(explore), self.labels)
        return self._one_by_one[explore].choices(records)

    @cached_property
    def _one_by_one(self) -> dict[Explore, OneByOne]:
        return {}


def _outcome_prices(policy: PricedModel) -> object:
    return policy.economics.outcome_value, policy.economics.per_outcome


def _passed_over(policy: PricedModel, settings: PolicySettings) -> tuple[str, ...]:
    """A wrong name in a rule would otherwise leave its arm open to all, unnoticed."""
    return tuple(
        f"{setting} names {arm!r}, which is no arm of this version, so that entry does nothing."
        for setting, arms in settings.arms_named.items()
        for arm in arms
        if match_label(arm, policy.arms) is None
    )


def _changes(trained: PricedModel, policy: PricedModel) -> tuple[str, ...]:
    then, today, changes = trained.economics, policy.economics, []
    keys = [key for key, value in today.settings if value != getattr(then.settings, key)]
    named = [f"policy.{key}" for key in keys if key != "guardrails"]
    if today.data_eligible != then.data_eligible:
        named.append("data.eligible")
    if named:
        changes.append(f"Changed since this version was trained, and applied: {', '.join(named)}.")
    changes += [f"Nobody gets {arm!r}, which data.arms leaves out." for arm in today.closed]
    if policy.fixed != trained.fixed:
        changes.append(f"Nobody gets {trained.best_arm!r}, which does not pay at today's prices.")
    changes += [
        f"This version was not trained for the guardrail on {rail.outcome!r}, and may break it."
        for rail in today.guardrails
        if rail.outcome not in policy.side_models.guardrails
    ]
    return tuple(changes)
