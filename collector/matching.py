"""Finding the spans and the proposal that tell of the same call."""

from collections import defaultdict, deque
from collections.abc import Callable, Collection, Hashable
from typing import TYPE_CHECKING

from spangate.collector.events import Event
from spangate.collector.tree import Tree
from spangate.collector.values import comparable, parse_arguments

if TYPE_CHECKING:
    from spangate.collector.calls import Call

_NEIGHBOURS = 256  # how many earlier calls of a tool are searched for a twin


def span_groups(tree: Tree, gateways: Collection[str]) -> list[list[Event]]:
    """The tool spans, in one list for each call, outermost first."""
    spans = [event for event in tree.events if event.kind == "tool"]
    groups = _nested(spans, tree)
    if len({_place(span, gateways) for span in spans}) > 1:
        return _side_by_side(groups, gateways)
    return groups


def _nested(spans: list[Event], tree: Tree) -> list[list[Event]]:
    """Chains of spans around one call. A second span inside the same one is a retry, so a call of its own."""
    inner: dict[int, Event] = {}
    for span in spans:
        outer = next((e for e in tree.ancestors(span) if e.kind in ("tool", "agent", "model")), None)
        if outer is not None and outer.kind == "tool" and _wraps(outer, span):
            inner.setdefault(id(outer), span)
    if not inner:
        return [[span] for span in spans]
    wrapped = {id(span) for span in inner.values()}
    groups, taken = [], set()
    # Spans in a circle of parents are all wrapped, and come last.
    for first in sorted(spans, key=lambda span: id(span) in wrapped):
        group: list[Event] = []
        link: Event | None = first
        while link is not None and id(link) not in taken:
            if link.tool and any(span.tool not in (None, link.tool) for span in group):
                break
            taken.add(id(link))
            group.append(link)
            link = inner.get(id(link))
        if group:
            groups.append(group)
    return sorted(groups, key=lambda group: group[0].start)


def _wraps(outer: Event, inner: Event) -> bool:
    if outer.tool and inner.tool and outer.tool != inner.tool:
        return False
    recursive = (outer.service, outer.layer) == (inner.service, inner.layer) and not _agree([outer], [inner])
    return not recursive


def _side_by_side(groups: list[list[Event]], gateways: Collection[str]) -> list[list[Event]]:
    """Join groups from different layers whose spans were not linked as parent and child."""
    joined: list[list[Event]] = []
    recent: dict[str | None, deque[list[Event]]] = defaultdict(lambda: deque(maxlen=_NEIGHBOURS))
    for group in groups:
        earlier = recent[next((span.tool for span in group if span.tool), None)]
        places = {_place(span, gateways) for span in group}
        fits = [
            (fit, index)
            for index, other in enumerate(earlier)
            if places.isdisjoint(_place(span, gateways) for span in other)
            and (fit := _fit(other, group)) is not None
        ]
        if fits:
            earlier[min(fits)[1]] += group
        else:
            joined.append(group)
            earlier.append(group)
    return joined


def _place(span: Event, gateways: Collection[str]) -> str:
    if span.service in gateways or (not gateways and span.decision is not None):
        return "gateway"
    return span.layer


def _fit(first: list[Event], second: list[Event]) -> tuple[bool, bool, bool, int] | None:
    """How well two groups fit as one call, the least being the best; None if they do not."""
    same_id = not _ids(first).isdisjoint(_ids(second))
    overlap = first[0].start <= second[0].end and second[0].start <= first[0].end
    if not (same_id or overlap):
        return None
    same_args = _same_arguments(first, second)
    if not same_id and not same_args:
        return None
    return not same_id, not overlap, not same_args, abs(first[0].start - second[0].start)


def _ids(group: list[Event]) -> set[str]:
    return {span.call_id for span in group if span.call_id}


def _agree(first: list[Event], second: list[Event]) -> bool:
    return len(_ids(first) | _ids(second)) < 2 and _same_arguments(first, second)


def _same_arguments(first: list[Event], second: list[Event]) -> bool:
    """True also where either side does not know them."""
    known = [
        {comparable(args) for span in group if (args := parse_arguments(span.args)) is not None}
        for group in (first, second)
    ]
    return not all(known) or not known[0].isdisjoint(known[1])


def match_proposals(proposals: list["Call"], executions: list["Call"]) -> list["Call | None"]:
    """For each proposal, the call that carried it out.

    Models reuse ids and some frameworks drop them, so the surest evidence is used first.
    """
    matched: list[Call | None] = [None] * len(proposals)
    free = list(executions)
    tests: list[Callable[[Call], list[Hashable]]] = [
        lambda call: list(call.call_ids),
        lambda call: [] if call.args is None else [comparable(call.args)],
        lambda call: [None],
    ]
    for keys_of in tests:
        waiting: dict[Hashable, list[int]] = defaultdict(list)
        for index, proposal in enumerate(proposals):
            for key in keys_of(proposal) if matched[index] is None else ():
                waiting[proposal.tool, key].append(index)
        if not waiting:
            continue
        for execution in free:
            for key in keys_of(execution):
                queue = waiting.get((execution.tool, key))
                if queue and (chosen := _take(queue, proposals, execution, by_name=key is None)) is not None:
                    matched[chosen] = execution
                    break
        used = {id(call) for call in matched}
        free = [call for call in free if id(call) not in used]
        if not free:
            break
    return matched


def _take(queue: list[int], proposals: list["Call"], execution: "Call", by_name: bool) -> int | None:
    """Remove and return the first proposal of the last model turn that began before the execution."""
    chosen = None
    for index in queue:
        proposal = proposals[index]
        if proposal.source.start > execution.start:
            break
        # On the name alone, a harmless execution must not absorb a proposal with other arguments.
        if by_name and proposal.args is not None and execution.args is not None:
            continue
        if chosen is None or proposal.source is not proposals[chosen].source:
            chosen = index
    if chosen is None and not by_name:
        chosen = queue[0]  # the clocks differ, but the id or the arguments agree
    if chosen is not None:
        queue.remove(chosen)
    return chosen
