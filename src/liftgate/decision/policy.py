"""The policy as its users see it."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from liftgate.core.arrays import Features
from liftgate.core.errors import SettingsError
from liftgate.decision.batch import assign_rows
from liftgate.decision.explanation import Explanation, explain, find_person
from liftgate.decision.people import Record, rows_of_frame
from liftgate.decision.priced_model import PricedModel
from liftgate.decision.single import OneByOne
from liftgate.schema.features import require_values
from liftgate.schema.rows import Rows, require_frame


@dataclass(frozen=True, repr=False)
class Policy:
    """A trained model with its prices and limits: all that is needed to give people their arms.

    Get one from `liftgate.fit`, `liftgate.learn` or `Policy.load`. Wherever a method takes a frame,
    it may be pandas, Polars or Arrow.
    """

    # What liftgate's own code works with. It may change in any release.
    priced_model: PricedModel

    @property
    def arms(self) -> tuple[str, ...]:
        """The names of the arms, control first."""
        return self.priced_model.arms

    @property
    def outcome(self) -> str:
        """The name of the outcome whose effects are predicted."""
        return self.priced_model.outcome

    @property
    def method(self) -> str:
        """The method that trained the model."""
        return self.priced_model.method

    @property
    def columns(self) -> list[str]:
        """The columns that a frame needs: the features, and any prices and eligibility."""
        return self.priced_model.columns

    @property
    def details(self) -> dict[str, Any]:
        """What training found, such as coefficients, rules or tuned settings."""
        return self.priced_model.details

    @property
    def personalised(self) -> bool:
        """False if one arm goes to everybody, or to a random share of people."""
        return self.priced_model.personalised

    @property
    def best_arm(self) -> str:
        """The best single arm on the training rows, under the same limits."""
        return self.priced_model.best_arm

    def score(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Predict each person's conditional average treatment effects (CATE).

        Args:
            frame: One row per person, with the features.

        Returns:
            A column for each arm but control: its effect in the outcome's units, or a score
            without units if the method only ranks.
        """
        frame = require_frame(frame)
        scores = self.priced_model.scores_of(self._features(frame))
        return pd.DataFrame(scores[:, 1:], index=frame.index, columns=list(self.arms[1:]))

    def intervals(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Give each person's effects their 95% credible intervals. This needs the method `auto`.

        Args:
            frame: One row per person, with the features.

        Returns:
            The columns `<arm>_low` and `<arm>_high` for each arm but control, in the outcome's
            units. They cover about 95% of true effects on average over people, not for each person.
        """
        frame = require_frame(frame)
        if not (ends := self.priced_model.effect_bounds(self._features(frame))):
            raise SettingsError(
                f"This policy, of the method {self.method}, has no intervals for single people. "
                "Train it again with this release and the default method, auto."
            )
        arms = list(enumerate(self.arms))[1:]
        columns = {f"{arm}_{end}": ends[end][:, place] for place, arm in arms for end in ends}
        return pd.DataFrame(columns, index=frame.index)

    def assign(self, frame: pd.DataFrame) -> "pd.Series[str]":
        """Give each person an arm, so that the batch keeps its budgets, caps and capacities.

        Args:
            frame: One row per person, with `columns`.

        Returns:
            The name of each row's arm.
        """
        frame = require_frame(frame)
        self._warn_of_cooldown()
        _, assigned = assign_rows(self.priced_model, rows_of_frame(self.priced_model, frame))
        names = np.array(self.arms, dtype=object)[assigned.arm]
        return pd.Series(names, index=frame.index, name="assigned_arm", dtype=str)

    def assign_one(self, record: Record) -> str:
        """Give one person an arm at the stored shadow prices, so that limits hold on average.

        Args:
            record: The person's value for each of `columns`. If they are tied exactly at those
                prices, their id settles the tie, or else a random draw.

        Returns:
            The name of the arm.
        """
        self._warn_of_cooldown()
        return OneByOne(self.priced_model, 0.0, {}).choices([record])[0].decide().arm

    def explain(
        self,
        frame: pd.DataFrame,
        id: object = None,
        *,
        row: int | None = None,
        among: pd.DataFrame | None = None,
    ) -> Explanation:
        """Say why `assign(frame)` gives one person their arm.

        Args:
            frame: The whole batch, since limits hold on all of it.
            id: The person's id.
            row: Instead of an id, the person's position in the frame, from 0.
            among: The people whose average score is the starting point. By default, the frame's.
        """
        policy = self.priced_model
        rows = rows_of_frame(policy, require_frame(frame))
        person, place = find_person([rows], policy, id, row)
        others = self._features(rows if among is None else require_frame(among))
        given = assign_rows(policy, rows)[1].take(np.array([place]))
        found = explain(policy, person, given, others)
        if len(rows) == 1 and given.binding:
            found = found.remarking(
                "The limits were applied to a list of one. Pass the whole list, and name the "
                "person in it."
            )
        if len(rows) == 1 and among is None:
            found = found.remarking("To see what each feature adds, give other people as among=.")
        return found

    def save(self, folder: str | Path) -> None:
        """Write the policy as JSON and plain arrays, each with a checksum. Nothing is pickled.

        Args:
            folder: Where to write. A policy that is already there is replaced.
        """
        self.priced_model.save(Path(folder))

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        """Read a policy that this release or an earlier one saved.

        Args:
            folder: What `save` wrote, or the folder `policy` of a version in the registry.
        """
        return cls(PricedModel.load(Path(folder)))

    def __repr__(self) -> str:
        fixed = self.priced_model.fixed
        rule = self.method if fixed is None else f"{self.arms[fixed]!r} for all"
        return f"<Policy: {rule}, arms {self.arms}>"

    def _repr_html_(self) -> str:
        from liftgate.report.notebook import policy_html

        policy = self.priced_model
        return policy_html(
            {
                "method": self.method,
                "arms": self.arms,
                "outcome": self.outcome,
                "features": policy.schema.names,
                "personalised": self.personalised,
                "best_arm": self.best_arm if policy.fixed is None else self.arms[policy.fixed],
                "rules": self.details.get("rules", []),
                "terms": policy.economics.settings.model_dump(mode="json"),
            }
        )

    def _features(self, people: pd.DataFrame | Rows) -> Features:
        encoded = self.priced_model.schema.encode(Rows.of(people, self.priced_model.schema.reads))
        require_values(encoded.missing, len(people))
        return encoded.features

    def _warn_of_cooldown(self) -> None:
        if self.priced_model.economics.settings.cooldown:
            warnings.warn(
                "A policy alone does not know who was contacted, so policy.cooldown is not "
                "applied. Use `liftgate score`, or `result.score` on what liftgate.learn returns.",
                stacklevel=3,
            )
