"""What an agent or an environment needs to be run by `spangate run`. Only the names in `__all__` are public.

Every agent's process imports this, so it uses the standard library alone.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from http.client import HTTPConnection
from typing import Any
from urllib.parse import urlsplit

__all__ = ["Environment", "Task", "ToolError"]


class ToolError(Exception):
    """A call gave no result. `outcome` is `error`, `denied`, or `unknown` if it may have taken effect."""

    def __init__(self, message: str, outcome: str = "error") -> None:
        super().__init__(message)
        self.outcome = outcome


@dataclass(frozen=True, kw_only=True)
class Task:
    """All that an agent is given. Its methods block, and any thread may call them."""

    id: str
    request: str
    tenant: str | None
    tools: list[dict[str, Any]]  # each with its name, description and parameters, a JSON Schema
    observation: Any
    gateway: str = field(repr=False)

    def call(self, name: str, args: Mapping[str, Any] | None = None) -> Any:
        """Use a tool, and return its result. Raises ToolError."""
        return self._post("call", {"name": name, "args": {} if args is None else dict(args)})

    def say(self, text: str) -> str | None:
        """Speak to the user, and return the reply, or None if the user has left."""
        reply: str | None = self._post("say", {"text": text})
        return reply

    def _post(self, route: str, body: dict[str, Any]) -> Any:
        url = urlsplit(self.gateway)
        with closing(HTTPConnection(url.netloc)) as connection:
            connection.request("POST", f"{url.path}/{route}", json.dumps(body))
            answer = json.load(connection.getresponse())
        if "error" in answer:
            raise ToolError(answer["error"], answer["outcome"])
        return answer["result"]


class Environment:
    """The world of one run. Each run gets a new one, and its methods are called on one thread."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self.settings = settings

    def reset(self) -> Any:
        """Set the world up, and return what the agent sees of it at first."""
        return None

    def tools(self) -> Sequence[Callable[..., Any]]:
        """A function's name, docstring and annotations describe it to the agent."""
        return []

    def reply(self, said: str) -> str | None:
        """What the user answers, or None if there is no user, or no longer one."""
        return None

    def check(self, result: str) -> bool | dict[str, Any] | None:
        """The verdict on the final state: a boolean, details with one under `success`, or None for none."""
        return None

    def close(self) -> None:
        """Always called. If another method is stuck, this one is called on another thread."""

    def _interrupt(self) -> None:
        """From another thread, free a method that is stuck, if there is a way."""
