"""The experiment as its users see it."""

from dataclasses import dataclass
from typing import Any, Self

import pandas as pd

from liftgate.core.errors import SettingsError
from liftgate.experiment.audit import Audit
from liftgate.experiment.log import CompressedLog
from liftgate.schema.features import Schema
from liftgate.schema.settings import DataSettings


@dataclass(frozen=True, eq=False, repr=False)
class Experiment:
    """A randomized experiment: who got which arm, with what probability, and what followed.

    Make one with `Experiment.from_frame`. People who agree in all but their outcome are kept as
    one cell, with their count, mean and variance, so a large log can take little memory.
    """

    # What liftgate's own code works with. It may change in any release.
    compressed_log: CompressedLog

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, **data: Any) -> Self:
        """Read an experiment from a frame with one row for each person.

        Args:
            frame: A pandas, Polars or Arrow frame. It is not changed.
            **data: The keys of `data:` in params.yaml, as listed below. `treatment`, `control`
                and `outcome` are required.

        Keyword Args:
            treatment (str): The column of the arm that each person was assigned.
            control (str): The arm that the others are compared with.
            outcome (str): The column of the outcome, a number or true/false.
            outcome_cap (float): Winsorize the outcome at this value.
            features (list[str]): The columns that a model may use. All must be known before the
                arm is drawn.
            categorical (list[str]): The features that are categories, though they look like
                numbers or dates.
            arms (list[str]): The arms to keep beside control. By default, all.
            shares (str | dict): The probability of each arm: `"equal"`, which is the default,
                `"observed"`, or a dict by arm.
            propensity (str): The column of the probability of the arm that each person got. It
                replaces `shares`.
            eligible (dict): By arm, the true/false column that says who could get it.
            offers (dict): By arm, what the offer is made of, such as its discount and channel.
            id (str): The column that names the person.
            repeated_ids (str): What an id with several rows in one stratum leads to: `"fail"`,
                which is the default, `"first"` or `"drop"`.
            cluster (str | list[str]): The columns that name the group that was randomized.
            count (str): The column that says how many people each row stands for.
            strata (str): The column of the waves, sites or blocks within which arms were drawn.
            strata_are_waves (bool): Whether the strata follow one another in time. By default
                their labels, or `time`, decide.
            recent_strata (int): Keep only so many of the latest strata.
            time (str): The column of the time at which each arm was drawn.
            time_zone (str): The zone of times that are written without one.
            outcome_window (str): How long an outcome takes, such as `"14d"`. Younger rows are
                left out.
            as_of (date | str): The day on which the rows' age is taken. By default, today.
            missing_outcome (str): What a blank outcome means: `"zero"`, or `"drop"` if unknown.
            holdout (float): The share of people to lock away for judging. By default all rows
                train, and are judged by sequential validation.
            seed (int): The seed that deals people into folds and the holdout.
            missing (list[str]): Further codes for a missing value, such as `-999`.
            decimal (str): The decimal mark of numbers that are stored as text, `"."` or `","`.
            day_first (bool): Whether a date such as 03/04/2025 begins with the day.

        Raises:
            DataError: A column is absent, or a value cannot be read.
            SettingsError: A key is unknown, or contradicts another.
        """
        return cls(CompressedLog.from_frame(frame, **data))

    @property
    def arms(self) -> tuple[str, ...]:
        """The names of the arms, control first."""
        return self.compressed_log.arms

    @property
    def waves(self) -> tuple[str, ...]:
        """The names of the waves, in order of time."""
        return self.compressed_log.waves

    @property
    def rows(self) -> int:
        """The number of people with an outcome."""
        return self.compressed_log.rows

    @property
    def audit(self) -> Audit:
        """How many rows were read, and how many were left out for each reason."""
        return self.compressed_log.audit

    @property
    def schema(self) -> Schema:
        """The features, each with its kind and how it was read."""
        return self.compressed_log.schema

    @property
    def settings(self) -> DataSettings:
        """The keys of `data:` that it was read with."""
        return self.compressed_log.settings

    def split(self) -> tuple["Experiment", "Experiment"]:
        """Divide the people at random, keeping each id or cluster on one side.

        Returns:
            The training set and the holdout. The holdout's share is `holdout`, or else 0.3.
        """
        training, holdout = self.compressed_log.split()
        return Experiment(training), Experiment(holdout)

    def to_frame(self) -> pd.DataFrame:
        """The rows of the original frame that are on this side of `split`.

        Rows that the settings left out, such as those of other arms, are included.
        """
        return self.compressed_log.to_frame()

    def __repr__(self) -> str:
        return f"<Experiment: {self.rows:,} rows, arms {self.arms}>"


def log_of(given: object, function: str) -> CompressedLog:
    """The log behind an argument of a public function. liftgate's own code passes the log."""
    if isinstance(given, Experiment):
        return given.compressed_log
    if not isinstance(given, CompressedLog):
        raise SettingsError(
            f"{function} takes an Experiment, not a {type(given).__name__}. "
            "Make one with liftgate.Experiment.from_frame."
        )
    return given
