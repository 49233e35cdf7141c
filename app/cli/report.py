import sys
from pathlib import Path
from typing import Annotated

import typer

from spangate.cli.options import ConfigPath
from spangate.collector.errors import InputError
from spangate.terminal import printable


def report(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="Traces, plain runs or imported folders.")
    ],
    suites: Annotated[
        list[Path] | None, typer.Option("--suite", help="The runs' suite. May be repeated.")
    ] = None,
    format_: Annotated[str, typer.Option("--format", metavar="md|html|json", help="What to print.")] = "md",
    config: ConfigPath = None,
    as_json: Annotated[bool, typer.Option("--json", help="The same as --format json.")] = False,
) -> None:
    """Report on runs: totals, slices, metrics, cost, latency and the worst tasks."""
    from spangate.config import load_config
    from spangate.report import figures, inputs
    from spangate.report.render import FORMATS

    render = FORMATS.get("json" if as_json else format_.lower())
    if render is None:
        raise InputError(f"there is no format {format_!r}; the formats are {', '.join(FORMATS)}")
    policy = load_config(config)
    groups = inputs.load(files, suites or [], policy, _warn)
    sys.stdout.buffer.write(render(figures.build(groups, policy.takeover_tools)).encode())


def _warn(message: str) -> None:
    print(f"warning: {printable(message)}", file=sys.stderr)
