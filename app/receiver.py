"""Receiving one OTLP export request, over HTTP or gRPC."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock
from typing import TYPE_CHECKING

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from spangate import limits
from spangate.access import Caller
from spangate.collector.reader import Encoding
from spangate.pipeline.writer import Parcel

if TYPE_CHECKING:
    from spangate.service import Service


class Refusal(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status  # as in HTTP


class Receiver:
    def __init__(self, service: "Service") -> None:
        self._service = service
        self._pending = 0
        self._lock = Lock()

    @contextmanager
    def room(self) -> Iterator["Claim"]:
        """Memory for one request until it is stored, so that a burst is refused instead of swallowed."""
        claim = Claim(self)
        try:
            yield claim
        finally:
            self.reserve(-claim.size)

    def reserve(self, size: int) -> None:
        with self._lock:
            full = self._service.housekeeping.full
            if size > 0 and (full or self._pending + size > limits.MAX_PENDING):
                self._service.metrics.spans["refused"].inc()
                why = "too many tasks are open" if full else "too many spans are waiting"
                raise Refusal(429, f"{why}; try again")
            self._pending += size

    def unpack(self, caller: Caller, source: str, data: bytes, encoding: Encoding) -> Parcel:
        parcel = self._service.inlet.unpack(source, data, encoding)
        if caller.services is not None and (why := caller.impostor({e.service for e in parcel.events})):
            raise Refusal(403, why)
        return parcel


class Claim:
    def __init__(self, receiver: Receiver) -> None:
        self._receiver = receiver
        self.size = 0

    def grow(self, size: int) -> None:
        self._receiver.reserve(size)
        self.size += size


def response_to(parcel: Parcel) -> ExportTraceServiceResponse:
    """Once the parcel is stored."""
    response = ExportTraceServiceResponse()
    if parcel.unreadable:
        if not parcel.events:
            raise Refusal(400, parcel.unreadable[0].reason)
        response.partial_success.rejected_spans = len(parcel.unreadable)
        response.partial_success.error_message = parcel.unreadable[0].reason
    return response
