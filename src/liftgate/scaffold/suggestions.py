"""Which columns may play which role. These are guesses, for the user to confirm."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, combinations

import numpy as np
from scipy.special import chdtrc

from liftgate.scaffold.profile import ColumnProfile, Profile
from liftgate.schema.labels import label_key
from liftgate.schema.rows import column_key
from liftgate.schema.spelling import Spelling

# Words in a column's name that say it holds arms; that may; and that name one part of an offer.
_ARM_WORDS = r"arms?|\w*treat\w*|trt|variants?|variations?|rx|assign\w*|condition|ab"
_GROUP_WORDS = r"groups?|grp|segment|cell|bucket|cohort|test|experiment|offer|action|campaign|item"
_FACTOR_WORDS = r"discount|channel|coupon|voucher|incentive|bonus|dose|creative|subject|message"
_COUNT_WORDS = r"n|count|cnt|freq\w*|num|total|people|users|customers|rows|weight|size"
_CONTROL = re.compile(
    r".*(control|holdout|hold.out|placebo|baseline|untreated|kontroll|対照).*"
    r"|ctrl|ctl|obs|bau|(no|without)[ _-].+"
)
# These may be the control of a column of arms, but are no sign of one.
_NOTHING = ("none", "nothing", "0", "false", "no", "off", "a")
_ID_WORDS = r"id|uuid|guid|key|pid\w*|(user|customer|client|member|person|subject)(id)?|e?mail"
_UNWANTED_WORDS = (
    r"(churn|cancel|unsub|complain|default|readmi|relaps|refund|fraud)\w*|lapsed|deaths?|died"
)
_NEGATIONS = r"no|not|non|without|free|saved|avoided|prevented|until|to"
_ID_KINDS = ("number", "code", "category")
_FEWEST_ROWS_PER_ARM = 5
_SHOWN_ARMS = 6


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def _has_word(name: str, words: str) -> bool:
    return any(re.fullmatch(words, word) for word in _words(name))


def are_equal_shares(people: Sequence[int]) -> bool:
    """Whether chance could have made equal arms this unequal."""
    if len(people) < 2:
        return True
    expected = np.mean(people)
    deviation = np.sum((np.array(people) - expected) ** 2) / expected
    return bool(chdtrc(len(people) - 1, deviation) > 0.001)


def share_list(people: Mapping[str, int]) -> str:
    total = sum(people.values())
    shown = [f"{arm} {count / total:.1%}" for arm, count in list(people.items())[:_SHOWN_ARMS]]
    more = len(people) - len(shown)
    return ", ".join(shown) + f", and {more} more" * bool(more)


def is_unwanted(outcome: str) -> bool:
    """Whether its name says that less of it is better."""
    return _has_word(outcome, _UNWANTED_WORDS) and not _has_word(outcome, _NEGATIONS)


def _wording_of_arms(column: ColumnProfile) -> float:
    """Points for its name, and for a label such as "holdout"."""
    # A vague word says little as one of many, as in i_grp_addr.
    vague = _has_word(column.name, _GROUP_WORDS) and len(_words(column.name)) <= 2
    by_name = max(4 * _has_word(column.name, _ARM_WORDS), 2 * vague)
    return by_name + 3 * any(_CONTROL.fullmatch(label_key(label)) for label in column.counts)


def _likeness_to_arms(column: ColumnProfile) -> float:
    """Points for its wording, and for few arms of equal size."""
    people = list(column.counts.values())
    evenness = min(people) / max(people) + 1.5 * are_equal_shares(people)
    oddities = (column.fractional, column.kind == "date", max(people) > 0.95 * sum(people))
    return _wording_of_arms(column) + evenness - math.log10(len(people)) - 2 * sum(oddities)


def likely_arms(profile: Profile) -> list[ColumnProfile]:
    """Every column that could hold arms, the likeliest first."""
    possible = [
        column
        for column in profile.columns
        if column.name.strip() and 2 <= len(column.counts) <= column.filled / _FEWEST_ROWS_PER_ARM
    ]
    return sorted(possible, key=_likeness_to_arms, reverse=True)


def evident_arms(profile: Profile) -> ColumnProfile | None:
    """The likeliest column of arms, if no other comes close. Equal shares alone are no evidence:
    a column of sexes has them too."""
    arms = likely_arms(profile)
    points = [*map(_likeness_to_arms, arms[:2]), 0.0]
    leads = bool(arms) and points[0] >= max(points[1] + 1, 2)
    return arms[0] if leads and _wording_of_arms(arms[0]) else None


def likely_control(arms: ColumnProfile) -> str | None:
    keys = {label_key(label): label for label in arms.counts}
    named = [label for key, label in keys.items() if _CONTROL.fullmatch(key)]
    nothing = [keys[key] for key in _NOTHING if key in keys]
    if not named:
        # In a column such as `is_control`, 0 and "no" are the treated.
        named = [] if _CONTROL.fullmatch(label_key(arms.name)) else nothing
    elif label_key(named[0]).startswith(("no", "without")):
        # Beside `none`, an arm such as `no_fee` may be an offer.
        named += nothing
    return named[0] if len(named) == 1 else None


def likely_ids(profile: Profile) -> list[ColumnProfile]:
    """Columns whose values hardly repeat, or that are called an id; those called one first."""
    possible = [
        column
        for column in profile.columns
        if column.name.strip() and column.kind in _ID_KINDS and not column.fractional
    ]
    many = [c for c in possible if c.distinct > max(profile.rows / 20, 10)]
    named = [column for column in many if _has_word(column.name, _ID_WORDS)]
    unique = [c for c in many if c not in named and c.distinct >= 0.95 * profile.rows]
    return named + unique


def lacks_header(profile: Profile) -> bool:
    """Whether most names could be values of their columns. pandas numbers unnamed ones from 0."""
    names = [column.name for column in profile.columns]
    like_values = sum(
        column.name in column.counts
        if column.kind == "category"
        else bool(re.fullmatch(r"[\W\d]*\d[\W\dTZe]*", column.name))
        for column in profile.columns
    )
    return 2 * like_values > len(names) and names != list(map(str, range(len(names))))


def _related(profile: Profile) -> list[ColumnProfile]:
    """The columns that can be asked for by name."""
    uses = Counter(column_key(column.name) for column in profile.columns)
    return [c for c in profile.columns if uses[column_key(c.name)] == 1 and c.name.strip()]


def _few_valued(profile: Profile) -> list[ColumnProfile]:
    return [column for column in _related(profile) if column.counts and column.kind != "date"]


def likely_factors(profile: Profile) -> list[str]:
    """Columns that are named like parts of a treatment, if there are several and none is whole."""
    words = f"{_ARM_WORDS}|{_FACTOR_WORDS}"
    named = [column.name for column in _few_valued(profile) if _has_word(column.name, words)]
    is_whole = any(profile.head.determine([name], named) for name in named)
    return [] if is_whole else named


def likely_counts(profile: Profile) -> list[str]:
    """Columns of whole numbers in a file whose other columns are a table's margins."""
    columns = _related(profile)
    return [
        column.name
        for column in columns
        if column.kind == "number" and not column.fractional and len(columns) > 2
        if _has_word(column.name, _COUNT_WORDS) or _combinations(profile, column) <= profile.rows
        if all(2 * other.distinct <= profile.rows for other in columns if other is not column)
        if np.bincount(profile.head.codes(c.name for c in columns if c is not column)).max() == 1
    ]


def _combinations(profile: Profile, without: ColumnProfile) -> int:
    return math.prod(column.distinct for column in profile.columns if column is not without)


@dataclass(frozen=True)
class Roles:
    """The roles that are evident enough to go into a command."""

    treatment: Sequence[str]
    control: str | None
    arm_rows: Sequence[int]
    offers: Sequence[str]
    cluster: Sequence[str]
    id: str | None
    count: str | None

    @classmethod
    def of(cls, profile: Profile) -> "Roles":
        head, arms = profile.head, evident_arms(profile)
        treatment, control = ([arms.name], likely_control(arms)) if arms else ([], None)
        arm_rows = list(arms.counts.values()) if arms else []
        if crossed := _crossed_factors(profile):
            treatment, control, arm_rows = crossed
        is_related = {column.name for column in _related(profile)}.issuperset(treatment)
        offers = [
            column.name
            for column in _few_valued(profile)
            if is_related and len(treatment) == 1 and column.name not in treatment
            # One that only tells control from the rest, or renames the arms, says nothing more.
            if 2 < head.codes([column.name]).max() + 1 < len(arm_rows) + (column.kind == "number")
            if head.determine(treatment, [column.name])
        ]
        counted = likely_counts(profile)
        groupings = chain(
            zip(head.clusters(treatment, (), counted)), head.clusters_of_two(treatment, counted)
        )
        cluster: Sequence[str] = next(groupings, ()) if treatment and is_related else ()
        ids = (c for c in likely_ids(profile)[:1] if c.distinct == profile.rows)
        id = next((column.name for column in ids if _has_word(column.name, _ID_WORDS)), None)
        # A table of counts holds most combinations of its margins, and a log of people does not.
        counts = (
            column.name
            for column in profile.columns
            if _combinations(profile, column) <= 4 * profile.rows
            and _has_word(column.name, _COUNT_WORDS)
            and column.name in counted
        )
        return cls(treatment, control, arm_rows, offers, cluster, id, next(counts, None))


def _crossed_factors(profile: Profile) -> tuple[list[str], str, list[int]] | None:
    """Two treatment columns that both say "nothing" in the same rows, which are then control;
    with the name of that arm, and the rows of each arm."""
    rows = profile.head.chunks[0]
    for pair in combinations(likely_factors(profile), 2):
        codes, labels = rows.column(pair, "", Spelling()).labels()
        nothing = [
            [label_key(part) in _NOTHING or bool(_CONTROL.fullmatch(part)) for part in parts]
            for parts in (label.lower().split("_") for label in labels)
        ]
        controls = [label for label, parts in zip(labels, nothing, strict=True) if any(parts)]
        if len(controls) == 1 and sum(map(all, nothing)) == 1:
            return list(pair), controls[0], list(np.bincount(codes))
    return None
