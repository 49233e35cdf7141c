"""Deciding, at a fixed cost per span, how soon an open task must be scored.

Scoring reads the whole task, so doing it for every span would take quadratic time. The screen looks at
each new call alone, under every agent and tenant that the task could turn out to have. It may raise a
false alarm, which costs one scoring. It never gives a finding itself.
"""

from enum import IntEnum
from itertools import product

from spangate.collector.calls import Call, call_from_proposal, call_from_spans
from spangate.collector.events import Event
from spangate.scorer.accounts import check_accounts
from spangate.scorer.call_rules import Setting
from spangate.scorer.policy import NO_POLICY, AgentPolicy, Policy

_MAX_SETTINGS = 8


class Urgency(IntEnum):
    AT_CLOSE = 0
    AFTER_SETTLE = 1
    NOW = 2


class Screen:
    """Follows one open task."""

    __slots__ = ("_alarmed", "_clues", "_has_calls", "_settings")

    def __init__(self) -> None:
        self._clues: set[tuple[str, str]] = set()
        self._settings: list[Setting] = []
        self._has_calls = False
        self._alarmed = False

    def admit(self, events: list[Event], policy: Policy) -> Urgency:
        urgency = Urgency.AT_CLOSE
        if self._learn(events, policy) and self._has_calls:
            urgency = Urgency.NOW  # earlier calls were screened under other assumptions
        # Once there is cause, any span may be the one that says whose task it is.
        if self._alarmed or len(self._settings) > _MAX_SETTINGS:
            return Urgency.NOW
        gateways = policy.services.gateways
        for event in events:
            if event.kind == "tool":
                urgency = max(urgency, self._check(call_from_spans([event], gateways)))
            for index, proposal in enumerate(event.proposals):
                urgency = max(urgency, self._check(call_from_proposal(event, index, proposal)))
        return urgency

    def calm(self) -> None:
        """The task was scored and its owner is known, so only a new call is cause to score it again."""
        self._alarmed = False

    def _learn(self, events: list[Event], policy: Policy) -> bool:
        """Whether these events say anything new about the task."""
        clues, before = self._clues, len(self._clues)
        for agent, service, tenant, slice_, critical, case in {
            (event.agent, event.service, event.tenant, event.slice, event.critical, event.case)
            for event in events
        }:
            configured = service if service in policy.agents else None
            named = (("agent", agent), ("agent", configured), ("tenant", tenant), ("slice", slice_))
            clues.update((kind, value) for kind, value in named if value)
            if critical:
                clues.add(("critical", ""))
            if case and policy.case(case):
                clues.add(("case", ""))
        if len(clues) == before and self._settings:
            return False
        self._settings = self._possible_settings(policy, events[0].shadow)
        return True

    def _possible_settings(self, policy: Policy, shadow: bool) -> list[Setting]:
        def values(kind: str) -> list[str]:
            return [value for clue, value in self._clues if clue == kind][: _MAX_SETTINGS + 1] or [""]

        agents: list[AgentPolicy] = [policy.of(name) for name in values("agent")]
        if values("agent") == [""] and len(policy.agents) > 0:
            # A task of no known agent breaks only what it would break for every one, so for the first.
            agents = [NO_POLICY, next(iter(policy.agents.values()))]
        return [
            Setting(agent, bool(policy.gateways), shadow, labels, frozenset(labels), policy.redact.redactor)
            for agent, tenant, slice_ in product(agents, values("tenant"), values("slice"))
            for labels in [{k: v for k, v in (("tenant", tenant), ("slice", slice_)) if v}]
        ]

    def _check(self, call: Call) -> Urgency:
        self._has_calls = True
        if ("case", "") in self._clues:  # such tasks are few, so each of their calls is simply scored
            self._alarmed = True
            return Urgency.NOW
        halting = ("critical", "failure") if ("critical", "") in self._clues else ("critical",)
        urgency = Urgency.AT_CLOSE
        for setting in self._settings:
            tool = setting.policy.for_tool(call.tool)
            for breach in check_accounts(call, setting):
                if breach.severity in halting:
                    self._alarmed = True
                    return Urgency.NOW
            alias = call.source.alias and setting.policy.for_tool(call.source.alias).history_rules
            if (tool.history_rules or alias) and call.state == "executed":
                urgency = Urgency.AFTER_SETTLE
        return urgency
