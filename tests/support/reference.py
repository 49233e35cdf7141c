"""Writes docs/commands.md from the commands themselves. `make docs` runs this file."""

import typer

from spangate.cli import app
from support.paths import ROOT

PAGE = ROOT / "docs" / "commands.md"

_HEAD = """# Commands

Exit codes: 0 passed, 1 the gate refused, 2 bad input or config, 3 undecided. With `--json`, standard output
holds only JSON. `make docs` writes this page from the code.
"""


def _commands(group, path):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from _commands(command, f"{path} {name}")
        else:
            yield f"{path} {name}", command


def _row(option):
    notes = [option.help or ""]
    if option.required:
        notes.append("Required.")
    elif option.default not in (None, "", ()) and option.default is not False:
        notes.append(f"Default: `{getattr(option.default, 'value', option.default)}`.")
    if option.envvar:
        notes.append(f"Also from `{option.envvar}`.")
    names = ", ".join(f"`{name}`" for name in option.opts)
    return f"| {names} | {' '.join(filter(None, notes)).replace('|', '&#124;')} |"


def page():
    parts = [_HEAD]
    for path, command in _commands(typer.main.get_command(app), "spangate"):
        arguments = [p.metavar or p.name.upper() for p in command.params if p.param_type_name == "argument"]
        options = [p for p in command.params if p.param_type_name == "option" and not p.hidden]
        parts.append(f"## {' '.join([path, *arguments])}\n\n{command.help}\n")
        if options:
            parts.append("\n".join(["| Option | Meaning |", "|---|---|", *map(_row, options)]) + "\n")
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page())
