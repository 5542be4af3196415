"""Finds tools by importing their files, since factories and decorators hide them from a parser."""

from __future__ import annotations

import ast
import contextlib
import functools
import importlib
import importlib.util
import inspect
import os
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from . import schema
from .link import MAX_REASON, Message

# Taken before a tool can change directory.
ROOT = Path.cwd()


class Tool:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        parameters = inspect.signature(function).parameters
        self.takes_context = "context" in parameters or any(one.kind is one.VAR_KEYWORD for one in parameters.values())


def load(file: str) -> tuple[dict[str, Tool], Message]:
    """A file's tools by name, and their descriptions for the daemon."""
    try:
        tools = {
            _name(attribute, value): Tool(value)
            for attribute, value in list(vars(_import(file)).items())
            if callable(value) and isinstance(inspect.getattr_static(value, "_tool_description", None), str)
        }
        return tools, {"tools": [_describe(name, tool.function, file) for name, tool in tools.items()]}
    except BaseException as error:
        return {}, {"tools": [], "error": describe_error(error, file)}


def _import(file: str) -> ModuleType:
    path = ROOT / file
    name = ".".join(Path(file).with_suffix("").parts)
    natural = None
    with contextlib.suppress(ModuleNotFoundError):
        natural = importlib.util.find_spec(name)
    # Under its natural name, other files that import it share its globals.
    if natural and natural.origin == str(path):
        return importlib.import_module(name)
    # That name is taken: by an installed package, or by a tools.py beside a tools folder.
    name = name.replace(".", "__") + "__"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader, "a .py file always has a loader"
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _name(attribute: str, function: Callable[..., Any]) -> str:
    name: str = getattr(function, "__name__", attribute)
    # A factory or wrapper that did not rename its inner function would give every tool the same name.
    return attribute if getattr(function, "__qualname__", "").endswith(f"<locals>.{name}") else name


def _describe(name: str, function: Callable[..., Any], file: str) -> Message:
    code = getattr(inspect.unwrap(function), "__code__", None)
    source = code and in_project(code.co_filename)
    return {
        "name": name,
        "description": inspect.getattr_static(function, "_tool_description"),
        "parameters": schema.parameters(function),
        "at": {"file": source, "line": code.co_firstlineno} if code and source else {"file": file, "line": 1},
        "writes": _literal_writes(source, code.co_firstlineno) if code and source else [],
    }


def _literal_writes(file: str, first_line: int) -> list[tuple[str, int]]:
    """The key and line of each `memory.set("key", ...)` in the function that starts there."""
    function = _functions(file).get(first_line)
    return [
        (node.args[0].value, node.lineno)
        for node in (ast.walk(function) if function else ())
        if isinstance(node, ast.Call)
        and ast.unparse(node.func).endswith(".memory.set")
        and node.args
        and isinstance(node.args[0], ast.Constant)
        and isinstance(node.args[0].value, str)
    ]


@functools.cache
def _functions(file: str) -> dict[int, ast.AST]:
    nodes = ast.walk(ast.parse((ROOT / file).read_bytes()))
    functions = (node for node in nodes if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)))
    return {(node.decorator_list[0] if node.decorator_list else node).lineno: node for node in functions}


def describe_error(error: BaseException, file: str) -> Message:
    places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    if isinstance(error, SyntaxError) and error.filename:
        places.append((error.filename, error.lineno))
    ours = [{"file": in_project(path), "line": line or 1} for path, line in places if in_project(path)]
    return {
        "at": ours[-1] if ours else {"file": file, "line": 1},
        "message": summary(error),
        "module": error.name if isinstance(error, ImportError) else None,
        "module_is_missing": isinstance(error, ModuleNotFoundError),
    }


def summary(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")[:MAX_REASON]


def in_project(path: str) -> str | None:
    is_ours = Path(path).is_relative_to(ROOT) and "site-packages" not in Path(path).parts
    return os.path.relpath(path, ROOT) if is_ours else None
