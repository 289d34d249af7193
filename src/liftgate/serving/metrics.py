"""What the service tells Prometheus."""

from collections import Counter
from collections.abc import Callable, Iterator

from prometheus_client import Histogram, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from liftgate.serving.decider import Decider, Tally

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)


class Metrics:
    """Counts are plain numbers until they are asked for, which costs a request least."""

    def __init__(
        self, decider: Callable[[], Decider], failing: Callable[[], dict[str, bool]]
    ) -> None:
        self._decider, self._failing = decider, failing
        self.statuses: Counter[int] = Counter({200: 0})
        self.assignments = Tally()
        self.seconds = Histogram(
            "liftgate_request_seconds", "Time to answer /assign.", buckets=_SECONDS, registry=None
        )
        self._process = ProcessCollector(registry=None)

    def collect(self) -> Iterator[Metric]:
        decider, failing = self._decider(), self._failing()
        requests = CounterMetricFamily(
            "liftgate_requests", "Requests to /assign.", labels=["status"]
        )
        for status, count in self.statuses.items():
            requests.add_metric([str(status)], count)
        assignments = CounterMetricFamily(
            "liftgate_assignments", "People answered.", labels=["policy_version", "arm"]
        )
        for (version, arm), count in self.assignments.items():
            assignments.add_metric([str(version or 0), arm], count)
        problems = GaugeMetricFamily("liftgate_problem", "1 while a job fails.", labels=["name"])
        for name, is_failing in failing.items():
            problems.add_metric([name], is_failing)
        yield from (requests, assignments, problems, *self.seconds.collect())
        yield GaugeMetricFamily(
            "liftgate_degraded", "1 while any job fails.", any(failing.values())
        )
        yield GaugeMetricFamily("liftgate_policy_version", "0 for none.", decider.version or 0)
        yield from self._process.collect()
