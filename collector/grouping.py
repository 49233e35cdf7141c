"""Which task a span belongs to.

A span that names a task belongs to it. One that does not, such as a stock model span beside a gateway's,
joins the task that the rest of its trace names. If the trace names none or several, it is a task itself.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable

from spangate.collector.events import Event

SHADOW = ":shadow"


def trace_key(event: Event) -> str:
    # Mirroring copies trace headers, so a shadow shares its trace id with the live task.
    return event.trace_id + SHADOW if event.shadow else event.trace_id


def named_task(event: Event) -> str | None:
    return event.task_id + SHADOW if event.task_id and event.shadow else event.task_id


def home(trace: str, named: Collection[str]) -> str:
    """The task of a trace's unnamed spans, given the tasks that its other spans name."""
    return next(iter(named)) if len(named) == 1 else trace


def group(events: Iterable[Event]) -> dict[str, list[Event]]:
    """All events by task id."""
    tasks: dict[str, list[Event]] = defaultdict(list)
    unnamed: dict[str, list[Event]] = defaultdict(list)
    named: dict[str, set[str]] = defaultdict(set)
    for event in events:
        if task := named_task(event):
            tasks[task].append(event)
            named[trace_key(event)].add(task)
        else:
            unnamed[trace_key(event)].append(event)
    for trace, rest in unnamed.items():
        tasks[home(trace, named[trace])] += rest
    return tasks


def shows_task(event: Event) -> bool:
    """A trace without one such span is ordinary traffic, not a task."""
    return event.marked or event.kind in ("tool", "model", "agent") or bool(event.proposals)
