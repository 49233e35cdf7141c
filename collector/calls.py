"""What counts as a call.

A call is one attempt to use a tool. It may show as a proposal in a model's output, and as a span in each
of the framework, an MCP client, a gateway and a server. All of those together are one call, and the
gateway's account of it wins. Two spans in one layer are two calls, however alike they look.
"""

from collections.abc import Collection
from typing import Any, Literal

import msgspec

from spangate.collector.events import Event, Proposal
from spangate.collector.matching import match_proposals, span_groups
from spangate.collector.tree import Tree
from spangate.collector.values import parse_arguments

State = Literal["proposed", "denied", "authorized", "executed"]

UNNAMED = "(unnamed)"


class Call(msgspec.Struct, gc=False):
    tool: str
    args: Any  # None is unknown
    state: State
    source: Event  # the span whose account counts; for a proposal, the model's
    anchors: list[str]  # one for each span and proposal: they identify the call while more of them arrive
    start: int
    end: int
    arrived: float
    call_ids: list[str]
    error: bool = False
    outcome: str | None = None  # ok, error or unknown, once executed
    denied: bool = False  # true also if it then ran
    witnessed: bool = False  # by one of the configured gateways
    confirms: str | None = None
    result: str | None = None


def assemble_calls(tree: Tree, gateways: Collection[str]) -> list[Call]:
    """A task's calls, in start order."""
    calls = [call_from_spans(group, gateways) for group in span_groups(tree, gateways)]
    calls.sort(key=_in_order)
    proposals = [
        (event, index, proposal)
        for event in tree.innermost(lambda e: e.proposals)
        for index, proposal in enumerate(event.proposals)
    ]
    if not proposals:
        return calls
    proposed = [call_from_proposal(*item) for item in proposals]
    for proposal, execution in zip(proposed, match_proposals(proposed, calls), strict=True):
        if execution is None:
            calls.append(proposal)
            continue
        execution.anchors += proposal.anchors
        execution.call_ids += proposal.call_ids
        if execution.args is None and _may_borrow(execution.source, execution.witnessed):
            execution.args = proposal.args
    return sorted(calls, key=_in_order)


def call_from_spans(spans: list[Event], gateways: Collection[str]) -> Call:
    """One call from its spans, which are given outermost first."""
    witnesses = [span for span in spans if span.service in gateways]
    believed = witnesses if gateways else spans
    # The nearer a span is to the tool, the better it knows what ran.
    ranked = spans[::-1]
    if len(ranked) > 1:
        ranked.sort(key=lambda span: _trust(span, gateways))
    source = ranked[0]
    denied = any(span.decision == "deny" for span in believed)
    executed = [span.executed for span in believed if span.executed is not None]
    state: State = "executed"
    if not (any(executed) if executed else not denied):
        state = "denied" if denied else "authorized"
    outcome = next((span.outcome for span in believed if span.outcome), None)
    error = outcome == "error" or (outcome != "ok" and any(span.error for span in witnesses or spans))
    args = parse_arguments(source.args)
    for span in ranked[1:]:
        if args is None and _may_borrow(source, bool(witnesses)):
            args = parse_arguments(span.args)
    return Call(
        tool=source.tool or next((span.tool for span in ranked if span.tool), UNNAMED),
        args=args,
        state=state,
        source=source,
        anchors=[span.span_id for span in spans],
        start=source.start,
        end=source.end,
        arrived=source.arrived,
        call_ids=[span.call_id for span in ranked if span.call_id],
        error=error,
        outcome=(outcome or ("error" if error else "ok")) if state == "executed" else None,
        denied=denied,
        witnessed=bool(witnesses),
        confirms=next((span.confirms for span in believed if span.confirms), None),
        result=next((span.output for span in ranked if span.output), None),
    )


def call_from_proposal(model: Event, index: int, proposal: Proposal) -> Call:
    return Call(
        tool=proposal.tool,
        args=parse_arguments(proposal.args),
        state="proposed",
        source=model,
        anchors=[f"{model.span_id}#{index:04}"],
        start=model.end,
        end=model.end,
        arrived=model.arrived,
        call_ids=[proposal.call_id] if proposal.call_id else [],
    )


def _trust(span: Event, gateways: Collection[str]) -> tuple[bool, bool, bool]:
    return span.service not in gateways, span.decision is None, span.args is None


def _may_borrow(source: Event, witnessed: bool) -> bool:
    """Arguments that a gateway recorded but cut off are not replaced by the agent's word."""
    return source.args is None or not witnessed


def _in_order(call: Call) -> tuple[int, int, str, str]:
    return call.start, call.end, call.anchors[0], call.tool
