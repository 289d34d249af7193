"""The dashboard's pages by address. A server and a folder of files hold the same ones."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING

from liftgate.core.errors import SettingsError
from liftgate.core.storage import write_text
from liftgate.dashboard import listings
from liftgate.dashboard.records import Records
from liftgate.dashboard.status import Status, as_guardrail, parts_of
from liftgate.dashboard.timeline import MARKS_LEGEND
from liftgate.dashboard.trends import batch_charts, list_charts
from liftgate.monitoring.history import MonitoredBatch
from liftgate.project.folder import Project
from liftgate.report.page import library, render
from liftgate.report.version import VersionView
from liftgate.stages.decision import report_of

if TYPE_CHECKING:
    from liftgate.dashboard.comparison import Comparisons

# Pairs grow with the square, so files hold those of the latest versions and the champion.
_MOST_COMPARED_IN_FILES = 15
# Marks a folder as one that `write` may replace pages in.
_MARKER = ".liftgate-dashboard"


class NoSuchPageError(LookupError):
    pass


@dataclass(frozen=True)
class Site:
    project: Project
    is_live: bool = True
    # Kept from one page to the next, since a record never changes.
    known_batches: dict[str, MonitoredBatch] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.project.root.name

    def page(self, address: str) -> str:
        """As the project stands now."""
        return Pages(self).at(address)

    def write(self, folder: Path) -> None:
        """Write every page, from index.html, in the place of any that an earlier call wrote."""
        if folder.exists() and not (folder / _MARKER).exists() and any(folder.iterdir()):
            raise SettingsError(f"{folder} holds other files. Give --output a new or empty folder.")
        pages, marker = Pages(self), folder / _MARKER
        addresses = list(pages.addresses())
        earlier = marker.read_text().split() if marker.exists() else []
        write_text(marker, "\n".join(dict.fromkeys([*earlier, *addresses])))
        for address in addresses:
            write_text(folder / address, pages.at(address))
        for path in folder.iterdir():
            if path.name in earlier and path.name not in addresses:
                path.unlink()


class Pages:
    """The site at one moment."""

    def __init__(self, site: Site) -> None:
        self.site, self.records = site, Records(site.project, site.known_batches)

    def addresses(self) -> Iterator[str]:
        yield from ("index.html", "over-time.html", "versions.html", "lists.html", "plotly.js")
        yield from (f"version-{number}.html" for number in self._intact)
        yield from (f"compare-{a}-{b}.html" for a, b in combinations(self._comparable, 2))
        yield from map(listings.list_address, self.records.statement["lists"])
        for batch in self.records.batches.values():
            yield f"batch-{batch.id}.html"
            if self.records.monitoring.widgets(batch):
                yield f"evidently-{batch.id}.html"
        yield from ["evidently.js"] * bool(self.records.batches)

    def at(self, address: str) -> str:
        records, found = self.records, re.fullmatch(r"(over-time|[a-z]+)-?(.*)\.(html|js)", address)
        match found and found.groups():
            case ("plotly" | "evidently" as package, "", "js"):
                return library(package)
            case ("index", "", "html"):
                status = Status(records)
                return self._render("now", "index", plotly=bool(status.chart), status=status)
            case ("over-time", "", "html"):
                return self._over_time()
            case ("versions", "", "html"):
                return self._render("versions", "versions", comparable=self._comparable)
            case ("lists", "", "html"):
                return self._render("lists", "lists")
            case ("version", number, "html"):
                return self._version(self._number(number))
            case ("compare", pair, "html"):
                return self._compare(sorted(map(self._number, pair.partition("-")[::2])))
            case ("list", _, "html"):
                for sent in records.statement["lists"]:
                    if listings.list_address(sent) == address:
                        return self._render("list", "lists", sent=sent)
            case ("batch" | "evidently" as page, key, "html") if batch := records.batches.get(key):
                widgets = records.monitoring.widgets(batch)
                content = {"batch": batch, "healths": parts_of(batch), "widgets": widgets}
                return self._render(page, "lists", as_guardrail=as_guardrail, **content)
        raise NoSuchPageError

    def _render(self, page: str, tab: str, **content: object) -> str:
        shared = {"site": self.site, "records": self.records, "listings": listings, "plotly": False}
        return render(f"dashboard/{page}.html", tab=tab, marks=MARKS_LEGEND, **shared | content)

    def _over_time(self) -> str:
        records, batches = self.records, list(self.records.real_batches())[::-1]
        lists = list(list_charts(records.sent_lists, records)) if records.sent_lists else []
        charts = list(batch_charts(batches, records.history.events)) if batches else []
        return self._render("over_time", "over-time", plotly=True, lists=lists, batches=charts)

    def _version(self, number: int) -> str:
        if run := report_of(self.site.project, number):
            return self._render("report", "versions", plotly=True, run=run, number=number)
        view = VersionView.of(self.records.registry.version(number).record)
        return self._render("version", "versions", described=view, number=number)

    def _compare(self, pair: list[int]) -> str:
        changes, note = self._comparisons.of(*pair)
        content = {"changes": changes, "note": note, "pair": pair, "comparable": self._comparable}
        return self._render("compare", "versions", **content)

    def _number(self, written: str) -> int:
        if written not in map(str, self.records.registry.numbers()):
            raise NoSuchPageError
        return int(written)

    @cached_property
    def _comparisons(self) -> "Comparisons":
        # No other page needs the learners, which are slow to import.
        from liftgate.dashboard.comparison import Comparisons

        return Comparisons(self.records)

    @cached_property
    def _intact(self) -> list[int]:
        return [version.number for version in self.records.registry.versions()]

    @property
    def _comparable(self) -> list[int]:
        if self.site.is_live:
            return self._intact
        return sorted({*self._intact[-_MOST_COMPARED_IN_FILES:], *self.records.history.in_use})
