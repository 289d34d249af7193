"""What `liftgate inspect` says below its table of columns."""

import csv
import io
import re
import shlex
from collections.abc import Iterable
from pathlib import Path

from liftgate.scaffold import suggestions
from liftgate.scaffold.profile import Profile
from liftgate.scaffold.suggestions import Roles
from liftgate.schema.settings import ReadOptions

_LIKELIEST = 5


def advice(path: Path, options: ReadOptions, profile: Profile) -> list[str]:
    """Lines of text. The last is an `init` command."""
    arms, roles = suggestions.likely_arms(profile), Roles.of(profile)
    lines = ["Likely arms:" if arms else "No column looks like arms."]
    if suggestions.lacks_header(profile):
        lines[:0] = ["The names look like a row of data. If the file has no header, add one.", ""]
    lines += [f"  {c.name}: {suggestions.share_list(c.counts)}" for c in arms[:_LIKELIEST]]
    ids = suggestions.likely_ids(profile)
    lists = {
        "Less likely arms": [column.name for column in arms[_LIKELIEST:]],
        "Likely parts of one treatment (for --treatment A,B, which also writes data.offers)": (
            suggestions.likely_factors(profile)
        ),
        "Likely attributes of the arms (for --offers, which writes data.offers)": roles.offers,
        "Likely ids (for --id, or --cluster if whole groups were randomized)": [
            column.name + " (repeats)" * (column.distinct < column.filled) for column in ids
        ],
        "Likely clusters, since each has one arm (keep --cluster if they were randomized)": (
            roles.cluster
        ),
        "Likely counts (for --count, if a row stands for that many people)": (
            suggestions.likely_counts(profile)
        ),
        "Dates (for --time, if one says when the arm was drawn)": [
            column.name for column in profile.columns if column.kind == "date"
        ],
    }
    lines += [f"{title}: {', '.join(names)}" for title, names in lists.items() if names]
    for problem in (column.problem for column in profile.columns if column.problem):
        lines.append(f"Cannot be used as it is: {problem} {problem.private or ''}")
    lines += [
        "",
        "Confirm the treatment and the control, and replace the capitals. FEATURES are the columns",
        "that were known before the arm was drawn, between commas. No file shows which those are.",
    ]
    if not (roles.cluster or roles.count or suggestions.are_equal_shares(roles.arm_rows)):
        lines.append("These arms differ in size, so add the design's shares: --shares A=0.1,B=0.9")
    return [*lines, "", _init_command(path, options, profile, roles)]


def _init_command(path: Path, options: ReadOptions, profile: Profile, roles: Roles) -> str:
    """Capitals stand for what only the user knows."""
    stem = re.sub(r"\W+", "-", path.resolve().name.partition(".")[0]).strip("-")
    words = ["liftgate", "init", f"{stem or 'my'}-project", "--data", str(path)]
    words += ["--treatment", _listed(roles.treatment) or "TREATMENT"]
    words += ["--control", roles.control or "CONTROL"]
    words += ["--outcome", "OUTCOME", "--features", "FEATURES"]
    given = {
        "--offers": _listed(roles.offers),
        "--id": roles.id,
        "--cluster": _listed(roles.cluster),
        "--count": roles.count,
        "--missing": _listed(dict.fromkeys((*options.missing, *_missing_codes(profile)))),
    }
    words += [word for option in given.items() if option[1] for word in map(str, option)]
    for key, value in options.model_dump(exclude_defaults=True, exclude={"missing"}).items():
        if key == "day_first":
            words.append("--day-first" if value else "--month-first")
        else:
            words += [f"--{key}", value]
    return shlex.join(words)


def _missing_codes(profile: Profile) -> list[str]:
    """The setting holds for every column, so a code that is a real value elsewhere is left out."""
    labelled = [column for column in profile.columns if column.kind == "category"]
    ordinary = {"0"} | {value for column in profile.columns for value in column.ordinary}
    ordinary |= {label for column in labelled for label in column.counts}
    measured = (column for column in profile.columns if column.kind != "category")
    return [code for column in measured for code in column.missing_codes if code not in ordinary]


def _listed(names: Iterable[str]) -> str:
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(names)
    return line.getvalue()
