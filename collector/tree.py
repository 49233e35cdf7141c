"""The parent links among a task's spans, some of which may be missing or circular."""

from collections.abc import Callable, Collection, Iterable, Iterator

import msgspec

from spangate.collector.events import Event, in_start_order

_MAX_DEPTH = 200  # also ends a circle of parents


class Tree:
    def __init__(self, events: Iterable[Event], gateways: Collection[str]) -> None:
        # Copies of a span that name different tools are both kept: neither may hide the other.
        unique: dict[tuple[str, str, str | None], Event] = {}
        for event in events:
            key = (event.trace_id, event.span_id, event.tool)
            first = unique.setdefault(key, event)
            if first is not event:
                unique[key] = max(first, event, key=lambda e: _preference(e, gateways))
        self.events = sorted(unique.values(), key=lambda e: (in_start_order(e), e.tool or ""))
        self._by_id = {(event.trace_id, event.span_id): event for event in self.events}

    def ancestors(self, event: Event) -> Iterator[Event]:
        """From the parent upwards, as far as the spans have arrived."""
        for _ in range(_MAX_DEPTH):
            parent = self._by_id.get((event.trace_id, event.parent_id or ""))
            if parent is None:
                return
            yield (event := parent)

    def outermost(self, events: list[Event]) -> Event:
        """The one nearest the top, and the first of those. Depth comes first because clocks differ."""
        if len(events) == 1 or events[0].parent_id is None:
            return events[0]
        return min(events, key=lambda event: sum(1 for _ in self.ancestors(event)))

    def innermost(self, wanted: Callable[[Event], object]) -> list[Event]:
        """The wanted events that have no wanted descendant, which would repeat what they say."""
        events = [event for event in self.events if wanted(event)]
        above: set[int] = set()
        for event in events:
            for ancestor in self.ancestors(event):
                if id(ancestor) in above:
                    break
                if ancestor is not event:
                    above.add(id(ancestor))
        return [event for event in events if id(event) not in above]


def _preference(event: Event, gateways: Collection[str]) -> tuple[bool, bool, int, bytes, float]:
    """Among copies of a span: the gateway's, a denial, the fullest, and never simply the first to arrive."""
    content = msgspec.msgpack.encode(msgspec.structs.replace(event, arrived=0.0))
    return event.service in gateways, event.decision == "deny", len(content), content, -event.arrived
