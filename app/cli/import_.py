import os
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from spangate.collector.errors import InputError
from spangate.terminal import printable


def import_(
    format_: Annotated[str, typer.Argument(metavar="FORMAT", help="The benchmark, such as tau-bench.")],
    path: Annotated[Path, typer.Argument(metavar="PATH", help="Its results.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where runs.otlp.jsonl and suite.json go.")],
    agent: Annotated[str | None, typer.Option(help="The agent's name.", show_default="FORMAT")] = None,
    version: Annotated[str | None, typer.Option(help="Its version.", show_default="the file's name")] = None,
) -> None:
    """Turn a public benchmark's results into traces and a suite."""
    from spangate.collector.importers import FORMATS, runs_writer, suite_writer

    name = format_.lower()
    if name not in FORMATS:
        raise InputError(f"there is no format {format_!r}; the formats are {', '.join(FORMATS)}")
    runs_file, suite_file = out / "runs.otlp.jsonl", out / "suite.json"
    if path.resolve() in (runs_file.resolve(), suite_file.resolve()):
        raise InputError(f"{path}: the import would overwrite it; choose another --out")
    benchmark = FORMATS[name](path)
    runs = benchmark.runs
    if not runs:
        raise InputError(f"{path}: no runs to import")
    agent, version = printable(agent or name), printable(version or path.stem)
    _write(runs_file, runs_writer.lines(runs, agent, version))
    _write(suite_file, [suite_writer.suite(benchmark.cases)])
    successes = sum(run.success is True for run in runs)
    counts = f"Runs: {len(runs)} ({successes} successful). Cases: {len(benchmark.cases)}."
    print(f"Imported {agent} {version}. {counts}")
    print(printable(f"Wrote {runs_file} and {suite_file}."))


def _write(path: Path, chunks: Iterable[bytes]) -> None:
    """Whole or not at all: half a file would score as a smaller benchmark."""
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                file.writelines(chunks)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
