"""What lists earned. Each is read and valued once, until it or the prices change."""

import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from liftgate.core.arrays import Flags, Hashes, taken
from liftgate.core.errors import DataError, NotEstimableError
from liftgate.core.estimate import Estimate
from liftgate.decision import Economics, PolicySettings, PricedModel
from liftgate.estimation.intervals import Contrast
from liftgate.experiment import CompressedLog
from liftgate.ledger.accounts import LIST, Account, DateRange
from liftgate.ledger.cache import Cache, Cached
from liftgate.ledger.columns import numbers_in
from liftgate.ledger.difference import holdout_difference, rollout_differences
from liftgate.ledger.earnings import Earnings, Sending, VersionEarnings, total
from liftgate.ledger.ledger import UNMEASURED, by_reason
from liftgate.monitoring.scored_rows import gathered
from liftgate.monitoring.wave import read_wave
from liftgate.schema.ids import folded_units
from liftgate.schema.labels import match_label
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
from liftgate.sources.times import DAY, microseconds

_NOT_JOINED = (
    "their outcomes have not been joined on. Put the scored file with its outcomes in data.path "
    "or monitor.folder, or set data.events."
)
_UNDATED = "they have no date in a column named by data.time, which --from and --to need."
_UNEXPLORED = "they were scored without --explore, so nothing shows what control would have earned."
_UNPRICED = "the column {!r}, from which params.yaml takes a price, is absent or has blanks."
_CERTAIN = "they could only get one arm, as in a holdout or a cooldown."

# Some of the rows that were estimated together: their number in `rows`, and all of them in `of`.
_Part = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Valuer:
    data: DataSettings
    settings: PolicySettings
    period: DateRange
    # Also for version 0, since people are explored while no policy is in use.
    policy_of: Callable[[int], PricedModel | None]
    cache: Cache

    def earnings(self, accounts: Sequence[Account], unit: str) -> Earnings:
        surveys = {each: self._survey(each) for each in accounts if each.table}
        groups = defaultdict[tuple[int, str], list[Account]](list)
        for account, survey in surveys.items():
            account.left_out.update(survey.facts["left_out"])
            for number in survey.facts["explored"]:
                # Small lists, such as the service's days, are estimated together.
                groups[number, (account.summary["date"] or "")[:7]].append(account)
        by_version = defaultdict[int, list[_Part]](list)
        by_account = defaultdict[Account, list[_Part]](list)
        for (number, _), members in sorted(groups.items()):
            keys = [surveys[each].key for each in members]
            try:
                found = self.cache.get(
                    [number, keys], partial(self._estimate, number, members)
                ).facts
            except (NotEstimableError, DataError) as error:
                # A failure is not cached, since the registry may have the version next time.
                why = f"those of version {number} cannot be valued. {error}"
                for account in members:
                    account.left_out[why] += int(self._explored(account, number).sum())
                continue
            if found["rows"]:
                by_version[number].append(found)
            for account, part in zip(members, found["lists"], strict=True):
                account.left_out.update(part["left_out"])
                by_account[account] += [part] if part["rows"] else []
        split = {each: pd.read_parquet(s.path) for each, s in surveys.items() if s.path.exists()}
        versions = tuple(
            VersionEarnings(number, sum(part["rows"] for part in parts), _total(parts, "gain"))
            for number, parts in by_version.items()
        )
        everything = [part for parts in by_version.values() for part in parts]
        return Earnings(
            unit=unit,
            total=_total(everything, "gain") if everything else None,
            versions=versions,
            not_counted=by_reason({each.summary["name"]: each.left_out for each in accounts}),
            holdout=holdout_difference(list(split.values())),
            rollouts=rollout_differences(list(split.values())),
            lists=[_entry(a, by_account[a], split.get(a)) for a in accounts if a.summary["rows"]],
        )

    def _survey(self, account: Account) -> Cached:
        """Its facts count the rows. Its file has the net value of those that were split by id."""

        def survey(path: Path) -> dict[str, Any]:
            rows, chosen = account.rows, account.counted(self.period)
            undated = rows["day"].isna() & account.keep & bool(self.period)
            left_out, fault = Counter({_UNDATED: int(undated.sum())}), None
            if not rows["has_outcome"].any():
                fault = _NOT_JOINED
            elif lacked := self._lacked_price(account, chosen):
                fault = _UNPRICED.format(lacked)
            drawn = chosen & rows["explored"] & (fault is None)
            left_out[fault or _UNEXPLORED] = int((chosen & ~drawn).sum())
            if not fault and (account.has(GLOBAL_HOLDOUT) or account.has(ROLLOUT_VERSION)):
                values = pd.concat(self._net_values(account), ignore_index=True)
                if (values := values[chosen & self._is_ripe(account)].dropna()).size:
                    values.to_parquet(path)
            explored = np.unique(rows["version"][drawn]).tolist()
            return {"left_out": dict(+left_out), "explored": explored}

        keep = zlib.crc32(np.asarray(account.keep).tobytes())
        prices = self.settings.model_dump(mode="json", include={"outcome_value", "costs"})
        data = self.data.model_dump(mode="json", exclude={"as_of", "events", "path", "features"})
        return self.cache.get([account.revision, keep, str(self.period), prices, data], survey)

    def _lacked_price(self, account: Account, chosen: Flags) -> str | None:
        """A column of today's prices that one of those rows lacks, though its arm needs it."""
        tables = account.tables(chosen, 0) if self.settings.extra_columns.context else ()
        for rows in map(Rows, tables):
            codes, arms = rows.column(ASSIGNED_ARM, "", Spelling()).labels()
            for code, arm in enumerate(arms):
                for name in self._economics([], [arm]).extra_columns.context:
                    price = rows.column(name, "", self.data.spelling, optional=True)
                    if price.is_missing()[codes == code].any():
                        return name
        return None

    def _is_ripe(self, account: Account) -> Flags | bool:
        if self.data.window is None:
            return True
        ends = account.rows["day"].to_numpy() + microseconds(self.data.window) / DAY
        return np.asarray(~(ends > self.data.last_day))

    def _net_values(self, account: Account) -> Iterator[pd.DataFrame]:
        """For each row, with NaN where the value is unknown."""
        data, numbers = self.data, np.unique(account.rows["version"]).tolist()
        policies = list(filter(None, map(self.policy_of, numbers)))
        for rows in account.chunks():
            codes, arms = rows.column(ASSIGNED_ARM, "", Spelling()).labels()
            economics = self._economics(policies, list(dict.fromkeys([data.control, *arms])))
            context = {
                name: rows.column(name, "", data.spelling, optional=True).numbers()
                for name in economics.extra_columns.context
            }
            prices = economics.prices_in(context)
            arm = np.array([economics.arms.index(label) for label in arms])[codes]
            outcome = rows.column(data.outcome, "data.outcome", data.spelling).numbers()
            outcome = np.nan_to_num(outcome) if data.missing_outcome == "zero" else outcome
            rollout = np.nan_to_num(numbers_in(rows, ROLLOUT_VERSION))
            yield pd.DataFrame(
                {
                    "unit": _units(rows, data),
                    "value": taken(prices.worth, arm) * outcome - taken(prices.cost, arm),
                    # -1 where there was no holdout.
                    "held_out": np.nan_to_num(numbers_in(rows, GLOBAL_HOLDOUT), nan=-1),
                    "rollout": rollout,
                    "has_rollout": numbers_in(rows, POLICY_VERSION) == rollout,
                }
            )

    def _economics(self, policies: Iterable[PricedModel], arms: Sequence[str]) -> Economics:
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

    def _explored(self, account: Account, number: int) -> Flags:
        rows = account.rows
        return np.asarray(
            account.counted(self.period) & rows["explored"] & (rows["version"] == number)
        )

    def _estimate(self, number: int, accounts: list[Account], _: Path) -> _Part:
        """The gain of one version's rows in these lists, together and list by list."""
        chosen = [self._explored(account, number) for account in accounts]
        sizes = [int(rows.sum()) for rows in chosen]
        if (policy := self.policy_of(number)) is None:
            raise NotEstimableError("The registry does not have that version.")
        with gathered(a.tables(chosen[at], at) for at, a in enumerate(accounts)) as folder:
            sent = self._read(policy, folder)
        sending = Sending.of(sent, self._economics([policy], sent.arms))
        whole = {"rows": sent.rows, "of": sent.rows, "gain": asdict(sending.gain())}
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

    def _read(self, policy: PricedModel, folder: Path) -> CompressedLog:
        # Every sending was drawn afresh, to whomever it went and whichever arms are still in use.
        # Earnings are in money, so no outcome is capped.
        unset: dict[str, Any] = dict.fromkeys(("arms", "id", "holdout", "outcome_cap"))
        unset |= {"repeated_ids": "fail", "eligible": {}}
        strata, table = self.data.strata, open_table(folder)
        headers = (file.schema.names for file in table.files)
        is_named = strata and all(find_column(strata, names) is not None for names in headers)
        data = self.data.model_copy(update=unset | {"strata": strata if is_named else LIST})
        arms = list({*policy.arms, *self.settings.costs})
        named = self._economics([policy], arms).extra_columns.context
        # Today's prices may name a column that these lists lack, for an arm that they lack too.
        present = [name for name in named if find_column(name, table.columns) is not None]
        context = ExtraColumns(dict.fromkeys([*present, LIST], "number"))
        sent = read_wave(policy, folder, data, data.outcome, context, as_sent=True)
        for name in self._economics([policy], sent.arms).extra_columns.context.keys() - present:
            raise NotEstimableError(f"They lack the column {name!r}, which holds a price.")
        return sent


def _why_dropped(sent: CompressedLog, data: DataSettings) -> str:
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
    given = [each.values for each in ids if rows.has(each.name)]
    return folded_units(given) if given else rows.keys()


def _total(parts: list[_Part], key: str) -> Estimate:
    return total([Contrast(**part[key]) for part in parts], [part["of"] for part in parts])


def _entry(account: Account, parts: list[_Part], split: pd.DataFrame | None) -> dict[str, Any]:
    entry = UNMEASURED | account.summary
    reasons = (f"{rows:,} rows are not counted: {why}" for why, rows in account.left_out.items())
    entry["reason"] = entry["reason"] or " ".join(reasons)
    if parts:
        entry["counted"] = sum(part["rows"] for part in parts)
        entry["earned"] = asdict(_total(parts, "gain"))
        entry["exploration_cost"] = asdict(_total(parts, "cost"))
    if split is not None and (holdout := holdout_difference([split])) is not None:
        entry["holdout"] = asdict(holdout)
    return entry
