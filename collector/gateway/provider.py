"""A tracer provider for evidence: it keeps every span whole, and sends it at once."""

from urllib.parse import urlsplit

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter
from opentelemetry.sdk.trace.sampling import ALWAYS_ON

from spangate.collector.errors import InputError
from spangate.collector.gateway.context import TaskSpanProcessor
from spangate.collector.gateway.kafka_exporter import KafkaSpanExporter
from spangate.collector.gateway.recorder import Recorder
from spangate.collector.kafka.settings import DEFAULT_TOPIC

_DELAY_MS = 50
_BATCH = 256
_QUEUE = 16_384


def connect(destination: str | SpanExporter, service: str) -> Recorder:
    """Record as `service`, to `http(s)://HOST:PORT`, `kafka://BOOTSTRAP/TOPIC` or any exporter.

    The global provider is left alone. The environment's sampler, span limits and batch delay are ignored.
    """
    exporter = _exporter(destination) if isinstance(destination, str) else destination
    unset = SpanLimits.UNSET
    provider = TracerProvider(
        sampler=ALWAYS_ON,  # also under a caller whose traceparent says "not sampled"
        resource=Resource.create({"service.name": service}),
        span_limits=SpanLimits(
            max_span_attributes=unset, max_attribute_length=unset, max_span_attribute_length=unset
        ),
    )
    provider.add_span_processor(TaskSpanProcessor())
    provider.add_span_processor(
        BatchSpanProcessor(
            exporter, max_queue_size=_QUEUE, schedule_delay_millis=_DELAY_MS, max_export_batch_size=_BATCH
        )
    )
    return Recorder(provider)


def _exporter(destination: str) -> SpanExporter:
    scheme, _, rest = destination.strip().partition("://")
    host, _, path = rest.partition("/")
    if host and scheme.lower() == "kafka":
        return KafkaSpanExporter(host, path.strip("/") or DEFAULT_TOPIC)
    if host and scheme.lower() in ("http", "https"):
        url = urlsplit(destination.strip())
        path = url.path.rstrip("/").removesuffix("/v1/traces") + "/v1/traces"
        return OTLPSpanExporter(url._replace(path=path).geturl())
    raise InputError(
        "a destination is written http://HOST:PORT, https://HOST:PORT or kafka://BOOTSTRAP/TOPIC"
    )
