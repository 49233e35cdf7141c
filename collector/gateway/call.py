"""A call in progress: the gateway's decision, and what came of it."""

from typing import Any

from spangate.collector.gateway.text import readable

# By name, since HTTP and RPC clients each have their own classes, which share no base with TimeoutError.
_INTERRUPTIONS = ("Timeout", "DeadlineExceeded", "Cancelled", "ConnectionReset", "RemoteProtocolError")


class Call:
    """Unless told otherwise, a call was allowed, and its outcome is that of its `with` block."""

    __slots__ = ("_confirms", "_denied", "_error_type", "_outcome", "_result")

    def __init__(self) -> None:
        self._denied = False
        self._outcome: str | None = None
        self._result: str | None = None
        self._confirms: str | None = None
        self._error_type: str | None = None

    def deny(self, reason: str | None = None) -> None:
        """The gateway refuses the call. To state an outcome as well is to say that it ran anyway."""
        self._denied = True
        self._result = readable(reason) or self._result

    def succeed(self, result: Any = None, *, confirms: str | None = None) -> None:
        """`confirms` is the id of an earlier call of unknown outcome, which this one proved or redid."""
        self._state("ok", result)
        self._confirms = confirms

    def fail(self, error: Any = None) -> None:
        """The tool ran, and is known to have failed."""
        self._state("error", error)

    def unknown(self, reason: Any = None) -> None:
        """No answer came, so the side effect may have happened."""
        self._state("unknown", reason)

    def _state(self, outcome: str, result: Any) -> None:
        self._outcome, self._confirms, self._error_type = outcome, None, None
        if isinstance(result, BaseException):
            self._error_type, result = type(result).__qualname__, describe(result)
        self._result = readable(result)

    def _raised(self, error: BaseException, earlier: BaseException | None) -> None:
        # An exception after a denial or a stated outcome is how the gateway answers, not the tool's doing.
        if not self._denied and self._outcome is None:
            self._state("unknown" if interrupted(error, earlier) else "error", error)

    def _attributes(self) -> dict[str, Any]:
        failed = self._outcome in ("error", "unknown")
        return {
            "spangate.call.decision": "deny" if self._denied else "allow",
            "spangate.call.executed": self._outcome is not None if self._denied else None,
            "spangate.call.outcome": self._outcome or (None if self._denied else "ok"),
            "spangate.call.confirms": self._confirms,
            "gen_ai.tool.call.result": self._result,
            "error.type": (self._error_type or "_OTHER") if failed else None,
        }


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def interrupted(error: BaseException, earlier: BaseException | None) -> bool:
    """Whether a timeout, a cancellation or a cut connection is behind the error.

    `earlier` was already being handled when the work began: a retry is not judged by the first attempt.
    """
    pending: list[BaseException | None] = [error]
    seen = {id(None), id(earlier)} - {id(error)}
    while pending:
        current = pending.pop()
        if current is None or id(current) in seen:
            continue
        seen.add(id(current))
        names = " ".join(base.__name__ for base in type(current).__mro__)
        if not isinstance(current, Exception) or any(word in names for word in _INTERRUPTIONS):
            return True
        pending += [current.__cause__, current.__context__]
        if isinstance(current, BaseExceptionGroup):
            pending += current.exceptions
    return False
