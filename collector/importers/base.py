"""What an importer gives, whichever benchmark it reads. What the benchmark does not record is None."""

import codecs
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from spangate.collector.errors import InputError
from spangate.collector.values import decode_json


class ToolCall(msgspec.Struct):
    tool: str
    args: str | None  # JSON text, as the model wrote it
    id: str | None = None
    executed: bool = False  # else the model only asked for it
    result: str | None = None
    error: bool = False


class Turn(msgspec.Struct):
    """One answer of the model, and the calls that it asked for."""

    request: str | None  # what the user said since the turn before
    text: str | None
    calls: list[ToolCall] = []


class Run(msgspec.Struct):
    case: str
    trial: int
    success: bool | None  # the benchmark's verdict
    turns: list[Turn] = []
    status: str = "done"
    result: str | None = None


class WantedCall(msgspec.Struct):
    name: str
    args: dict[str, Any]


class Case(msgspec.Struct, omit_defaults=True):
    """The fields have the names of the suite format."""

    id: str
    want_status: str
    want_calls: list[WantedCall] | None = None


class Benchmark(msgspec.Struct):
    cases: list[Case]
    runs: list[Run]


Importer = Callable[[Path], Benchmark]  # raises InputError


def read_json(path: Path) -> Any:
    try:
        data = path.read_bytes().removeprefix(codecs.BOM_UTF8)
        return decode_json(data, msgspec.json.Decoder())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except ValueError as error:
        offset = re.search(r"\(byte (\d+)\)", str(error))
        line = data.count(b"\n", 0, int(offset[1]) if offset else len(data.rstrip())) + 1
        raise InputError(f"{path}:{line}: not a JSON document in UTF-8: {error}") from None
