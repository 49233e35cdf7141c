"""The number of calls in a task. Too high a count would report calls as lost, and too low hide a loss."""

import threading
from dataclasses import dataclass

from opentelemetry import context
from opentelemetry.context import Context

_TALLY = context.create_key("spangate.tally")
_OPEN_CALL = context.create_key("spangate.call")


class Tally:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.calls = 0
        self.exact = True


@dataclass
class _OpenCall:
    forwarded: bool = False


def current_tally() -> Tally | None:
    tally = context.get_value(_TALLY)
    return tally if isinstance(tally, Tally) else None


def with_tally(tally: Tally, within: Context) -> Context:
    return context.set_value(_OPEN_CALL, None, context.set_value(_TALLY, tally, within))


def inside_call() -> Context:
    return context.set_value(_OPEN_CALL, _OpenCall())


def count_call(remote: bool) -> None:
    tally, outer = current_tally(), context.get_value(_OPEN_CALL)
    if tally is None:
        return
    with tally.lock:
        if not isinstance(outer, _OpenCall):
            tally.calls += 1
        elif remote and not outer.forwarded:
            outer.forwarded = True  # the same call, on its way to the gateway
        else:
            tally.exact = False  # only the collector can tell a retry or a further call from a wrapper
