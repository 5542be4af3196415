"""A tool's JSON Schema, from its signature and docstring."""

from __future__ import annotations

import ast
import enum
import inspect
import re
import types
import typing
from collections.abc import Callable, Collection, Mapping
from decimal import Decimal
from typing import Any

from .link import plain

Schema = dict[str, Any]

# bool is an int, and str a collection, so the order matters.
JSON_TYPES: list[tuple[Any, str]] = [
    (type(None), "null"),
    (bool, "boolean"),
    (int, "integer"),
    ((float, Decimal), "number"),
    (str, "string"),
    (Mapping, "object"),
    (Collection, "array"),
]


def parameters(function: Callable[..., Any]) -> Schema:
    names = getattr(inspect.unwrap(function), "__globals__", {})
    descriptions = _argument_descriptions(inspect.getdoc(function) or "")
    schema: Schema = {"type": "object", "properties": {}, "required": [], "additionalProperties": False}
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            schema["additionalProperties"] = True
        elif parameter.kind is not parameter.VAR_POSITIONAL and name != "context":
            required = parameter.default is parameter.empty
            entry = schema["properties"][name] = _schema(parameter.annotation, names, keep_null=required)
            if name in descriptions:
                entry["description"] = descriptions[name]
            if required:
                schema["required"].append(name)
            elif isinstance(parameter.default, (str, int, float)) and parameter.default != "":
                entry["default"] = plain(parameter.default)
    return schema


def _schema(hint: Any, names: dict[str, Any], keep_null: bool = True, depth: int = 0) -> Schema:
    """What it does not understand, it leaves open."""
    hint = _evaluate(hint, names)
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    kind = origin or hint
    # An alias can contain itself.
    if depth > 4:
        return {}
    if origin is typing.Annotated:
        notes = [note for note in arguments[1:] if isinstance(note, str)]
        return {**_schema(arguments[0], names, keep_null, depth + 1), **({"description": notes[0]} if notes else {})}
    if origin in (typing.Union, getattr(types, "UnionType", typing.Union)):
        options = [_schema(one, names, depth=depth + 1) for one in arguments if keep_null or one is not type(None)]
        return options[0] if len(options) == 1 else {"anyOf": options} if all(options) else {}
    if origin is typing.Literal or isinstance(kind, enum.EnumMeta):
        values = plain(list(arguments or kind))
        shared = _schema(type(values[0]), names) if len({type(value) for value in values}) == 1 else {}
        return {**shared, "enum": values}
    if not isinstance(kind, type):
        return {}
    json_type = next((name for python, name in JSON_TYPES if issubclass(kind, python)), None)
    if json_type == "array":
        uniform = len(arguments) == 1 or arguments[1:] == (...,)
        return {"type": "array", "items": _schema(arguments[0], names, depth=depth + 1) if uniform else {}}
    return {"type": json_type} if json_type else {}


class _SpellUnions(ast.NodeTransformer):
    """Python 3.9 lets `str | None` be written in a postponed annotation, but cannot evaluate it."""

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        sides = ", ".join(ast.unparse(self.visit(side)) for side in (node.left, node.right))
        return ast.parse(f"Union[{sides}]", mode="eval").body


def _evaluate(hint: Any, names: dict[str, Any]) -> Any:
    # A quoted annotation is quoted twice when annotations are postponed.
    for _ in range(2):
        text = getattr(hint, "__forward_arg__", hint)
        if not isinstance(text, str):
            break
        try:
            hint = eval(ast.unparse(_SpellUnions().visit(ast.parse(text, mode="eval"))), {**vars(typing), **names})
        except Exception:
            # Such as a name that is imported only for type checking.
            return None
    return hint


def _argument_descriptions(docstring: str) -> dict[str, str]:
    section = re.search(r"^( *)(?:Args|Arguments|Parameters): *\n((?:\1 +.*\n?|\n)*)", docstring, re.MULTILINE)
    body = inspect.cleandoc("\n" + section[2]) if section else ""
    entries = re.findall(r"^(\w+) *(?:\(.*?\))? *:(.*(?:\n +.*)*)", body, re.MULTILINE)
    return {name: " ".join(text.split()) for name, text in entries}
