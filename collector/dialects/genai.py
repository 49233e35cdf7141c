"""The OpenTelemetry GenAI semantic conventions."""

from typing import Any

from spangate.collector.dialects.base import Dialect
from spangate.collector.events import Event, Kind, Proposal
from spangate.collector.spans import Span
from spangate.collector.values import as_count, as_text, parse_json

_KINDS: dict[str, Kind] = {
    "execute_tool": "tool",
    "chat": "model",
    "generate_content": "model",
    "text_completion": "model",
    "invoke_agent": "agent",
    "invoke_workflow": "agent",
}


def read(span: Span, event: Event) -> None:
    get = span.attributes.get
    event.kind = _KINDS.get(get("gen_ai.operation.name", ""), "other")
    event.agent_name = get("gen_ai.agent.name")
    event.agent_version = get("gen_ai.agent.version")
    event.conversation = get("gen_ai.conversation.id")
    if event.kind == "tool":
        event.tool = get("gen_ai.tool.name") or span.name.partition(" ")[2]
        event.call_id = get("gen_ai.tool.call.id")
        event.args = as_text(get("gen_ai.tool.call.arguments"))
        event.output = as_text(get("gen_ai.tool.call.result"))
        event.error = span.error or bool(get("error.type"))
    elif event.kind != "other":
        event.model = get("gen_ai.response.model") or get("gen_ai.request.model")
        event.input_tokens = as_count(get("gen_ai.usage.input_tokens"))
        event.output_tokens = as_count(get("gen_ai.usage.output_tokens"))
        _read_answer(parse_json(get("gen_ai.output.messages")) or [], event)
        for message in reversed(parse_json(get("gen_ai.input.messages")) or []):
            if message["role"] == "user" and (text := _joined(message["parts"], "text")):
                event.request = text
                break


def _read_answer(messages: list[dict[str, Any]], event: Event) -> None:
    parts = [part for message in messages for part in message["parts"]]
    event.proposals = tuple(
        Proposal(part["name"], part.get("id"), as_text(part.get("arguments")))
        for part in parts
        if part["type"] == "tool_call"
    )
    event.output = _joined(parts, "text")
    event.reasoning = _joined(parts, "reasoning")


def _joined(parts: list[dict[str, Any]], kind: str) -> str | None:
    return "\n".join(part["content"] for part in parts if part["type"] == kind) or None


DIALECT = Dialect(
    markers=frozenset({"gen_ai.operation.name"}),
    read=read,
    keys=frozenset(
        {
            "error.type",
            "gen_ai.agent.name",
            "gen_ai.agent.version",
            "gen_ai.conversation.id",
            "gen_ai.input.messages",
            "gen_ai.output.messages",
            "gen_ai.request.model",
            "gen_ai.response.model",
        }
    ),
    prefixes=("gen_ai.tool.call.", "gen_ai.tool.name", "gen_ai.usage."),
)
