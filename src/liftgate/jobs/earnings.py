"""`liftgate earnings` on a project: every scored file that it holds, in one total."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from liftgate.core.errors import NotEstimableError, SettingsError
from liftgate.core.storage import write_json
from liftgate.decision import Economics, Policy, PolicySettings
from liftgate.jobs.batches import watched_folders
from liftgate.monitoring.earnings import Earnings, VersionEarnings, gain_of_sending
from liftgate.monitoring.scored_rows import gathered, is_scored
from liftgate.monitoring.sent_lists import LIST, DateRange, Selection, SentList
from liftgate.monitoring.wave import read_wave
from liftgate.project.config import Config, load_config
from liftgate.project.folder import Project
from liftgate.project.inputs import todays_log
from liftgate.project.registry import open_registry
from liftgate.report.terms import DecisionTerms
from liftgate.schema.labels import match_label, natural_order
from liftgate.schema.roles import ExtraColumns
from liftgate.schema.rows import find_column
from liftgate.sources import Table, open_table


def earnings(project: Project, period: DateRange) -> Earnings:
    """Write reports/earnings.json."""
    (project.reports / "earnings.json").unlink(missing_ok=True)
    if period.first and period.last and period.first > period.last:
        raise SettingsError(f"--from {period.first} is after --to {period.last}. Swap them.")
    config, registry = load_config(project.params), open_registry(project)
    if not registry.numbers():
        raise SettingsError("There are no versions yet, so nothing was sent. Run `liftgate run`.")
    schema = registry.version(max(registry.numbers())).load_policy().schema
    measured = []
    with ExitStack() as stack:
        log = stack.enter_context(todays_log(project, config))
        folders = stack.enter_context(watched_folders(project, config))
        tables = _scored_files([log, *folders], config)
        found = Selection.of((SentList.read(each, config.data, schema) for each in tables), period)
        for number, lists in sorted(found.counted.items()):
            rows = sum(int(keep.sum()) for _, keep in lists)
            lists.sort(key=lambda entry: natural_order(entry[0].table.files[0].name))
            parts = (sent.tables(keep, place) for place, (sent, keep) in enumerate(lists, start=1))
            with gathered(parts) as folder:
                try:
                    policy = registry.version(number).load_policy()
                    measured.append(_of_version(number, policy, folder, config, found))
                except NotEstimableError as error:
                    found.not_counted[f"those of version {number}. {error}"] += rows
    if not measured:
        reasons = [f"{rows:,} rows: {why}" for why, rows in (+found.not_counted).items()]
        raise NotEstimableError(
            "No earnings can be measured. "
            + (" ".join(reasons) or "No list was sent in that period, or none was found.")
            + " Score with --explore, and put each scored file with its outcomes in data.path or "
            "monitor.folder, or set data.events."
        )
    unit = DecisionTerms.of_settings(config.to_json()).gain_unit
    result = Earnings(unit, tuple(measured), dict(+found.not_counted))
    write_json(project.reports / "earnings.json", result.to_json())
    return result


def _scored_files(paths: list[Path], config: Config) -> Iterator[Table]:
    for path in paths:
        for file in open_table(path, config.data, config.data.features).files:
            table = Table((file,))
            if is_scored(table) and any(map(len, table.chunks())):
                yield table


def _of_version(
    number: int, policy: Policy, folder: Path, config: Config, found: Selection
) -> VersionEarnings:
    # Every sending was drawn afresh, to whomever it went and whichever arms are still in use.
    unset = {"arms": None, "id": None, "repeated_ids": "fail"}
    files = open_table(folder).files
    strata = config.data.strata
    is_named = strata and all(find_column(strata, file.schema.names) is not None for file in files)
    data = config.data.model_copy(update=unset | {"strata": strata if is_named else LIST})
    # An arm that params.yaml no longer prices cost what its version says.
    costs = {
        policy.arms[place]: cost
        for settings in (policy.economics.settings, config.policy)
        for arm, cost in settings.costs.items()
        if (place := match_label(arm, policy.arms)) is not None
    }
    prices = PolicySettings(outcome_value=config.policy.outcome_value, costs=costs)
    context = ExtraColumns(prices.extra_columns.context) | ExtraColumns(
        policy.economics.extra_columns.context
    )
    sent = read_wave(policy, folder, data, data.outcome, context, as_sent=True)
    audit = sent.audit
    found.not_counted["they are younger than data.outcome_window."] += audit.rows_too_young
    blank = audit.blank_outcomes.get(data.outcome, 0) - audit.outcomes_set_to_zero
    found.not_counted["their outcome is blank."] += blank
    found.not_counted["they could only get one arm."] += audit.rows_with_certain_arm
    gain = gain_of_sending(sent, Economics.of(prices, policy.arms))
    return VersionEarnings(number, sent.rows, gain)
