"""Whose task it is, and which spans are its roots."""

from collections import defaultdict
from dataclasses import dataclass

from spangate.collector.events import Event, in_end_order
from spangate.collector.tree import Tree

_ROUNDING = 1_000_000  # some SDKs cut start times to whole milliseconds


@dataclass(frozen=True)
class Services:
    """The service names that the config gives a meaning to."""

    gateways: frozenset[str] = frozenset()
    agents: frozenset[str] = frozenset()


def by_trace(events: list[Event]) -> dict[str, list[Event]]:
    traces = defaultdict(list)
    for event in events:
        traces[event.trace_id].append(event)
    return traces


def agent_service(tree: Tree, services: Services) -> str | None:
    """The outermost configured agent, else the outermost service that called a model or ran an agent."""
    events = [event for event in tree.events if event.service and event.service not in services.gateways]
    names = {event.service for event in events}
    found = (
        (names & services.agents)
        or {event.service for event in events if event.kind == "model"}
        or {event.service for event in events if event.kind == "agent" or event.service == event.agent}
    )
    if len(found) < 2:
        return next(iter(found), None)
    return tree.outermost([event for event in events if event.service in found]).service


def find_roots(tree: Tree, traces: dict[str, list[Event]], service: str | None) -> list[Event]:
    """The spans whose end is the end of a run, the latest last."""
    runs = [events for events in traces.values() if any(event.is_activity for event in events)]
    roots = [root for events in runs or traces.values() for root in _roots_of_trace(tree, events, service)]
    # A gateway that is not handed the trace context starts a trace for each call. Those are not runs.
    roots = [root for root in roots if root.kind != "tool" or root.status] or roots
    return sorted(roots, key=in_end_order)


def _roots_of_trace(tree: Tree, events: list[Event], service: str | None) -> list[Event]:
    if reported := [event for event in events if event.status]:
        return [event for event in reported if not any(a.status for a in tree.ancestors(event))]
    if tops := [event for event in events if event.parent_id is None and event.kind != "approval"]:
        return tops
    own = [event for event in events if service and event.service == service]
    entries = [
        event
        for event in own
        if event.remote_parent and not any(a.service == service for a in tree.ancestors(event))
    ]
    # If the agent was at work before its first entry span began, that span is a sub-agent's.
    began = next((event.start for event in own if event.is_activity), None)
    if entries and began is not None and began + _ROUNDING < entries[0].start:
        return []
    return entries


def find_agent(tree: Tree, roots: list[Event], service: str | None, services: Services) -> str | None:
    named = [event for event in tree.events if event.agent]
    if named:
        same = all(event.agent == named[0].agent for event in named)
        return named[0].agent if same else tree.outermost(named).agent
    return service or next((r.service for r in reversed(roots) if r.service not in services.gateways), None)


def find_version(tree: Tree, events: list[Event], agent: str | None, service: str | None) -> str | None:
    """The agent's version as these events give it."""
    own = [event for event in events if service and event.service == service]
    for field, among in (
        ("version", [event for event in events if event.agent in (None, agent)]),
        ("agent_version", own),
        ("service_version", own),
    ):
        found = [event for event in among if getattr(event, field)]
        if found:
            same = len({getattr(event, field) for event in found}) == 1
            version: str = getattr(found[0] if same else tree.outermost(found), field)
            return version
    return None
