"""Arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

DEFAULT_URL = "http://127.0.0.1:4318"

Files = Annotated[list[Path], typer.Argument(metavar="FILE...", help="Recorded traces.", show_default=False)]
ConfigPath = Annotated[Path | None, typer.Option("--config", "-c", help="The config file.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print only JSON.")]
Kafka = Annotated[str | None, typer.Option(metavar="BOOTSTRAP", help="Kafka's HOST:PORT, or several.")]
Topic = Annotated[str, typer.Option(help="The Kafka topic of the spans.")]
Url = Annotated[
    str, typer.Option(envvar="SPANGATE_URL", help="The service. A token is taken from SPANGATE_TOKEN.")
]
Runs = Annotated[
    list[Path], typer.Argument(metavar="FILE...", help="Traces or plain runs.", show_default=False)
]
SuitePath = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The runs' suite. Default: the config's.")
]
PlainAgent = Annotated[str | None, typer.Option(help="Whose policy applies to plain runs.")]
Judgments = Annotated[
    list[Path] | None, typer.Option(metavar="FILE", help="The output of judge --json. May be repeated.")
]
