"""The decorators, and the typed operations that they declare."""

from __future__ import annotations

import inspect
import json
import re
import typing
from collections.abc import Callable
from typing import Any, Literal, TypeVar

from .secrets import Secrets

Function = TypeVar("Function", bound=Callable[..., Any])
Class = TypeVar("Class", bound=type)


class DefinitionError(Exception):
    """A skill's class breaks the contract. `place` is a file and a line, where the traceback does not give them."""

    def __init__(self, message: str, fix: str, place: tuple[str, int] | None = None) -> None:
        super().__init__(message)
        self.fix, self.place = fix, place


class InvalidInput(ValueError):
    """`fields` says what is wrong with each field. An operation may raise it too, before it has any effect."""

    def __init__(self, fields: dict[str, str]) -> None:
        super().__init__("; ".join(f"{field}: {problem}" for field, problem in fields.items()))
        self.fields = fields


def skill(*, name: str, version: str = "") -> Callable[[Class], Class]:
    """Marks the class that `skill.toml` names. One instance of it serves all of a worker's calls."""

    def mark(marked: Class) -> Class:
        members: dict[str, object] = {"_skill_name": name, "secrets": Secrets()}
        if inspect.getattr_static(marked, "__init__") is object.__init__:
            members["__init__"] = _take_secrets
        for member, value in members.items():
            setattr(marked, member, value)
        return marked

    return mark


def _take_secrets(self: Any, secrets: Secrets | None = None) -> None:
    self.secrets = secrets or self.secrets


def operation(
    *, id: str | None = None, kind: Literal["tool", "llm"] = "tool", description: str | None = None
) -> Callable[[Function], Function]:
    """Marks a method as an operation. Its name and its docstring's first paragraph are the defaults."""
    if kind not in ("tool", "llm"):
        raise DefinitionError(f"`{kind}` is not a kind of operation", 'Write kind="tool" or kind="llm".')
    if id is not None and not re.fullmatch(r"[A-Za-z0-9_-]+", id):
        raise DefinitionError(f"`{id}` cannot be an operation's id", "Use ASCII letters, digits, `_` and `-`.")

    def mark(function: Function) -> Function:
        summary = " ".join((inspect.getdoc(function) or "").split("\n\n")[0].split())
        vars(function)["_operation"] = (id or function.__name__, kind, description or summary)
        return function

    return mark


class Operation:
    def __init__(self, method: Callable[..., Any]) -> None:
        # Not at the top, so that a missing package is reported against the skill that needs it.
        from pydantic import BaseModel, TypeAdapter, create_model

        self.id, self.kind, self.description = vars(method)["_operation"]
        self._method = method
        code = inspect.unwrap(method).__code__
        self.place = (code.co_filename, code.co_firstlineno)
        try:
            hints = typing.get_type_hints(method)
        except Exception as error:
            raise self._broken(f"has a type that cannot be read: {error}", "Define it in the module.") from None
        taken: list[Any] = [hints.get(name) for name in inspect.signature(method).parameters]
        if len(taken) > 1 or not all(type(hint) is type(BaseModel) for hint in taken):
            raise self._broken("must take one Pydantic model", "Write `(self, input: MyInput)`.")
        if "return" not in hints:
            raise self._broken("does not say what it returns", "Add `-> MyOutput` or `-> list[MyOutput]`.")
        self._takes_input = bool(taken)
        model: Any = taken[0] if taken else create_model("Nothing")
        try:
            self._input: TypeAdapter[Any] = TypeAdapter(model)
            self.output: TypeAdapter[Any] = TypeAdapter(hints["return"])
            self.input_schema = _inline(self._input.json_schema())
            self.output_schema = _inline(self.output.json_schema(mode="serialization"))
        except Exception as error:
            reason = str(error).splitlines()[0]
            raise self._broken(f"has a type with no JSON Schema: {reason}", "Use types that JSON can hold.") from None
        if "properties" not in self.input_schema:
            raise self._broken("must take a model with named fields", "Put the value in a field of a BaseModel.")
        self.input_schema.setdefault("additionalProperties", False)

    def _broken(self, problem: str, fix: str) -> DefinitionError:
        return DefinitionError(f"the operation `{self.id}` {problem}", fix, self.place)

    async def call(self, given: dict[str, Any]) -> Any:
        """From JSON values to a result of the declared type."""
        arguments = [self._parse(given)]
        result = self._method(*arguments[: self._takes_input])
        result = await result if inspect.isawaitable(result) else result
        return self.output.validate_python(result)

    def as_json(self, result: Any) -> Any:
        return self.output.dump_python(result, mode="json", by_alias=True)

    def _parse(self, given: dict[str, Any]) -> Any:
        from pydantic import ValidationError

        is_open, known = self.input_schema["additionalProperties"], self.input_schema["properties"]
        unknown = {name: "There is no such field" for name in given if not is_open and name not in known}
        try:
            parsed = self._input.validate_json(json.dumps(given))
        except ValidationError as error:
            raise InvalidInput({**problems(error), **unknown}) from None
        if unknown:
            raise InvalidInput(unknown)
        return parsed


def problems(error: Any) -> dict[str, str]:
    """Of a `ValidationError`, whose own text quotes pieces of the values, too short to be known for secrets."""
    return {".".join(map(str, found["loc"])) or "input": found["msg"] for found in error.errors()}


def _inline(schema: dict[str, Any]) -> dict[str, Any]:
    """Without references, which some models and form builders cannot follow. Where a type recurs, it is left open."""
    definitions = schema.pop("$defs", {})

    def expand(node: Any, within: tuple[str, ...]) -> Any:
        if isinstance(node, list):
            return [expand(item, within) for item in node]
        if not isinstance(node, dict):
            return node
        rest = {key: expand(value, within) for key, value in node.items()}
        if "propertyName" in rest.get("discriminator", ()):
            del rest["discriminator"]
        if not isinstance(rest.get("$ref"), str):
            return rest
        name = rest.pop("$ref").rpartition("/")[2]
        return {**({"type": "object"} if name in within else expand(definitions[name], (*within, name))), **rest}

    inlined: dict[str, Any] = expand(schema, ())
    return inlined
