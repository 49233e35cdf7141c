"""The metrics that need no reference, for Prometheus. They are plain numbers until a scrape."""

from collections.abc import Iterator
from operator import add

from prometheus_client.core import CounterMetricFamily
from prometheus_client.registry import Collector, CollectorRegistry

from spangate.pipeline.step import Closure
from spangate.scorer.metrics.conduct import Conduct, conduct, takeover_test

Labels = tuple[str, str]  # agent and version, which the caller keeps few

_ZERO = (0,) * len(Conduct._fields)
_COUNTERS = {  # by the field of Conduct
    "steps": ("steps", "Calls of live tasks, in any state, when they first close."),
    "well_formed": ("well_formed_calls", "Steps whose arguments could be read."),
    "malformed": ("malformed_calls", "Steps that did not succeed, and whose arguments are no JSON object."),
    "redundant": ("redundant_calls", "Steps that repeat a successful call, with no other result."),
    "errors": ("failed_calls", "Steps that ran and failed."),
    "recovered": ("recovered_calls", "Failed calls after which their tool succeeded."),
    "takeover": ("human_takeovers", "Live tasks that were handed to a person."),
}


class TrajectoryMetrics(Collector):
    def __init__(self, registry: CollectorRegistry) -> None:
        self._counts: dict[Labels, tuple[int, ...]] = {}
        self.use([])
        registry.register(self)

    def use(self, takeover_tools: list[str]) -> None:
        self._hands_over = takeover_test(takeover_tools)

    def declare(self, labels: Labels) -> None:
        self._counts.setdefault(labels, _ZERO)

    def record(self, labels: Labels, closure: Closure) -> None:
        """At its first closure a task's new calls are all its calls. Later ones are not counted."""
        if closure.new_calls and closure.previous is None and not closure.verdict.shadow:
            counts = conduct(closure.new_calls, self._hands_over)
            self._counts[labels] = tuple(map(add, self._counts.get(labels, _ZERO), counts))

    def collect(self) -> Iterator[CounterMetricFamily]:
        counts = self._counts.copy()  # another thread records
        for index, field in enumerate(Conduct._fields):
            name, text = _COUNTERS[field]
            family = CounterMetricFamily(f"spangate_{name}", text, labels=["agent", "version"])
            for labels, values in counts.items():
                family.add_metric(labels, values[index])
            yield family
