"""Record tasks, calls, approvals and verdicts from Python. Only the names in `__all__` are public."""

from spangate.collector.gateway.call import Call
from spangate.collector.gateway.context import TaskSpanProcessor
from spangate.collector.gateway.kafka_exporter import KafkaSpanExporter
from spangate.collector.gateway.provider import connect
from spangate.collector.gateway.recorder import Recorder, Task

__all__ = ["Call", "KafkaSpanExporter", "Recorder", "Task", "TaskSpanProcessor", "connect"]
