"""From the bytes of one export request to events. Every source goes through here."""

import re
from collections.abc import Iterable
from typing import Literal

import msgspec

from spangate.collector import attributes, otlp_json
from spangate.collector.attributes import as_name
from spangate.collector.dialects import DIALECTS
from spangate.collector.errors import InputError
from spangate.collector.events import Event, Proposal
from spangate.collector.otlp_proto import ProtoDecoder
from spangate.collector.spans import Attributes, Decoded, Span
from spangate.collector.values import MAX_ARGUMENTS, MAX_TEXT, as_text, clip

Encoding = Literal["protobuf", "json"]

_JSON_START = re.compile(rb"(\xef\xbb\xbf)?\s*[{\[]")
_WRONG_SHAPE = (AttributeError, LookupError, OverflowError, RecursionError, TypeError, ValueError)


class Batch(msgspec.Struct):
    """The events of one record, and why each of its other spans could not be read."""

    events: list[Event]
    rejected: list[str]


class Reader:
    def __init__(self) -> None:
        keys = frozenset(attributes.FIELDS).union(*(d.markers | d.keys for d in DIALECTS))
        prefixes = tuple(prefix for dialect in DIALECTS for prefix in dialect.prefixes)
        self._proto = ProtoDecoder(lambda key: key in keys or key.startswith(prefixes))

    def read(self, data: bytes, encoding: Encoding | None = None) -> Batch:
        """Raises InputError if nothing in the record can be read."""
        decoded = self._decode(data, encoding)
        return Batch(self.events(decoded.spans), decoded.rejected)

    def events(self, spans: Iterable[Span]) -> list[Event]:
        events = []
        resource: Attributes | None = None
        for span in spans:
            if span.resource is not resource:
                resource = span.resource
                origin = _origin(resource)
            events.append(_event(span, origin))
        return events

    def _decode(self, data: bytes, encoding: Encoding | None) -> Decoded:
        if encoding == "protobuf" or (encoding is None and not _JSON_START.match(data)):
            return self._proto.decode(data)
        try:
            return otlp_json.decode(data)
        except InputError as json_error:
            # A protobuf request begins with the byte of a newline, and its length may be that of "{".
            if encoding is None and data.startswith(b"\n"):
                try:
                    return self._proto.decode(data)
                except InputError:
                    pass
            raise json_error


def _origin(resource: Attributes) -> Event:
    """What every span of a resource has in common."""
    origin = Event("", "")
    origin.service = as_name(resource.get("service.name"))
    origin.service_version = as_name(resource.get("service.version"))
    attributes.read({key: resource.get(key) for key in attributes.RESOURCE_KEYS}, origin)
    return origin


def _event(span: Span, origin: Event) -> Event:
    event = Event(
        span.trace_id,
        span.span_id,
        span.parent_id,
        span.name[:120],
        span.start,
        span.end,
        span.error,
        span.remote_parent,
        origin.service,
        origin.service_version,
        agent=origin.agent,
        version=origin.version,
        shadow=origin.shadow,
        invalid=origin.invalid,
    )
    keys = span.attributes.keys()
    for dialect in DIALECTS:
        if not keys.isdisjoint(dialect.markers):
            try:
                dialect.read(span, event)
            except _WRONG_SHAPE:
                event.malformed = True
    attributes.read(span.attributes, event)
    if event.kind == "tool" and event.error and not event.output:
        event.output = span.status_message or None
    _bound(event)
    return event


def _bound(event: Event) -> None:
    """Give every field that a dialect copied its type and its size limit, so that the store can read it."""
    for field in ("tool", "call_id", "model", "agent_name", "agent_version", "conversation"):
        if (value := getattr(event, field)) is not None:
            setattr(event, field, as_name(value))
    for field in ("request", "output", "reasoning", "result"):
        if (value := getattr(event, field)) is not None and (type(value) is not str or len(value) > MAX_TEXT):
            setattr(event, field, clip(as_text(value) or ""))
    if event.args is not None:
        event.args = _arguments(event.args)
    if event.proposals:
        event.proposals = tuple(
            Proposal(name, as_name(p.call_id), _arguments(p.args))
            for p in event.proposals
            if (name := as_name(p.tool))
        )


def _arguments(value: object) -> str | None:
    text = as_text(value)
    return text if text and len(text) <= MAX_ARGUMENTS else None
