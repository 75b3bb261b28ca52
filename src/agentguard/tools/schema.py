"""A function, described for a model."""

import inspect
import json
import re
from typing import Any, NamedTuple

import docstring_parser

from agentguard.errors import ConfigError
from agentguard.tools.functions import Function, name_of, underlying
from agentguard.tools.hints import Hints

_SECTION = re.compile(
    r"(?m)^(?:Arg(?:ument)?s|Param(?:eter)?s|Returns|Yields|Raises|Examples?):.*(?:\n(?: .*)?$)*\n?"
)


class Description(NamedTuple):
    name: str
    text: str
    parameters: dict[str, Any]


def describe(function: Function) -> Description:
    name = name_of(function)
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        raise ConfigError(
            f"{name!r} cannot name a tool: providers take 1 to 64 ASCII letters, digits, _ and -"
        )
    written = _docstring(function)
    docstring = docstring_parser.parse(written)
    parameters = _flattened(Hints(function).schema())
    for documented in docstring.params:
        if documented.arg_name in parameters["properties"] and documented.description:
            text = " ".join(documented.description.split())
            parameters["properties"][documented.arg_name]["description"] = text
    summary = docstring.description or ""
    if docstring.style is docstring_parser.DocstringStyle.GOOGLE:
        summary = _SECTION.sub("", written)  # the parser drops what follows the sections
    return Description(name, summary.strip(), parameters)


def _flattened(schema: dict[str, Any]) -> dict[str, Any]:
    """Enums, and models that are used once, go in place: not every host follows a `$ref`."""
    text = json.dumps(schema)
    definitions = schema.get("$defs", {})
    in_place = {
        f"#/$defs/{name}": definitions.pop(name)
        for name, definition in list(definitions.items())
        if "enum" in definition or text.count(f'"#/$defs/{name}"') == 1
    }
    if not definitions:
        schema.pop("$defs", None)

    def expanded(node: Any) -> Any:
        if isinstance(node, list):
            return [expanded(each) for each in node]
        if not isinstance(node, dict):
            return node
        if str(node.get("$ref")) in in_place:
            own = {key: value for key, value in node.items() if key != "$ref"}
            node = in_place[node["$ref"]] | own
        if node.get("type") == "array":
            node = {"items": {}} | node  # a tuple has none, and OpenAI insists on it
        return {key: expanded(value) for key, value in node.items()}

    return dict(expanded(schema))


def _docstring(function: Function) -> str:
    source = inspect.unwrap(function)
    inner = underlying(source)
    if inner.__name__ == "__call__" and not inner.__doc__:
        return inspect.getdoc(source) or ""
    return inspect.getdoc(function if inspect.isroutine(source) else inner) or ""
