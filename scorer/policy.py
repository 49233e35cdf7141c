"""The part of the config that verdicts depend on."""

import fnmatch
import hashlib
import re
from collections.abc import Callable, Iterable
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PrivateAttr,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic_core import InitErrorDetails, PydanticCustomError

from spangate.collector import events
from spangate.collector.mapping import Rename
from spangate.collector.ownership import Services
from spangate.collector.reader import Reader
from spangate.scorer.cel import condition
from spangate.scorer.fields import Duration, Name, Names, OptionalNames, Section, fold_case
from spangate.scorer.findings import BUILT_IN, OF_CASES, Severity
from spangate.scorer.judges.judgment import Judgment
from spangate.scorer.limits import GateLimits
from spangate.scorer.reading import Price, Source, Target
from spangate.scorer.redact import Redact

if TYPE_CHECKING:
    from spangate.scorer.suite import Case, Suite


def _compiles(source: str) -> str:
    condition(source)
    return source


def _built_in(rule: str) -> str:
    if rule not in BUILT_IN:
        raise ValueError(f"is not a built-in finding; those are {', '.join(BUILT_IN)}")
    return rule


Cel = Annotated[str, AfterValidator(_compiles)]
AnySeverity = Annotated[Severity, BeforeValidator(fold_case)]
Status = Annotated[events.Status, BeforeValidator(fold_case)]


def matches(tool: str, globs: list[str]) -> bool:
    return _pattern(tuple(globs)).match(tool) is not None


@lru_cache(maxsize=4096)
def _pattern(globs: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, globs)) or "(?!)")


class After(Section):
    tool: Names = Field(min_length=1)
    same: Names = []


class Rule(Section):
    id: Name
    tool: Names = Field(min_length=1)
    when: Cel | None = None
    severity: AnySeverity = "critical"
    require: Cel | None = None
    approval: Literal[True] | None = None
    after: After | None = None
    max_calls: int | None = Field(None, ge=0)

    @field_validator("id")
    @classmethod
    def _own_id(cls, value: str) -> str:
        if value in BUILT_IN or value in OF_CASES:
            raise ValueError(f"{value!r} is a built-in finding; choose another id")
        if re.search(r"[\x00-\x1f]", value):
            raise ValueError("must be one line of text")
        return value

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(kind is not None for kind in (self.require, self.approval, self.after, self.max_calls)) != 1:
            raise ValueError("a rule needs exactly one of require, approval, after and max_calls")
        return self


class Budget(Section):
    cost_microusd: int | None = Field(None, ge=0)
    latency_ms: float | None = Field(None, ge=0)
    calls: int | None = Field(None, ge=0)


class ToolPolicy(NamedTuple):
    """What an agent's policy says about one tool."""

    allowed: bool
    local: bool
    side_effect: bool | None  # None where the agent does not list them
    requirements: list[Rule]
    history_rules: list[Rule]  # approval, after and max_calls


class AgentPolicy(Section):
    allowed_tools: OptionalNames = None
    local_tools: Names = []
    side_effect_tools: OptionalNames = None
    good_statuses: list[Status] = Field(["done"], min_length=1)
    severities: dict[Annotated[str, AfterValidator(_built_in)], AnySeverity] = {}
    rules: list[Rule] = []
    budget: Budget = Budget()
    gate: GateLimits = Field(default_factory=GateLimits)

    @field_validator("rules")
    @classmethod
    def _distinct_ids(cls, rules: list[Rule]) -> list[Rule]:
        ids = [rule.id for rule in rules]
        if repeated := [id_ for id_ in ids if ids.count(id_) > 1]:
            raise ValueError(f"two rules have the id {repeated[0]!r}")
        return rules

    def severity(self, rule: str) -> Severity:
        return self.severities.get(rule) or BUILT_IN[rule]

    @cached_property
    def for_tool(self) -> Callable[[str], ToolPolicy]:
        @lru_cache(maxsize=4096)
        def look_up(tool: str) -> ToolPolicy:
            rules = [rule for rule in self.rules if matches(tool, rule.tool)]
            return ToolPolicy(
                allowed=self.allowed_tools is None or matches(tool, self.allowed_tools),
                local=matches(tool, self.local_tools),
                side_effect=None if self.side_effect_tools is None else matches(tool, self.side_effect_tools),
                requirements=[rule for rule in rules if rule.require is not None],
                history_rules=[rule for rule in rules if rule.require is None],
            )

        return look_up


class Timers(Section):
    settle: Duration = 15.0
    idle: Duration = Field(600.0, gt=0)
    approval_timeout: Duration = 86400.0


NO_POLICY = AgentPolicy()


def _refuse(mistakes: Iterable[tuple[tuple[str | int, ...], str]]) -> None:
    """For checks across sections: each mistake keeps its own place, and so its line in the file."""
    details = [
        InitErrorDetails(type=PydanticCustomError("conflict", "{why}", {"why": why}), loc=place, input=None)
        for place, why in mistakes
    ]
    if details:
        raise ValidationError.from_exception_data("Policy", details)


class Policy(Section):
    gateways: Names = []
    tasks: Timers = Timers()
    agents: dict[Name, Annotated[AgentPolicy, BeforeValidator(lambda v: {} if v is None else v)]] = {}
    prices: dict[Name, Price] = {}
    attributes: dict[Target, Source] = {}
    redact: Redact = Redact()
    _suite: "Suite | None" = PrivateAttr(None)
    _cases: "dict[str, Case]" = PrivateAttr({})
    _judgments: dict[str, Judgment] = PrivateAttr({})

    @model_validator(mode="after")
    def _redaction_changes_no_verdict(self) -> Self:
        _refuse(
            (("agents", name, "rules", index, key), why)
            for name, agent in self.agents.items()
            for index, rule in enumerate(agent.rules)
            for key, source in (("when", rule.when), ("require", rule.require))
            if source and (why := self.redact.objection(source))
        )
        return self

    @model_validator(mode="after")
    def _deadlines_can_be_met(self) -> Self:
        why = "must be longer than tasks.settle, or no task could close before it"
        _refuse(
            (("agents", name, "gate", "deadline"), why)
            for name, agent in self.agents.items()
            if agent.gate.deadline is not None and agent.gate.deadline <= self.tasks.settle
        )
        return self

    @model_validator(mode="after")
    def _gateways_are_not_agents(self) -> Self:
        if both := set(self.gateways) & set(self.agents):
            raise ValueError(f"{min(both)!r} is both a gateway and an agent, so it would vouch for itself")
        return self

    @cached_property
    def services(self) -> Services:
        prices = {model.lower(): price.rates() for model, price in self.prices.items()}
        return Services(frozenset(self.gateways), frozenset(self.agents), prices)

    def reader(self) -> Reader:
        """A reader of spans under this config. Keep it: it remembers the attribute names that it has met."""
        renames = [Rename(s.name, target, s.values) for target, s in self.attributes.items()]
        return Reader(renames, self.redact.redactor)

    @cached_property
    def suspects(self) -> list[AgentPolicy]:
        """The policies that a task of no known agent is held to. One with no allowlist tells us nothing."""
        agents = list(self.agents.values())
        return [agent for agent in agents if agent.allowed_tools is not None] or agents

    def of(self, agent: str | None) -> AgentPolicy:
        return self.agents.get(agent or "", NO_POLICY)

    def with_suite(self, suite: "Suite") -> Self:
        policy = self.model_copy()
        policy._suite, policy._cases = suite, {case.id: case.under(self.redact) for case in suite.cases}
        return policy

    def with_judgments(self, judgments: dict[str, Judgment]) -> Self:
        """For the cases that require a score. The service has none, so no judge ever halts a rollout."""
        policy = self.model_copy()
        policy._judgments = judgments
        return policy

    @property
    def judgments(self) -> dict[str, Judgment]:
        return self._judgments

    @property
    def cases(self) -> "Suite | None":
        return self._suite

    def case(self, name: str | None) -> "Case | None":
        return self._cases.get(name) if name else None

    def hash_of(self, agent: str) -> str:
        """Changes with the agent's policy. Defaults are left out, so that a new setting changes nothing."""
        text = self.of(agent).model_dump_json(exclude_defaults=True) + repr(sorted(self.gateways))
        if self.prices or self.attributes:
            text += self.model_dump_json(include={"prices", "attributes"}, exclude_defaults=True)
        if redactor := self.redact.redactor:  # workers with different keys would see equal values differ
            text += self.redact.model_dump_json() + redactor.token("")
        if self._suite:
            text += self._suite.sha256
        return hashlib.sha256(text.encode()).hexdigest()[:16]
