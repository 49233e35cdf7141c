"""Recorded traces: OTLP as JSON lines, or as protobuf."""

import codecs
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from spangate.collector.errors import InputError
from spangate.collector.events import Event
from spangate.collector.reader import Encoding, Reader


class Record(NamedTuple):
    """One OTLP export request from a file."""

    where: str  # "FILE" or "FILE:LINE", for messages
    data: bytes
    encoding: Encoding


def records(paths: Iterable[Path], advance: Callable[[int], None] = lambda size: None) -> Iterator[Record]:
    """`advance` is told how many bytes of the files were consumed."""
    for path in paths:
        try:
            data = path.read_bytes()
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from None
        if not data.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b'{"'):
            yield Record(str(path), data, "protobuf")
            advance(len(data))
            continue
        for number, line in enumerate(data.removeprefix(codecs.BOM_UTF8).splitlines(keepends=True), 1):
            if line.strip():
                yield Record(f"{path}:{number}", line, "json")
            advance(len(line))


def read_record(record: Record, reader: Reader) -> list[Event]:
    """Strict, unlike the service: a verdict on part of a recording could be a false pass."""
    try:
        batch = reader.read(record.data, record.encoding)
    except InputError as error:
        raise InputError(f"{record.where}: {error}") from None
    if batch.rejected:
        raise InputError(f"{record.where}: {batch.rejected[0]}")
    return batch.events
