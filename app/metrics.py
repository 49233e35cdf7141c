"""Prometheus metrics. Counters count this process's work; the gate itself never reads them."""

from collections.abc import Iterable
from typing import Any

import prometheus_client as prom
from prometheus_client import Counter, Histogram

from spangate.config import Config
from spangate.pipeline.step import Closure, Report
from spangate.scorer.findings import BUILT_IN, OF_CASES
from spangate.trajectory_metrics import TrajectoryMetrics

OTHER = "__other__"
UNKNOWN = "__unknown__"
MAX_VERSIONS = 200
MAX_TOOLS = 2000  # pairs of a version and a tool
MAX_SLICES = 1000  # pairs of a version and a slice
SHARE = 10  # one version gets a tenth of either, so that a model which invents tools leaves room for the rest

OUTCOMES = ("success", "failure", "unverified")
_RESULTS = ("ok", "error", "unknown", "denied", "not-run")
_TASK_SECONDS = (
    *(0.1, 0.25, 0.5, 0.75, 1, 1.5, 2, 3, 5, 7.5, 10, 15, 20, 30, 45),
    *(60, 90, 120, 180, 300, 600, 900, 1800),
)
_TOOL_SECONDS = (0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)
_DELAY_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300)
_HALT_CODES = ("critical", "manual", "regression", "floor", "latency", "cost", "deadline")

Labels = tuple[str, str]  # agent and version


class _Version:
    """One version's series. They exist at zero from its first span, so that a first increment shows."""

    def __init__(self, metrics: "Metrics", labels: Labels) -> None:
        self.labels = labels
        metrics.trajectories.declare(labels)
        self.tasks = {outcome: metrics.tasks.labels(*labels, outcome) for outcome in OUTCOMES}
        self.shadows = {outcome: metrics.shadows.labels(*labels, outcome) for outcome in OUTCOMES}
        self.duration = metrics.duration.labels(*labels)
        self.cost = metrics.cost.labels(*labels)
        self.costed = metrics.costed.labels(*labels)
        self.tokens = [metrics.tokens.labels(*labels, direction) for direction in ("input", "output")]
        self.tools: dict[str, tuple[dict[str, Counter], Histogram]] = {}
        self.slices: dict[str, dict[str, Counter]] = {}
        for old in OUTCOMES:
            for new in set(OUTCOMES) - {old}:
                metrics.revisions.labels(*labels, old, new)
        for code in _HALT_CODES:
            metrics.halts.labels(*labels, code)
        self.declare_rules(metrics)

    def declare_rules(self, metrics: "Metrics") -> None:
        policy = metrics.config.of(self.labels[0])
        rules = {(rule, policy.severity(rule)) for rule in BUILT_IN} | {("budget", "unverified")}
        rules |= {(rule.id, severity) for rule in policy.rules for severity in (rule.severity, "unverified")}
        rules |= set(OF_CASES.items() if metrics.config.cases else ())
        for rule, severity in rules:
            metrics.findings.labels(*self.labels, rule, severity)


class Metrics:
    def __init__(self, config: Config) -> None:
        prom.disable_created_metrics()  # type: ignore[no-untyped-call]
        self.config = config
        self.registry = prom.CollectorRegistry()
        prom.ProcessCollector(registry=self.registry)
        self.trajectories = TrajectoryMetrics(self.registry)
        own = ("agent", "version")
        self.tasks = self._counter("tasks", "Live tasks, counted when they first close.", *own, "outcome")
        self.shadows = self._counter("shadow_tasks", "Shadow tasks, when they first close.", *own, "outcome")
        self.sliced = self._counter("slice_tasks", "Live tasks that name a slice.", *own, "slice", "outcome")
        self.revisions = self._counter(
            "task_revisions", "Outcomes that late spans changed.", *own, "from", "to"
        )
        self.findings = self._counter("findings", "Findings, shadows' included.", *own, "rule", "severity")
        self.halts = self._counter("halts", "Times that a version or a rollout was halted.", *own, "code")
        self.cost = self._counter("task_cost_usd", "Cost of live tasks, in US dollars.", *own)
        self.costed = self._counter("tasks_with_cost", "Live tasks whose cost is known.", *own)
        self.tokens = self._counter("tokens", "Model tokens of live tasks.", *own, "direction")
        self.calls = self._counter(
            "tool_calls", "Calls of live tasks, when they close.", *own, "tool", "result"
        )
        self.duration = self._histogram("task_duration", "Latency of live tasks.", _TASK_SECONDS, *own)
        self.tool_duration = self._histogram("tool_duration", "Executed calls.", _TOOL_SECONDS, *own, "tool")
        self.store_delay = self._histogram(
            "ingest_delay",
            "From receiving spans to storing them, and any halt that they cause.",
            _DELAY_SECONDS,
        )
        self.verdict_delay = self._histogram(
            "verdict_delay", "From a task's last span to its verdict, settle included.", _TASK_SECONDS
        )
        self.spans = {
            kind: self._counter(name, text)
            for kind, name, text in (
                ("stored", "spans", "Spans stored."),
                ("duplicate", "duplicate_spans", "Spans that were delivered again."),
                ("late", "late_spans", "Spans that reopened a closed task."),
                ("dropped", "dropped_spans", "Spans past the limit of a task, which is then unverified."),
                ("malformed", "malformed_spans", "Spans of which only a part could be understood."),
                ("span", "unreadable_spans", "Spans that could not be read, in records that could."),
                ("record", "unreadable_records", "Kafka records and requests that could not be read."),
                ("gap", "kafka_gaps", "Times that Kafka had deleted offsets before they were read."),
                ("refused", "overload_refusals", "Requests refused with a plea to retry."),
            )
        }
        self.gateway_spans = self._counter("gateway_spans", "Spans received from each gateway.", "gateway")
        self._versions: dict[Labels, _Version] = {}
        self._tool_count = self._slice_count = 0
        self.use(config)

    def use(self, config: Config) -> None:
        self.trajectories.use(config.takeover_tools)
        self.config = config
        for gateway in config.gateways:
            self.gateway_spans.labels(gateway)
        for series in list(self._versions.values()):
            series.declare_rules(self)

    def declare(self, versions: Iterable[Labels]) -> None:
        for agent, version in versions:
            self._version(agent, version)

    def record(self, report: Report) -> None:
        for kind, count in report.spans.items():
            self.spans[kind].inc(count)
        self.declare((source.agent, source.version) for source in report.sighted)
        for verdict, finding in report.findings:
            labels = self._version(verdict.agent, finding.version).labels
            exemplar = _exemplar(verdict.id)
            self.findings.labels(*labels, finding.rule, finding.severity).inc(exemplar=exemplar)
        for closure in report.closures:
            self._closed(closure)
        for halt in report.halts:
            # Never capped: a halt must be seen under its own name.
            self.halts.labels(halt.agent, halt.version, halt.code).inc(exemplar=_exemplar(halt.task))

    def _closed(self, closure: Closure) -> None:
        verdict, outcome = closure.verdict, closure.verdict.outcome or ""
        series = self._version(verdict.agent, verdict.version)
        self.trajectories.record(series.labels, closure)
        self.verdict_delay.observe(closure.delay)
        if verdict.shadow:
            series.shadows[outcome].inc(closure.previous is None)
            return
        for call in closure.new_calls:
            results, duration = self._tool(series, call.tool)
            results["denied" if call.denied else call.outcome or "not-run"].inc()
            if call.state == "executed" and 0 < call.start < call.end:
                duration.observe((call.end - call.start) / 1e9)
        if closure.previous is not None:
            if closure.previous != outcome:
                self.revisions.labels(*series.labels, closure.previous, outcome).inc()
            return
        series.tasks[outcome].inc()
        if verdict.slice:
            self._slice(series, verdict.slice)[outcome].inc()
        if verdict.latency_ms is not None:
            series.duration.observe(verdict.latency_ms / 1000, _exemplar(verdict.id))
        if verdict.cost_microusd is not None:
            series.cost.inc(verdict.cost_microusd / 1e6)
            series.costed.inc()
        for counter, tokens in zip(series.tokens, (verdict.input_tokens, verdict.output_tokens), strict=True):
            if tokens:
                counter.inc(tokens)

    def _version(self, agent: str | None, version: str | None) -> _Version:
        labels = (agent or UNKNOWN, version or UNKNOWN)
        if labels not in self._versions:
            # Names that the config does not know get half of the room, so they cannot crowd out the rest.
            configured = agent in self.config.agents
            if len(self._versions) >= (MAX_VERSIONS if configured else MAX_VERSIONS // 2):
                labels = (labels[0] if configured else OTHER, OTHER)
            if labels not in self._versions:
                self._versions[labels] = _Version(self, labels)
        return self._versions[labels]

    def _tool(self, series: _Version, tool: str) -> tuple[dict[str, Counter], Histogram]:
        if tool not in series.tools and _full(len(series.tools), self._tool_count, MAX_TOOLS):
            tool = OTHER
        if tool not in series.tools:
            self._tool_count += 1
            results = {result: self.calls.labels(*series.labels, tool, result) for result in _RESULTS}
            series.tools[tool] = results, self.tool_duration.labels(*series.labels, tool)
        return series.tools[tool]

    def _slice(self, series: _Version, name: str) -> dict[str, Counter]:
        if name not in series.slices and _full(len(series.slices), self._slice_count, MAX_SLICES):
            name = OTHER
        if name not in series.slices:
            self._slice_count += 1
            series.slices[name] = {o: self.sliced.labels(*series.labels, name, o) for o in OUTCOMES}
        return series.slices[name]

    def _counter(self, name: str, text: str, *labels: str) -> Counter:
        return Counter(f"spangate_{name}", text, labels, registry=self.registry)

    def _histogram(self, name: str, text: str, buckets: Any, *labels: str) -> Histogram:
        return Histogram(f"spangate_{name}_seconds", text, labels, registry=self.registry, buckets=buckets)


def _full(own: int, total: int, limit: int) -> bool:
    return total >= limit or own >= limit // SHARE


def _exemplar(task: str | None) -> dict[str, str] | None:
    # OpenMetrics allows 128 characters. Prometheus does not unescape these, and fails a scrape on a NUL.
    plain = task and len(task) <= 120 and task.isprintable() and '"' not in task and "\\" not in task
    return {"task": task} if task and plain else None
