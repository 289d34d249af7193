"""The dashboard's pages by address. A server and a folder of files hold the same ones."""

import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from functools import cached_property
from itertools import combinations
from pathlib import Path

from liftgate.core.errors import SettingsError
from liftgate.core.storage import write_text
from liftgate.dashboard import listings
from liftgate.dashboard.comparison import Comparisons
from liftgate.dashboard.records import Records
from liftgate.dashboard.status import Status, as_guardrail, parts_of
from liftgate.dashboard.timeline import MARKS_LEGEND
from liftgate.dashboard.trends import BatchTrends, ListTrends
from liftgate.monitoring import evidently_report
from liftgate.monitoring.history import MonitoredBatch
from liftgate.project.folder import Project
from liftgate.report.page import plotly_library, render
from liftgate.report.terms import DecisionTerms
from liftgate.report.version import VersionView
from liftgate.stages.decision import report_of

# Pairs grow with the square, so files hold those of the latest versions and the champion.
_MOST_COMPARED_IN_FILES = 15
# Marks a folder as one that `write` may replace pages in.
_MARKER = ".liftgate-dashboard"
# Evidently's page has no such rule of its own, and a name in it could be Markdown for an image.
_OFFLINE = (
    '<meta http-equiv="Content-Security-Policy" content="default-src \'none\'; '
    "img-src data: blob:; font-src data:; style-src 'unsafe-inline'; "
    "script-src 'self' file: 'unsafe-inline'\">"
    '<link rel="icon" href="data:,"><title>Evidently</title>'
)


class NoSuchPageError(LookupError):
    pass


@dataclass(frozen=True)
class Site:
    project: Project
    is_live: bool = True
    _known_batches: dict[str, MonitoredBatch] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.project.root.name

    def page(self, address: str) -> str:
        """As the project stands now."""
        return self._pages().at(address)

    def write(self, folder: Path) -> None:
        """Write every page, from index.html, in the place of any that an earlier call wrote."""
        if folder.exists() and not (folder / _MARKER).exists() and any(folder.iterdir()):
            raise SettingsError(f"{folder} holds other files. Give --output a new or empty folder.")
        pages, marker = self._pages(), folder / _MARKER
        addresses = list(pages.addresses())
        earlier = marker.read_text().split() if marker.exists() else []
        write_text(marker, "\n".join(dict.fromkeys([*earlier, *addresses])))
        for address in addresses:
            write_text(folder / address, pages.at(address))
        for path in folder.iterdir():
            if path.name in earlier and path.name not in addresses:
                path.unlink()

    def _pages(self) -> "Pages":
        records = Records(self.project, self._known_batches)
        return Pages(self, records, Comparisons(records))


@dataclass(frozen=True)
class Pages:
    """The site at one moment."""

    site: Site
    records: Records
    comparisons: Comparisons

    def at(self, address: str) -> str:
        routes = {
            r"index\.html": self._now,
            r"over-time\.html": self._over_time,
            r"versions\.html": self._versions,
            r"lists\.html": self._lists,
            r"version-([0-9]{1,9})\.html": self._version,
            r"compare-([0-9]{1,9})-([0-9]{1,9})\.html": self._compare,
            r"(list-\w+\.html)": self._list,
            r"batch-([\w-]+)\.html": self._batch,
            r"evidently-([\w-]+)\.html": self._evidently,
            r"plotly\.js": plotly_library,
            r"evidently\.js": evidently_report.library,
        }
        for pattern, page in routes.items():
            if found := re.fullmatch(pattern, address):
                return str(page(*found.groups()))  # type: ignore[operator]
        raise NoSuchPageError

    def addresses(self) -> Iterator[str]:
        yield from ("index.html", "over-time.html", "versions.html", "lists.html", "plotly.js")
        yield from (f"version-{number}.html" for number in self._intact)
        yield from (f"compare-{a}-{b}.html" for a, b in combinations(self._comparable(), 2))
        yield from map(listings.list_address, self.records.statement["lists"])
        for batch in self.records.batches.values():
            yield f"batch-{batch.id}.html"
            if self.records.monitoring.widgets(batch):
                yield f"evidently-{batch.id}.html"
        yield from ["evidently.js"] * bool(self.records.batches)

    @cached_property
    def _intact(self) -> list[int]:
        return [version.number for version in self.records.registry.versions()]

    def _comparable(self) -> list[int]:
        numbers = self._intact
        if self.site.is_live:
            return numbers
        return sorted({*numbers[-_MOST_COMPARED_IN_FILES:], *self.records.history.in_use})

    def _render(self, template: str, tab: str, plotly: bool = False, **content: object) -> str:
        shared = {
            "site": self.site,
            "records": self.records,
            "listings": listings,
            "asdict": asdict,
            "marks": MARKS_LEGEND,
        }
        return render(template, tab=tab, plotly=plotly, **shared, **content)

    def _now(self) -> str:
        status = Status(self.records)
        return self._render("dashboard/now.html", "index", bool(status.charts), status=status)

    def _over_time(self) -> str:
        records, events = self.records, self.records.history.events
        lists = ListTrends(records.sent_lists, events, records)
        batches = BatchTrends(list(records.real_batches())[::-1], events)
        return self._render(
            "dashboard/over_time.html", "over-time", True, lists=lists, batches=batches
        )

    def _versions(self) -> str:
        return self._render("dashboard/versions.html", "versions", comparable=self._comparable())

    def _lists(self) -> str:
        return self._render("dashboard/lists.html", "lists")

    def _version(self, written: str) -> str:
        number = self._number(written)
        if run := report_of(self.site.project, number):
            return self._render("dashboard/report.html", "versions", True, run=run, number=number)
        record = self.records.registry.version(number).record
        terms = DecisionTerms.of_settings(record["lineage"]["settings"])
        view = VersionView(f"version {number}", record, terms, record["metrics"])
        return self._render("dashboard/version.html", "versions", described=view, number=number)

    def _compare(self, *written: str) -> str:
        pair = sorted(map(self._number, written))
        changes, note = self.comparisons.of(*pair)
        content = {"changes": changes, "note": note, "pair": pair, "comparable": self._comparable()}
        return self._render("dashboard/compare.html", "versions", False, **content)

    def _list(self, address: str) -> str:
        for sent in self.records.statement["lists"]:
            if listings.list_address(sent) == address:
                return self._render("dashboard/list.html", "lists", sent=sent)
        raise NoSuchPageError

    def _batch(self, record_id: str) -> str:
        batch = self._monitored(record_id)
        return self._render(
            "dashboard/batch.html",
            "lists",
            batch=batch,
            healths=parts_of(batch),
            as_guardrail=as_guardrail,
            has_report=bool(self.records.monitoring.widgets(batch)),
        )

    def _evidently(self, record_id: str) -> str:
        widgets = self.records.monitoring.widgets(self._monitored(record_id))
        page = evidently_report.report_html(widgets, "evidently.js")
        return page.replace("<head>", f"<head>{_OFFLINE}", 1)

    def _number(self, written: str) -> int:
        if int(written) not in self.records.registry.numbers():
            raise NoSuchPageError
        return int(written)

    def _monitored(self, record_id: str) -> MonitoredBatch:
        if record_id not in self.records.batches:
            raise NoSuchPageError
        return self.records.batches[record_id]
