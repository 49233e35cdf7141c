"""An agent's `gate` section: the limits that a rollout is held to."""

from pydantic import Field

from spangate.scorer.fields import Duration, Section


class GateLimits(Section):
    min_success: float = Field(0.5, ge=0, lt=1)
    max_regression: float = Field(0.05, gt=0, le=1)
    p95_latency_ms: float | None = Field(None, gt=0)
    p95_cost_microusd: int | None = Field(None, ge=0)
    alpha: float = Field(0.05, gt=0, lt=0.5)
    min_tasks: int = Field(30, ge=1)
    max_unverified: float = Field(0.01, ge=0, le=1)
    stale_after: Duration = 300.0
    deadline: Duration | None = None
