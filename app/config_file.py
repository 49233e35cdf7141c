"""Reading a YAML file into a pydantic model, with the line of every mistake."""

import difflib
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from spangate.collector.errors import InputError

M = TypeVar("M", bound=BaseModel)


def load_model(path: Path, model: type[M]) -> M:
    try:
        source = path.read_bytes()
        root = yaml.compose(source, yaml.SafeLoader)
        data = yaml.safe_load(source)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{path}:{line}: not valid YAML: {error.problem}{_hint(error)}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid YAML: {str(error).splitlines()[0]}") from None
    if root is None or not isinstance(data, dict):
        raise InputError(f"{path}:1: expected keys and values, but the file has none")
    mistakes = _repeated_keys(root, set())
    try:
        result = model.model_validate(data)
    except ValidationError as error:
        mistakes += [(_line(root, detail["loc"]), _explain(detail, model)) for detail in error.errors()]
    if mistakes:
        raise InputError("\n".join(f"{path}:{line}: {what}" for line, what in sorted(mistakes)))
    return result


def _hint(error: yaml.MarkedYAMLError) -> str:
    if "alias" in f"{error.context} {error.problem}" or "tag" in f"{error.context} {error.problem}":
        return "; quote a value that begins with * or !"
    return ""


def _repeated_keys(node: yaml.Node, visited: set[int]) -> list[tuple[int, str]]:
    """YAML would keep the last one, and so drop a rule without a word."""
    if id(node) in visited or isinstance(node, yaml.ScalarNode):
        return []
    visited.add(id(node))
    if isinstance(node, yaml.SequenceNode):
        return [mistake for item in node.value for mistake in _repeated_keys(item, visited)]
    mistakes, seen = [], set()
    for key, value in node.value:
        if key.value in seen:
            mistakes.append((key.start_mark.line + 1, f"{key.value} is given twice"))
        seen.add(key.value)
        mistakes += _repeated_keys(value, visited)
    return mistakes


def _line(node: yaml.Node, location: tuple[int | str, ...]) -> int:
    """The line of the deepest part of `location` that the file has."""
    line = node.start_mark.line
    for part in location:
        if isinstance(node, yaml.SequenceNode) and isinstance(part, int) and part < len(node.value):
            node = node.value[part]
            line = node.start_mark.line
        elif isinstance(node, yaml.MappingNode):
            for key, value in node.value:
                if key.value == str(part):
                    node, line = value, key.start_mark.line
    return line + 1


def _explain(detail: ErrorDetails, model: type[BaseModel]) -> str:
    parts = [part for part in detail["loc"] if part != "[key]"]
    where = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in parts).lstrip(".")
    message = detail["msg"].removeprefix("Value error, ")
    if detail["type"] == "extra_forbidden":
        close = difflib.get_close_matches(str(parts[-1]).lower(), _keys(model) - {parts[-1]}, n=1)
        message = f"unknown key; did you mean {close[0]}?" if close else "unknown key"
    elif detail["type"] == "model_type":
        message = "expected keys and values"
    return f"{where}: {message}" if where else message


def _keys(model: type[BaseModel]) -> set[Any]:
    schema = model.model_json_schema()
    return {key for part in (schema, *schema.get("$defs", {}).values()) for key in part.get("properties", {})}
