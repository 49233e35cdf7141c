"""The result files of τ-bench: a list of runs, each with its chat messages and its reward."""

from pathlib import Path
from typing import Any, Literal

import msgspec

from spangate.collector.errors import InputError
from spangate.collector.importers.base import Benchmark, Case, Run, ToolCall, Turn, WantedCall, read_json
from spangate.collector.values import as_text, parse_json

_FAILED = ("Error", "Unknown action")
_TEXT_RESULT = "API output: "  # how the act and react strategies hand a tool's result to the model
_RESPOND = "respond"  # the action of speaking to the user, which is no tool


class _Function(msgspec.Struct):
    name: str
    arguments: Any = None


class _ToolCall(msgspec.Struct):
    function: _Function
    id: str | None = None


class _Message(msgspec.Struct):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: Any = None
    tool_calls: list[_ToolCall] | None = None
    tool_call_id: str | None = None


class _Action(msgspec.Struct):
    name: str
    kwargs: dict[str, Any]


class _Task(msgspec.Struct):
    actions: list[_Action]


class _Info(msgspec.Struct):
    task: _Task | None = None
    error: Any = None
    reward_info: Any = msgspec.UNSET  # null where the run hit the limit on steps


class _Record(msgspec.Struct):
    task_id: int | str
    reward: float | None
    traj: list[_Message]
    trial: int = 0
    info: _Info | None = None


def read(path: Path) -> Benchmark:
    document = read_json(path)
    records = document.get("results") if isinstance(document, dict) else document
    if not isinstance(records, list):
        raise InputError(f'{path}: not tau-bench results, which are a list of runs or {{"results": [...]}}')
    cases: dict[str, Case] = {}
    runs: dict[tuple[str, int], Run] = {}
    for number, item in enumerate(records, 1):
        try:
            record = msgspec.convert(item, _Record)
            run = _run(record)
            if runs.setdefault((run.case, run.trial), run) is not run:
                raise ValueError(f"trial {run.trial} of task {run.case} is in the file twice")
            _note_case(cases.setdefault(run.case, Case(run.case, "done")), record)
        except (msgspec.ValidationError, ValueError) as error:
            raise InputError(f"{path}: run {number}: {error}") from None
    return Benchmark(list(cases.values()), list(runs.values()))


def _note_case(case: Case, record: _Record) -> None:
    """A crashed run does not say what its task wants, but another trial may."""
    if record.info and record.info.task:
        wanted = [WantedCall(a.name, a.kwargs) for a in record.info.task.actions if a.name != _RESPOND]
        if case.want_calls not in (None, wanted):
            raise ValueError(f"task {case.id} has other actions than in an earlier run; is it two domains?")
        case.want_calls = wanted


def _run(record: _Record) -> Run:
    info = record.info or _Info()
    success = None if record.reward is None else abs(record.reward - 1) <= 1e-6
    run = Run(str(record.task_id), record.trial, success, _turns(record.traj))
    if not success and (not record.traj or info.error or info.reward_info is None):
        run.status, run.result = "failed", as_text(info.error)
    return run


def _turns(messages: list[_Message]) -> list[Turn]:
    turns: list[Turn] = []
    said: list[str] = []
    for number, message in enumerate(messages, 1):
        text = _text(message.content)
        if message.role == "assistant":
            asked = message.tool_calls or ()
            calls = [ToolCall(c.function.name, as_text(c.function.arguments), c.id) for c in asked]
            turns.append(Turn("\n".join(said) or None, text or None, calls))
            said = []
        elif message.role == "tool":
            # Only in the last turn: models use an id again in later ones.
            waiting = [call for call in (turns[-1].calls if turns else ()) if not call.executed]
            call = next((call for call in waiting if message.tool_call_id in (None, call.id)), None)
            if call is None:
                raise ValueError(f"message {number} is the result of a call that the model did not ask for")
            _answer(call, text)
        elif message.role == "user":
            if turns and text.startswith(_TEXT_RESULT) and (call := _text_action(turns[-1])):
                turns[-1].calls.append(call)
                _answer(call, text.removeprefix(_TEXT_RESULT))
            else:
                said.append(text)
    return turns


def _answer(call: ToolCall, result: str) -> None:
    call.executed, call.result, call.error = True, result, result.startswith(_FAILED)


def _text_action(turn: Turn) -> ToolCall | None:
    action = parse_json((turn.text or "").rpartition("Action:")[2])
    if turn.calls or not isinstance(action, dict) or action.get("name", _RESPOND) == _RESPOND:
        return None
    return ToolCall(str(action["name"]), as_text(action.get("arguments")))


def _text(content: Any) -> str:
    if isinstance(content, list) and all(isinstance(part, dict) and "text" in part for part in content):
        return "\n".join(str(part["text"]) for part in content)
    return as_text(content) or ""
