"""What each tool is asked to do, and how that goes."""

from grafana.parts import chart, frame, grid, variable
from grafana.queries import RANGE, RECENT, counted, per_second, percentile, ratio, select
from grafana_foundation_sdk.builders.dashboard import Dashboard

SCOPE = 'agent="$agent", version=~"$version"'


def _calls(window: str, results: str = ".+") -> str:
    return counted(select("tool_calls_total", SCOPE, f'result=~"{results}"'), window, "tool")


def _p95(window: str) -> str:
    return percentile(95, select("tool_duration_seconds_bucket", SCOPE), window, "tool")


def build() -> Dashboard:
    columns = [
        ("calls", "short", f"round({_calls(RANGE)})"),
        ("errors", "short", f"round({_calls(RANGE, 'error')})"),
        ("unknown", "short", f"round({_calls(RANGE, 'unknown')})"),
        ("denials", "short", f"round({_calls(RANGE, 'denied')})"),
        ("P95", "s", _p95(RANGE)),
    ]
    traffic = per_second(select("tool_calls_total", SCOPE), "tool")
    errors = ratio(_calls(RECENT, "error|unknown"), _calls(RECENT, "ok|error|unknown"))
    denials = ratio(_calls(RECENT, "denied"), _calls(RECENT))
    failed = "Of the executed calls, those that failed or whose outcome is unknown."
    return (
        frame("Tools", "Calls, errors, denials and latency of each tool.", SCOPE)
        .with_variable(variable("agent", select("tasks_total"), "agent"))
        .with_variable(
            variable("version", select("tasks_total", 'agent="$agent"'), "version", True).multi(True)
        )
        .with_panel(grid("Tools", "Calls of the live tasks that closed in this range.", *columns, width=24))
        .with_panel(
            chart("Calls per second", "Counted when their task closes.", "short", ("{{tool}}", traffic))
        )
        .with_panel(chart("P95 latency", "Of executed calls.", "s", ("{{tool}}", _p95(RECENT))))
        .with_panel(chart("Errors", failed, "percentunit", ("{{tool}}", errors)))
        .with_panel(
            chart("Denials", "Of all calls, those that were denied.", "percentunit", ("{{tool}}", denials))
        )
    )
