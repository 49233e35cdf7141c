"""A benchmark's cases as a suite file."""

import hashlib
from collections import Counter
from typing import Any

import msgspec

from spangate.collector.importers.base import Benchmark

_UNCHECKED = ["cost", "latency"]  # no benchmark limits them


def suite(benchmark: Benchmark) -> bytes:
    """The revision follows from the cases, so two models' files of one benchmark release share it."""
    cases = [
        msgspec.structs.replace(case, unchecked=["calls", *_UNCHECKED]) if case.want_calls is None else case
        for case in sorted(benchmark.cases, key=lambda case: (len(case.id), case.id))  # puts 2 before 10
    ]
    document: dict[str, Any] = {
        "revision": hashlib.sha256(msgspec.json.encode(cases, order="sorted")).hexdigest()[:12],
        "trials": max(Counter((run.version, run.case) for run in benchmark.runs).values()),
        "unchecked": _UNCHECKED,
    }
    if benchmark.writes:
        # It compares the state at the end, and calls a wrong argument a failure, not a breach.
        document["match"] = {"writes": benchmark.writes, "order": "any", "critical_args": []}
    return msgspec.json.format(msgspec.json.encode(document | {"cases": cases})) + b"\n"
