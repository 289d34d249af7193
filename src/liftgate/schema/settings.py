"""The `data:` section: which column plays which role, and how the experiment was designed."""

import re
from collections import Counter
from contextlib import suppress
from datetime import date, datetime, timedelta
from fractions import Fraction
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from liftgate.core.settings import Name, Settings
from liftgate.schema.events import EventSettings, TimeZone
from liftgate.schema.labels import label_key
from liftgate.schema.limits import MOST_FEATURES
from liftgate.schema.offers import Attribute, check_attributes
from liftgate.schema.roles import ExtraColumns
from liftgate.schema.spelling import MARKERS, Spelling

# The columns that scoring adds, by which a scored file is later read as a log.
ASSIGNED_ARM = "assigned_arm"
POLICY_VERSION = "policy_version"
PROPENSITY = "propensity"
GLOBAL_HOLDOUT = "global_holdout"
ROLLOUT_VERSION = "rollout_version"
ROLLOUT_SHARE = "rollout_share"

_DURATION = re.compile(r"(\d{1,6}(?:\.\d+)?) ?(w|weeks?|d|days?|h|hours?|min|minutes?|s|seconds?)")
_SECONDS = {"w": 604_800, "d": 86_400, "h": 3_600, "m": 60, "s": 1}


def parse_duration(text: str) -> timedelta:
    if not (parts := _DURATION.fullmatch(text.strip().lower())):
        raise ValueError(f"{text!r} is no length of time. Write it like 14d, 2w, 36h or 30min.")
    return timedelta(seconds=float(parts[1]) * _SECONDS[parts[2][0]])


def _from_fraction(share: object) -> object:
    if isinstance(share, str) and "/" in share:
        with suppress(ValueError, ArithmeticError):
            return float(Fraction(share.replace(" ", "")))
    return share


Share = Annotated[float, BeforeValidator(_from_fraction), Field(gt=0)]


class ReadOptions(Settings):
    """How files are written. `DataSettings` can stand wherever these are wanted."""

    encoding: str = "utf-8"
    sheet: Name | None = None
    missing: tuple[Name, ...] = ()
    decimal: Literal[".", ","] | None = None
    day_first: bool | None = None

    @field_validator("encoding")
    @classmethod
    def _require_known_encoding(cls, encoding: str) -> str:
        try:
            "a".encode(encoding)
        except (LookupError, ValueError):
            raise ValueError(f"{encoding!r} is unknown. Try utf-8, cp1252 or cp932.") from None
        return encoding

    @property
    def spelling(self) -> Spelling:
        return Spelling(self.missing, self.decimal, self.day_first)


class DataSettings(ReadOptions):
    path: str | None = None
    query: str | None = None
    events: EventSettings | None = None
    # Of several columns, an arm's name is their values joined by _, such as email_10.
    treatment: Name | tuple[Name, ...]
    control: Name
    outcome: Name
    # The outcome is winsorized at this value.
    outcome_cap: float | None = None
    features: tuple[Name, ...] = ()
    categorical: tuple[Name, ...] = ()
    arms: tuple[Name, ...] | None = None
    shares: Literal["equal", "observed"] | dict[Name, Share] = "equal"
    id: Name | None = None
    cluster: Name | tuple[Name, ...] | None = None
    # The column that says how many people each row stands for.
    count: Name | None = None
    strata: Name | None = None
    # Whether the strata follow one another in time. Unset, their labels or `time` tell.
    strata_are_waves: bool | None = None
    propensity: Name | None = None
    time: Name | None = None
    # Of times that are written without one.
    time_zone: TimeZone | None = None
    outcome_window: str | None = None
    as_of: date | None = None
    missing_outcome: Literal["zero", "drop"] | None = None
    # By arm, the true/false column that says who could get it.
    eligible: dict[Name, Name] = Field(default_factory=dict)
    # By arm, what the offer is made of. An arm with no rows yet is a new offer.
    offers: dict[Name, dict[Name, Attribute]] = Field(default_factory=dict)
    recent_strata: int | None = Field(default=None, ge=1)
    repeated_ids: Literal["fail", "first", "drop"] = "fail"
    holdout: float | None = Field(default=None, gt=0, lt=1)
    seed: int = Field(default=0, ge=0, lt=2**63)

    @field_validator("features", "eligible", "offers", mode="before")
    @classmethod
    def _allow_empty_key(cls, given: object, info: ValidationInfo) -> object:
        return (() if info.field_name == "features" else {}) if given is None else given

    @field_validator("treatment", "cluster", mode="before")
    @classmethod
    def _unwrap_one_column(cls, given: object) -> object:
        if not isinstance(given, list | tuple):
            return given
        return list(given) if len(given) > 1 else next(iter(given), None)

    @field_validator("outcome_window", mode="before")
    @classmethod
    def _require_duration(cls, given: object) -> str | None:
        if isinstance(given, timedelta):
            given = f"{given / timedelta(hours=1):.6f}h"
        if given is None:
            return None
        parse_duration(str(given))
        return str(given)

    @field_validator("as_of", mode="before")
    @classmethod
    def _require_date(cls, given: object) -> object:
        if isinstance(given, int | str):
            # Pydantic would take 20240131 for seconds since 1970.
            with suppress(ValueError):
                return date.fromisoformat(str(given))
        return given.date() if isinstance(given, datetime) else given

    @property
    def window(self) -> timedelta | None:
        return None if self.outcome_window is None else parse_duration(self.outcome_window)

    def dated(self) -> Self:
        """These settings with today as `as_of`, if a window needs one and none is given."""
        if self.outcome_window is None or self.as_of is not None:
            return self
        return self.model_copy(update={"as_of": date.today()})

    @property
    def last_day(self) -> int:
        """`as_of` in days since 1970-01-01. A row counts if its window closed as that day began."""
        return ((self.as_of or date.today()) - date(1970, 1, 1)).days

    @property
    def extra_columns(self) -> ExtraColumns:
        return ExtraColumns(dict.fromkeys(self.eligible.values(), "flag"))

    @property
    def words_for_no_arm(self) -> set[str]:
        """The `label_key`s of the words for missing that these settings do not name as an arm."""
        shares = self.shares if isinstance(self.shares, dict) else ()
        named = map(label_key, (self.control, *(self.arms or ()), *shares, *self.eligible))
        # "none" is a likely name for an arm. It can stay one wherever its share is put to a test.
        nothing = "_".join("none" for _ in self.treatment_columns)
        tested = () if self.shares == "observed" else (nothing,)
        return {*MARKERS, nothing}.difference(named, tested) | {""}

    @property
    def treatment_columns(self) -> tuple[str, ...]:
        return (self.treatment,) if isinstance(self.treatment, str) else self.treatment

    @property
    def cluster_columns(self) -> tuple[str, ...]:
        return (self.cluster,) if isinstance(self.cluster, str) else self.cluster or ()

    @property
    def unit_columns(self) -> tuple[str, ...]:
        """The columns that name what was randomized: the cluster, else the id, else none."""
        return self.cluster_columns or ((self.id,) if self.id else ())

    @property
    def unit_name(self) -> str | None:
        return ", ".join(self.unit_columns) or None

    @property
    def roles(self) -> dict[str, str]:
        """The column of each role that is set, features aside. A role's further columns are
        `cluster[1]` and so on."""
        named = ("treatment", "outcome", "id", "count", "strata", "propensity", "time", "cluster")
        roles = {}
        for role in named:
            given = getattr(self, role)
            for place, column in enumerate((given,) if isinstance(given, str) else given or ()):
                roles[f"{role}[{place}]" if place else role] = column
        return roles

    @model_validator(mode="after")
    def _require_consistency(self) -> Self:
        if len(self.features) > MOST_FEATURES:
            raise ValueError(
                f"{len(self.features):,} features are more than the limit of {MOST_FEATURES:,}. "
                "Keep those that may matter."
            )
        for role, column in (*self.roles.items(), ("arm that a policy assigned", ASSIGNED_ARM)):
            if not role.startswith(("cluster", "strata", "time")) and column in self.features:
                raise ValueError(f"{column!r} is the {role}, so remove it from features.")
            for other in ("treatment", "outcome"):
                if role in self.roles and role != other and column == self.roles[other]:
                    raise ValueError(f"{column!r} cannot be both the {other} and the {role}.")
        for name, uses in Counter(self.features).items():
            if uses > 1:
                raise ValueError(f"features lists {name!r} {uses} times. List it once.")
        for name in self.categorical:
            if name not in self.features:
                raise ValueError(f"categorical lists {name!r}, so add it to features too.")
        check_attributes(self.offers, self.control)
        if self.recent_strata and self.strata is None:
            raise ValueError("recent_strata needs strata, the column that holds the wave.")
        if self.outcome_window is not None and self.time is None:
            raise ValueError("outcome_window needs time, the column of when each arm was drawn.")
        if self.path and self.query:
            raise ValueError("path and query both say where the experiment is. Remove one.")
        if self.events and not (self.id and self.time and self.outcome_window):
            raise ValueError(
                "events needs id, time and outcome_window, to know whose events count, and when."
            )
        if self.count and self.id:
            raise ValueError("id names one person, and count makes a row many. Remove one.")
        if self.strata_are_waves is not None and self.strata is None:
            raise ValueError("strata_are_waves needs strata, the column that holds the wave.")
        if self.repeated_ids != "fail" and self.id is None:
            raise ValueError("repeated_ids needs id, the column that names the person.")
        return self
