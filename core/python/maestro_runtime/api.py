"""What a tool is written against."""

from __future__ import annotations

import contextvars
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar, overload

from .events import EVENT_CLASSES, Event
from .link import Link, plain

Function = TypeVar("Function", bound=Callable[..., Any])


@overload
def tool(function: Function, /) -> Function: ...
@overload
def tool(*, description: str | None = None) -> Callable[[Function], Function]: ...
def tool(function: Callable[..., Any] | None = None, /, *, description: str | None = None) -> Callable[..., Any]:
    """Marks a function as a tool. Without a description, the first paragraph of its docstring is used."""

    def mark(function: Function) -> Function:
        summary = (inspect.getdoc(function) or "").split("\n\n")[0]
        vars(function)["_tool_description"] = description or summary
        return function

    if isinstance(function, str):
        raise TypeError('write @tool(description="...")')
    return mark(function) if function else mark


@dataclass
class ToolResult:
    llm_response: Any = None


class Memory:
    def __init__(self, link: Link, call: int) -> None:
        self._link, self._call = link, call

    def get(self, name: str, default: Any = None) -> Any:
        value = self._link.ask(self._call, about="get", name=str(plain(name)))
        return default if value is None else value

    def set(self, name: str, value: Any) -> None:
        self._link.ask(self._call, about="set", name=str(plain(name)), value=plain(value))


class ToolContext:
    def __init__(self, link: Link, call: int) -> None:
        self._link, self._call = link, call
        self.memory = Memory(link, call)

    async def send(self, text: str) -> None:
        await self._link.ask_later(self._call, about="send", text=str(text))

    async def transfer(self, destination: str) -> None:
        await self._link.ask_later(self._call, about="transfer", destination=str(destination))

    @property
    def is_cancelled(self) -> bool:
        try:
            return bool(self._link.ask(self._call, about="is_cancelled"))
        except RuntimeError:
            # The call is over, which is what a thread that outlived it wants to know.
            return True

    @property
    def events(self) -> list[Event]:
        return [EVENT_CLASSES[event.pop("class")](**event) for event in self._link.ask(self._call, about="events")]


@dataclass(frozen=True)
class TurnContext:
    sender_id: str
    channel: str


TURN: contextvars.ContextVar[TurnContext | None] = contextvars.ContextVar("turn", default=None)


def current_turn_context() -> TurnContext | None:
    return TURN.get()
