"""Which columns may play which role. These are guesses, for the user to confirm."""

import csv
import io
import math
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
from scipy.special import chdtrc

from liftgate.scaffold.profile import ColumnProfile, Profile
from liftgate.schema.labels import label_key
from liftgate.schema.settings import ReadOptions

# Words in a column's name, with how strongly each hints at arms.
_ARM_WORDS = {
    r"arms?|treat\w*|trt|variants?|variations?|rx|assign\w*|condition|ab": 3,
    r"groups?|grp|segment|cell|bucket|cohort|test|experiment|offer|action|campaign|item": 2,
}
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


def _has_word(name: str, words: str) -> bool:
    parts = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
    return any(re.fullmatch(words, part.lower()) for part in parts)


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
    by_name = max(worth * _has_word(column.name, words) for words, worth in _ARM_WORDS.items())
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


def init_command(path: Path, options: ReadOptions, profile: Profile) -> str:
    """Capitals stand for what only the user knows."""
    arms = evident_arms(profile)
    stem = re.sub(r"\W+", "-", path.resolve().name.partition(".")[0]).strip("-")
    words = ["liftgate", "init", f"{stem or 'my'}-project", "--data", str(path)]
    words += ["--treatment", arms.name if arms else "TREATMENT"]
    words += ["--control", (arms and likely_control(arms)) or "CONTROL"]
    words += ["--outcome", "OUTCOME", "--features", "FEATURES"]
    for column in likely_ids(profile)[:1]:
        if column.distinct == profile.rows and _has_word(column.name, _ID_WORDS):
            words += ["--id", column.name]
    # The setting holds for every column, so a code that is a real value elsewhere is left out.
    ordinary = {"0"} | {value for column in profile.columns for value in column.ordinary}
    ordinary |= {
        v for column in profile.columns if column.kind == "category" for v in column.counts
    }
    measured = (column for column in profile.columns if column.kind != "category")
    codes = [code for column in measured for code in column.missing_codes if code not in ordinary]
    if missing := dict.fromkeys((*options.missing, *codes)):
        words += ["--missing", _listed(missing)]
    for key, value in options.model_dump(exclude_defaults=True, exclude={"missing"}).items():
        if key == "day_first":
            words.append("--day-first" if value else "--month-first")
        else:
            words += [f"--{key}", value]
    return shlex.join(words)


def _listed(names: Iterable[str]) -> str:
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(names)
    return line.getvalue()
