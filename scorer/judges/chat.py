"""What a judge needs from a model: one request, and one answer or one failure."""

from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple


class ToolCall(NamedTuple):
    id: str
    name: str
    arguments: str


class Answer(NamedTuple):
    message: dict[str, Any]  # to be sent back as it came, since some endpoints sign their reasoning in it
    text: str
    calls: list[ToolCall]
    cut_off: bool
    model: str | None
    input_tokens: int | None
    output_tokens: int | None


class Failure(Exception):
    """The message is safe to show."""

    def __init__(self, message: str, retry: bool = False, wait: float = 0, billed: bool = False) -> None:
        super().__init__(message)
        self.retry = retry
        self.wait = wait  # seconds, as the endpoint asked
        self.billed = billed  # the model may have done the work


Ask = Callable[[dict[str, Any]], Awaitable[Answer]]  # takes the body of a chat completion, less its model
