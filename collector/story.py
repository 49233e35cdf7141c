"""What was said in a task, for people and judges to read. No verdict depends on it."""

import msgspec

from spangate.collector.calls import Call
from spangate.collector.events import in_end_order
from spangate.collector.trajectory import Trajectory


class Turn(msgspec.Struct):
    """One call to a model."""

    start: int
    end: int
    model: str | None
    request: str | None  # what the user said, if it is new since the turn before
    reasoning: str | None
    text: str | None
    error: bool


def request(task: Trajectory) -> str | None:
    return next((event.request for event in task.tree.events if event.request), None)


def answer(task: Trajectory) -> str | None:
    """The result that the root reports, else the last thing that the agent or its model said."""
    if task.roots and task.roots[-1].result is not None:
        return task.roots[-1].result
    said = [event for event in task.tree.events if event.kind != "tool" and event.output]
    return max(said, key=in_end_order).output if said and task.finished else None


def turns(task: Trajectory) -> list[Turn]:
    result, last_request = [], None
    for event in task.tree.innermost(lambda e: e.kind == "model"):
        new_request = event.request if event.request != last_request else None
        last_request = event.request or last_request
        result.append(
            Turn(event.start, event.end, event.model, new_request, event.reasoning, event.output, event.error)
        )
    return result


def sub_agent(task: Trajectory, call: Call) -> str | None:
    """The name of the agent that made the call, if it is not the outermost one."""
    chain = [call.source, *task.tree.ancestors(call.source)]
    names = [event.agent_name for event in chain if event.agent_name]
    return names[0] if names and names[0] != names[-1] else None
