"""The interface between spangate and one way of writing agent spans."""

from collections.abc import Callable
from dataclasses import dataclass

from spangate.collector.events import Event
from spangate.collector.spans import Span


@dataclass(frozen=True)
class Dialect:
    """`read` runs on each span that has one of `markers`, and fills in the event.

    Only attributes that some dialect lists in `markers`, `keys` or `prefixes` are sure to be decoded.
    `read` may raise on a shape that it does not expect, and what it set until then is kept: so it sets
    the kind and the tool's name first. It need not cut text to size.
    """

    markers: frozenset[str]
    read: Callable[[Span, Event], None]
    keys: frozenset[str] = frozenset()
    prefixes: tuple[str, ...] = ()
