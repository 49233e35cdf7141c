"""Public benchmarks' result files, as traces and a suite. A format is one module with a `read` function."""

from spangate.collector.importers import tau_bench
from spangate.collector.importers.base import Importer

FORMATS: dict[str, Importer] = {"tau-bench": tau_bench.read}
