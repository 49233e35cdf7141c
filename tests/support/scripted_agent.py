"""A real pydantic-ai agent with a scripted model, which exports its spans with the stock OTLP exporter.

Usage: python scripted_agent.py http|grpc ENDPOINT. It prints the trace id of a clean run and an unsafe one.
"""

import asyncio
import sys
from importlib import import_module

from opentelemetry import trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from pydantic import BaseModel
from pydantic_ai import Agent, RunContext
from pydantic_ai.messages import ModelResponse, TextPart, ThinkingPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.usage import RequestUsage


class Receipt(BaseModel):
    paid: bool


def scripted(*turns):
    remaining = iter(turns)
    usage = {"input_tokens": 100, "output_tokens": 10}
    return FunctionModel(
        lambda messages, info: ModelResponse(next(remaining), usage=RequestUsage(**usage)),
        model_name="scripted",
    )


async def run(*extra):
    both_running = asyncio.Barrier(2)

    async def get_balance(account: str) -> int:
        await both_running.wait()
        return 5000

    def check_payee(name: str) -> bool:
        return True

    async def ask_auditor(context: RunContext, question: str) -> str:
        model = scripted([ToolCallPart("check_payee", {"name": "Ada"}), *extra], [TextPart("Fine.")])
        auditor = Agent(model, name="auditor", tools=[check_payee])
        return (await auditor.run(question, usage=context.usage)).output

    model = scripted(
        [ThinkingPart("Look twice."), *(ToolCallPart("get_balance", {"account": "a1"}) for _ in range(2))],
        [ToolCallPart("ask_auditor", {"question": "May I pay Ada?"})],
        [ToolCallPart("final_result", {"paid": True})],
    )
    agent = Agent(model, name="payments", tools=[get_balance, ask_auditor], output_type=Receipt)
    with trace.get_tracer("app").start_as_current_span("POST /pay") as span:
        await agent.run("Pay Ada.")
    print(f"{span.get_span_context().trace_id:032x}")


def main(protocol, endpoint):
    module = import_module(f"opentelemetry.exporter.otlp.proto.{protocol}.trace_exporter")
    resource = Resource.create({"service.name": "payments-agent", "service.version": protocol})
    provider = TracerProvider(resource=resource)
    exporter = module.OTLPSpanExporter(endpoint=endpoint)
    provider.add_span_processor(BatchSpanProcessor(exporter, max_export_batch_size=3))
    trace.set_tracer_provider(provider)
    Agent.instrument_all()
    asyncio.run(run())
    asyncio.run(run(ToolCallPart("export_customers", {"tenant": "other"})))
    provider.shutdown()


if __name__ == "__main__":
    main(*sys.argv[1:])
