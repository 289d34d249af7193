"""What lists earned. Each is read and valued once, until it or the prices change."""

import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from liftgate.core.arrays import Flags, Hashes, hash_columns
from liftgate.core.errors import DataError, NotEstimableError
from liftgate.core.estimate import Estimate
from liftgate.decision import Economics, Policy, PolicySettings
from liftgate.estimation.contrast import Contrast
from liftgate.experiment import Experiment
from liftgate.ledger.cache import Cache, Cached
from liftgate.ledger.columns import numbers_in
from liftgate.ledger.ledger import UNMEASURED, by_reason
from liftgate.ledger.recording import count_arms, count_off_policy, count_versions
from liftgate.monitoring.difference import Difference
from liftgate.monitoring.earnings import Earnings, Sending, VersionEarnings, total
from liftgate.monitoring.scored_files import LIST, DateRange, ScoredFile
from liftgate.monitoring.scored_rows import gathered
from liftgate.monitoring.wave import read_wave
from liftgate.schema.labels import hash_labels, match_label
from liftgate.schema.roles import ExtraColumns
from liftgate.schema.rows import Rows, find_column
from liftgate.schema.settings import (
    ASSIGNED_ARM,
    GLOBAL_HOLDOUT,
    POLICY_VERSION,
    ROLLOUT_VERSION,
    DataSettings,
)
from liftgate.schema.spelling import Spelling
from liftgate.sources.table import open_table
from liftgate.sources.times import DAY, day_of

_NOT_JOINED = "their outcomes have not been joined on."
_UNDATED = "they have no date in a column named by data.time, which --from and --to need."
_UNEXPLORED = "they were scored without --explore, so nothing shows what control would have earned."
_UNPRICED = "the column {!r}, from which params.yaml takes a price, is absent or has blanks."
_CERTAIN = "they could only get one arm, as in a holdout or a cooldown."


@dataclass(eq=False)
class Account:
    """A list in the ledger, or a scored file, as far as earnings go."""

    # Its entry in the statement.
    summary: dict[str, Any]
    # Its rows that have outcomes, if any do, and what changes when they do.
    read: Callable[[], ScoredFile] | None = None
    revision: object = None
    # The rows that are no copies of another account's.
    keep: Flags | bool = True
    left_out: Counter[str] = field(default_factory=Counter)

    @cached_property
    def file(self) -> ScoredFile:
        assert self.read is not None
        return self.read()


@dataclass(frozen=True, eq=False)
class Valuer:
    data: DataSettings
    settings: PolicySettings
    period: DateRange
    # Also for version 0, since people are explored while no policy is in use.
    policy_of: Callable[[int], Policy | None]
    cache: Cache

    def earnings(self, accounts: Sequence[Account], unit: str) -> Earnings:
        """Also completes each account's summary."""
        surveys = {each: self._survey(each) for each in accounts if each.read is not None}
        groups: dict[tuple[int, str], list[Account]] = {}
        for account, survey in surveys.items():
            account.left_out.update(survey.facts["left_out"])
            account.summary = survey.facts["summary"] | account.summary
            for number in survey.facts["explored"]:
                # Small lists, such as the service's days, are estimated together.
                month = (account.summary["date"] or "")[:7]
                groups.setdefault((int(number), month), []).append(account)
        by_version: dict[int, list[dict[str, Any]]] = {}
        by_account: dict[Account, list[dict[str, Any]]] = {}
        for (number, _), members in sorted(groups.items()):
            keys = [surveys[each].key for each in members]
            found = self.cache.get([number, keys], partial(self._estimate, number, members)).facts
            for account, part in zip(members, found["lists"], strict=True):
                account.left_out.update(part["left_out"])
                by_account.setdefault(account, []).extend([part] if part["rows"] else [])
            by_version.setdefault(number, []).extend([found] if found["rows"] else [])
        split = {each: pd.read_parquet(s.path) for each, s in surveys.items() if s.path.exists()}
        for account in accounts:
            _complete(account, by_account.get(account, []), split.get(account))
        versions = tuple(
            VersionEarnings(number, sum(part["rows"] for part in parts), _total(parts, "gain"))
            for number, parts in by_version.items()
            if parts
        )
        everything = [part for parts in by_version.values() for part in parts]
        holdout, rollouts = _differences(split.values())
        overall = _total(everything, "gain") if everything else None
        lists = [account.summary for account in accounts]
        left_out = by_reason({each.summary["name"]: each.left_out for each in accounts})
        return Earnings(unit, overall, versions, left_out, holdout, rollouts, lists)

    def _in_period(self, account: Account) -> Flags:
        file = account.file
        in_period = True if self.period == DateRange() else self.period.holds(file.day)
        return np.asarray(file.has_assignment & account.keep & in_period)

    def _survey(self, account: Account) -> Cached:
        """Its facts count the rows. Its file has the net value of those that were split by id."""

        def survey(path: Path) -> dict[str, Any]:
            file, rows = account.file, self._in_period(account)
            left_out = Counter[str]()
            if self.period != DateRange():
                left_out[_UNDATED] = int((account.keep & np.isnan(file.day)).sum())
            measurable = rows & bool(file.outcomes)
            left_out[_NOT_JOINED] = int((rows & ~measurable).sum())
            if lacked := self._lacked_price(file, measurable):
                left_out[_UNPRICED.format(lacked)] = int(measurable.sum())
                measurable = np.zeros_like(measurable)
            left_out[_UNEXPLORED] = int((measurable & ~file.explored).sum())
            drawn = file.version[measurable & file.explored]
            if measurable.any() and (split := list(self._net_values(file))):
                values = pd.concat(split, ignore_index=True)
                if (values := values[account.keep & self._is_ripe(file)].dropna()).size:
                    values.to_parquet(path)
            explored = list(map(str, np.unique(drawn).tolist()))
            return {
                "left_out": dict(+left_out),
                "explored": explored,
                "summary": _summary(file, rows),
            }

        keep = zlib.crc32(np.asarray(account.keep).tobytes())
        prices = self.settings.model_dump(mode="json", include={"outcome_value", "costs"})
        data = self.data.model_dump(mode="json", exclude={"as_of", "events", "path", "features"})
        inputs = [account.revision, keep, str(self.period), prices, data]
        return self.cache.get(inputs, survey)

    def _lacked_price(self, file: ScoredFile, chosen: Flags) -> str | None:
        """A column of today's prices that one of those rows lacks, though its arm needs it."""
        tables = file.tables(chosen, 0) if self.settings.extra_columns.context else ()
        for rows in map(Rows, tables):
            codes, arms = rows.column(ASSIGNED_ARM, "", Spelling()).labels()
            for code, arm in enumerate(arms):
                for name in self._economics([], [arm]).extra_columns.context:
                    price = rows.column(name, "", self.data.spelling, optional=True)
                    if price.is_missing()[codes == code].any():
                        return name
        return None

    def _is_ripe(self, file: ScoredFile) -> Flags:
        ripe = np.ones(len(file.day), dtype=bool)
        if self.data.window is not None:
            ripe = ~(file.day + self.data.window.total_seconds() * 1e6 / DAY > self.data.last_day)
        return ripe & (self.period == DateRange() or self.period.holds(file.day))

    def _net_values(self, file: ScoredFile) -> Iterator[pd.DataFrame]:
        """For each row, if the file has a holdout or a rollout. NaN where the value is unknown."""
        columns, data = file.table.columns, self.data
        if all(find_column(name, columns) is None for name in (GLOBAL_HOLDOUT, ROLLOUT_VERSION)):
            return
        policies = list(filter(None, map(self.policy_of, np.unique(file.version).tolist())))
        for rows in file.table.chunks():
            codes, arms = rows.column(ASSIGNED_ARM, "", Spelling()).labels()
            economics = self._economics(policies, list(dict.fromkeys([data.control, *arms])))
            context = {
                name: rows.column(name, "", data.spelling, optional=True).numbers()
                for name in economics.extra_columns.context
            }
            prices = economics.prices_in(context)
            arm = np.array([economics.arms.index(label) for label in arms])[codes]
            worth, cost = (
                np.broadcast_to(table, (len(rows), len(economics.arms)))[np.arange(len(rows)), arm]
                for table in (prices.worth, prices.cost)
            )
            outcome = rows.column(data.outcome, "data.outcome", data.spelling).numbers()
            outcome = np.nan_to_num(outcome) if data.missing_outcome == "zero" else outcome
            rollout = np.nan_to_num(numbers_in(rows, ROLLOUT_VERSION))
            yield pd.DataFrame(
                {
                    "unit": _units(rows, data),
                    "value": worth * outcome - cost,
                    # -1 where there was no holdout.
                    "held_out": np.nan_to_num(numbers_in(rows, GLOBAL_HOLDOUT), nan=-1),
                    "rollout": rollout,
                    "has_rollout": numbers_in(rows, POLICY_VERSION) == rollout,
                }
            )

    def _economics(self, policies: Iterable[Policy], arms: Sequence[str]) -> Economics:
        """At today's prices. An arm that has none today cost what its version says."""
        costs = {
            arms[place]: cost
            for settings in (*(policy.economics.settings for policy in policies), self.settings)
            for arm, cost in settings.costs.items()
            if (place := match_label(arm, arms)) is not None
        }
        return Economics.of(
            PolicySettings(outcome_value=self.settings.outcome_value, costs=costs), arms
        )

    def _estimate(self, number: int, accounts: list[Account], _: Path) -> dict[str, Any]:
        """The gain of one version's rows in these lists, together and list by list."""
        chosen = [
            self._in_period(a) & a.file.explored & (a.file.version == number) for a in accounts
        ]
        sizes = [int(rows.sum()) for rows in chosen]
        tables = (a.file.tables(chosen[place], place) for place, a in enumerate(accounts))
        try:
            if (policy := self.policy_of(number)) is None:
                raise NotEstimableError("The registry does not have that version.")
            with gathered(tables) as folder:
                sent = self._read(policy, folder)
            sending = Sending.of(sent, self._economics([policy], sent.arms))
            whole = {"rows": sent.rows, "of": sent.rows, "gain": asdict(sending.gain())}
        except (NotEstimableError, DataError) as error:
            why = f"those of version {number} cannot be valued. {error}"
            return {"rows": 0, "lists": [{"rows": 0, "left_out": {why: rows}} for rows in sizes]}
        lists, why = [], _why_dropped(sent, self.data)
        for place, size in enumerate(sizes):
            among = sent.context(LIST) == place
            rows = int(sent.cells.count[among].sum())
            part = {"rows": rows, "of": sent.rows, "left_out": +Counter({why: size - rows})}
            if rows:
                part["gain"] = asdict(sending.gain(among))
                part["cost"] = asdict(sending.cost_of_exploring(among))
            lists.append(part)
        return whole | {"lists": lists}

    def _read(self, policy: Policy, folder: Path) -> Experiment:
        # Every sending was drawn afresh, to whomever it went and whichever arms are still in use.
        unset: dict[str, Any] = dict.fromkeys(("arms", "id", "holdout"))
        unset |= {"repeated_ids": "fail", "eligible": {}}
        # Earnings are in money, so no outcome is capped.
        unset |= {"outcome_cap": None}
        strata, files = self.data.strata, open_table(folder).files
        is_named = strata and all(find_column(strata, f.schema.names) is not None for f in files)
        data = self.data.model_copy(update=unset | {"strata": strata if is_named else LIST})
        arms = list({*policy.arms, *self.settings.costs})
        named = self._economics([policy], arms).extra_columns.context
        # Today's prices may name a column that these lists lack, for an arm that they lack too.
        present = [n for n in named if find_column(n, open_table(folder).columns) is not None]
        context = ExtraColumns(dict.fromkeys([*present, LIST], "number"))
        sent = read_wave(policy, folder, data, data.outcome, context, as_sent=True)
        for name in self._economics([policy], sent.arms).extra_columns.context.keys() - present:
            raise NotEstimableError(f"They lack the column {name!r}, which holds a price.")
        return sent


def _why_dropped(sent: Experiment, data: DataSettings) -> str:
    audit = sent.audit
    reasons = {
        "they are younger than data.outcome_window.": audit.rows_too_young,
        "their outcome is blank.": audit.blank_outcomes.get(data.outcome, 0)
        - audit.outcomes_set_to_zero,
        _CERTAIN: audit.rows_with_certain_arm,
    }
    found = [why.rstrip(".") for why, rows in reasons.items() if rows > 0]
    return f"{', or '.join(found) or 'nobody like them got control'}."


def _units(rows: Rows, data: DataSettings) -> Hashes:
    ids = (rows.column(name, "", Spelling(), optional=True) for name in data.unit_columns)
    hashes = [hash_labels(each.values) for each in ids if rows.has(each.name)]
    return hash_columns(hashes or [rows.keys()], len(rows))


def _summary(file: ScoredFile, rows: Flags) -> dict[str, Any]:
    """What a scored file shows of itself. The ledger has that for its own lists."""
    arms, off_policy, start = Counter[str](), 0, 0
    for chunk in file.table.chunks():
        chunk = chunk.filter(rows[start : (start := start + len(chunk))])
        arms.update(count_arms(chunk))
        off_policy += count_off_policy(chunk)
    days = file.day[rows & ~np.isnan(file.day)]
    return {
        "date": day_of(days.min() * DAY) if len(days) else None,
        "rows": arms.total(),
        "versions": count_versions(file.version[rows]),
        "arms": dict(arms),
        "explored": off_policy / max(arms.total(), 1),
        "state": "known" if file.outcomes else "waiting",
    }


def _total(parts: list[dict[str, Any]], key: str) -> Estimate:
    return total([Contrast(**part[key]) for part in parts], [part["of"] for part in parts])


def _complete(account: Account, parts: list[dict[str, Any]], split: pd.DataFrame | None) -> None:
    summary = account.summary = UNMEASURED | account.summary
    reasons = (f"{rows:,} rows are not counted: {why}" for why, rows in account.left_out.items())
    summary["reason"] = summary["reason"] or " ".join(reasons)
    if parts:
        summary["counted"] = sum(part["rows"] for part in parts)
        summary["earned"] = asdict(_total(parts, "gain"))
        summary["exploration_cost"] = asdict(_total(parts, "cost"))
    if split is not None and (holdout := _differences([split])[0]) is not None:
        summary["holdout"] = asdict(holdout)


def _differences(lists: Iterable[pd.DataFrame]) -> tuple[Difference | None, dict[int, Difference]]:
    """The programme against the holdout, and each rollout against the rest of the programme."""
    if not (frames := [frame.assign(list=place) for place, frame in enumerate(lists)]):
        return None, {}
    rows = pd.concat(frames, ignore_index=True)
    split = rows[rows["held_out"] >= 0]
    holdout = Difference.of(split.assign(is_other=split["held_out"] == 1))
    rollouts = {}
    for number in np.unique(rows["rollout"][rows["rollout"] > 0]).tolist():
        split = rows[(rows["rollout"] == number) & (rows["held_out"] < 1)]
        if (found := Difference.of(split.assign(is_other=~split["has_rollout"]))) is not None:
            rollouts[int(number)] = found
    return holdout, rollouts
