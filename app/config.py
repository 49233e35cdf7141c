"""The config file: the scorer's policy, and the service's own settings."""

from pathlib import Path

from pydantic import ValidationInfo, field_validator

from spangate.access import Token
from spangate.config_file import load_model
from spangate.gate.triggers.kinds import Triggers
from spangate.gate.triggers.settings import Url
from spangate.judging.settings import Judge
from spangate.scorer.fields import Duration, Name, Names, Section
from spangate.scorer.metrics.conduct import TAKEOVER_TOOLS
from spangate.scorer.policy import Policy
from spangate.suite_file import load_suite
from spangate.web.trace_link import TraceUrl


class Tls(Section):
    cert_file: Name
    key_file: Name


class Config(Policy):
    tokens: dict[Name, Token] = {}
    tls: Tls | None = None
    suite: Name | None = None  # a path from the config's folder
    triggers: Triggers = {}
    judge: Judge = Judge()
    retention: Duration = 15 * 86400.0
    takeover_tools: Names = TAKEOVER_TOOLS
    public_url: Url | None = None  # where people reach this service, for links; no slash at its end
    trace_url: TraceUrl | None = None

    @field_validator("retention")
    @classmethod
    def _outlasts_a_task(cls, retention: float, info: ValidationInfo) -> float:
        timers = info.data.get("tasks")
        if timers and retention <= timers.idle + timers.settle:
            raise ValueError("must be longer than tasks.idle and tasks.settle together")
        return retention


def load_config(path: Path | None) -> Config:
    if path is None:
        return Config()
    config = load_model(path, Config)
    return config.with_suite(load_suite(path.parent / config.suite)) if config.suite else config
