"""The metrics that are read from the store at each scrape. Every worker reports the same values."""

from collections.abc import Iterator
from importlib.metadata import version
from typing import TYPE_CHECKING

from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from spangate.metrics import MAX_VERSIONS
from spangate.store import halts, rollouts, sources, tasks
from spangate.store.database import Session, StoreError

if TYPE_CHECKING:
    from spangate.service import Service


def gauge(name: str, text: str, *labels: str, value: float | None = None) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"spangate_{name}", text, value, list(labels) if value is None else None)


class Gauges(Collector):
    def __init__(self, service: "Service") -> None:
        self._service = service
        self._version = version("spangate")

    def collect(self) -> Iterator[Metric]:
        service = self._service
        info = gauge("build_info", "The version of spangate.", "spangate_version")
        info.add_metric([self._version], 1)
        lag = gauge(
            "consumer_lag_records", "Records still to read, in this worker's partitions.", "partition"
        )
        for partition, records in service.consumer.progress.lag.items() if service.consumer else ():
            lag.add_metric([str(partition)], records)
        yield from (info, lag)
        yield gauge("ready", "1 if /readyz passes.", value=not service.problems())
        try:
            with service.database.read() as db:
                stored = list(self._stored(db))
        except StoreError:
            stored = []  # absent, rather than a 0 that would read as "not halted"
        yield from stored

    def _stored(self, db: Session) -> Iterator[Metric]:
        halted = gauge("gate_halted", "1 while the version or a rollout of it is halted.", "agent", "version")
        stopped = halts.halted_versions(db)
        for labels in sorted(stopped | {(r.agent, r.version) for r in rollouts.recent(db, MAX_VERSIONS)}):
            halted.add_metric(labels, labels in stopped)
        yield halted
        yield gauge("open_tasks", "Tasks that have not yet closed or paused.", value=tasks.count_running(db))
        behind = gauge("consumer_lag_seconds", "Age of the last moment up to which all partitions are read.")
        if (read_to := sources.read_to(db)) is not None:
            behind.add_metric([], max(0, self._service.clock() - (read_to or self._service.started)))
        yield behind
        unattributed = halts.count_unattributed(db)
        yield gauge("unattributed_findings", "Critical findings of no known version.", value=unattributed)
