"""OTLP export requests in protobuf."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError
from opentelemetry.proto.common.v1 import common_pb2
from opentelemetry.proto.resource.v1 import resource_pb2
from opentelemetry.proto.trace.v1 import trace_pb2

from spangate.collector.errors import InputError
from spangate.collector.spans import Attributes, Decoded, Span, has_remote_parent
from spangate.collector.values import packed

_MAX_KEYS = 10_000


def _lenient_classes(*opaque: str) -> list[Any]:
    """OTLP's own messages, with every string and the `opaque` fields left as bytes.

    The stock classes refuse a whole request for one invalid character or one broken span. These let us
    replace the first and skip the second, and spend nothing on the text of attributes that nobody reads.
    """
    pool = descriptor_pool.DescriptorPool()
    for module in (common_pb2, resource_pb2, trace_pb2):
        file = descriptor_pb2.FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
        for message in [*file.message_type, *(n for m in file.message_type for n in m.nested_type)]:
            for field in message.field:
                if field.type == field.TYPE_STRING or field.name in opaque:
                    field.type = field.TYPE_BYTES
                    field.ClearField("type_name")
        pool.Add(file)
    # TracesData has the wire form of ExportTraceServiceRequest.
    stock = (trace_pb2.TracesData, trace_pb2.Span, resource_pb2.Resource)
    return [
        message_factory.GetMessageClass(pool.FindMessageTypeByName(c.DESCRIPTOR.full_name)) for c in stock
    ]


_Request, _Span, _Resource = _lenient_classes("spans", "resource")
_, _ShallowSpan, _ = _lenient_classes("attributes", "events")


class ProtoDecoder:
    """Decodes requests, keeping only the span attributes that `wanted` accepts."""

    def __init__(self, wanted: Callable[[str], bool] = lambda key: True) -> None:
        self._wanted = wanted
        self._keys: dict[bytes, str] = {}  # "" for a key that is not wanted

    def decode(self, data: bytes) -> Decoded:
        decoded = Decoded()
        try:
            request = _Request.FromString(data)
            if data and not request.resource_spans:
                raise InputError("not OTLP traces: the protobuf message has no resource spans")
            for group in request.resource_spans:
                resource = _resource(group.resource)
                for scope in group.scope_spans:
                    for raw in scope.spans:
                        try:
                            decoded.spans.append(self._span(_Span.FromString(raw), resource))
                        except (DecodeError, ValueError):
                            self._salvage(raw, resource, decoded)
        except DecodeError:
            raise InputError("not OTLP traces: the protobuf is corrupt or cut off") from None
        return decoded

    def _salvage(self, raw: bytes, resource: Attributes, decoded: Decoded) -> None:
        """An attribute or an event that cannot be read must not take the tool's name with it."""
        try:
            shallow = _ShallowSpan.FromString(raw)
            parts = [_ShallowSpan(attributes=[item]) for item in shallow.attributes]
            parts += [_ShallowSpan(events=[item]) for item in shallow.events]
            del shallow.attributes[:], shallow.events[:]
            span = _Span.FromString(shallow.SerializeToString())
            for part in parts:
                with suppress(DecodeError):
                    span.MergeFrom(_Span.FromString(part.SerializeToString()))
            decoded.spans.append(self._span(span, resource))
            decoded.spans[-1].damaged = True
        except (DecodeError, ValueError) as error:
            decoded.rejected.append(f"a span cannot be read: {error}")

    def _span(self, span: Any, resource: Attributes) -> Span:
        trace_id, span_id, parent_id = span.trace_id, span.span_id, span.parent_span_id
        if len(trace_id) != 16 or len(span_id) != 8 or not any(trace_id) or not any(span_id):
            raise ValueError("it needs a trace id of 16 bytes and a span id of 8, not all zero")
        parent_id = parent_id.hex() if any(parent_id) else None
        keys, attributes = self._keys, {}
        for pair in span.attributes:
            key = keys.get(pair.key)
            if key is None:
                key = self._learn(pair.key)
            if key:
                value = pair.value
                text = value.string_value
                attributes[key] = text.decode("utf-8", "replace") if text else _value(value)
        status = span.status
        events = span.events if attributes else None  # no dialect knows a span by its events alone
        error = status.code == 2
        return Span(
            trace_id.hex(),
            span_id.hex(),
            parent_id,
            _text(span.name),
            span.start_time_unix_nano,
            span.end_time_unix_nano,
            error,
            _text(status.message) if error else "",
            has_remote_parent(span.flags),
            attributes,
            [(_text(event.name), _pairs(event.attributes)) for event in events] if events else [],
            resource,
            span.dropped_attributes_count,
            span.kind == 2,
            "" if parent_id else _text(span.trace_state),
        )

    def _learn(self, raw: bytes) -> str:
        key = _text(raw)
        if not self._wanted(key):
            key = ""
        if len(self._keys) < _MAX_KEYS and len(raw) < 256:
            self._keys[raw] = key
        return key


def pieces(data: bytes, limit: int) -> Iterator[bytes]:
    """The same spans as requests of one scope each, cut further where one is over `limit` bytes."""
    try:
        request = _Request.FromString(data)
    except DecodeError:
        raise InputError("not OTLP traces: the protobuf is corrupt or cut off") from None
    if not request.resource_spans:
        raise InputError("not OTLP traces: the protobuf message has no resource spans")
    for group in request.resource_spans:
        for scope in group.scope_spans:
            for spans in packed(scope.spans, limit - len(group.resource)):
                piece = _Request()
                copy = piece.resource_spans.add(resource=group.resource, schema_url=group.schema_url)
                copy.scope_spans.add(scope=scope.scope, schema_url=scope.schema_url, spans=spans)
                yield piece.SerializeToString()


def _resource(raw: bytes) -> Attributes:
    # A process sends the same resource with every request.
    return _known_resource(raw) if len(raw) < 8192 else _known_resource.__wrapped__(raw)


@lru_cache(maxsize=1024)
def _known_resource(raw: bytes) -> Attributes:
    return _pairs(_Resource.FromString(raw).attributes)


def _pairs(pairs: Iterable[Any]) -> Attributes:
    return {_text(pair.key): _value(pair.value) for pair in pairs}


def _value(value: Any) -> Any:
    match kind := value.WhichOneof("value"):
        case "int_value" | "bool_value" | "double_value":
            return getattr(value, kind)
        case "string_value" | "bytes_value":
            return _text(getattr(value, kind))
        case "array_value":
            return [_value(item) for item in value.array_value.values]
        case "kvlist_value":
            return _pairs(value.kvlist_value.values)
    return None


def _text(raw: bytes) -> str:
    return raw.decode("utf-8", "replace")
