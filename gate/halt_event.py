"""What the log and the triggers are told about a halt."""

import msgspec


class HaltEvent(msgspec.Struct):
    """Waits in the store as JSON until it is delivered. Add fields with defaults; never rename one."""

    id: str  # the same in every retry
    at: float
    agent: str
    version: str
    code: str
    message: str
    task: str | None = None
    rule: str | None = None
    baseline: str | None = None  # for a statistical halt
    shadow: bool = False
