"""What `hooks.py` is written against."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from .api import Function

Self = TypeVar("Self", bound="Payload")


class RetryModel(Exception):
    """Refuses a tool call or a reply, and has the model try again with this feedback."""

    def __init__(self, feedback: str) -> None:
        super().__init__(feedback)
        self.feedback = feedback


@dataclass
class Payload:
    sender_id: str

    def model_copy(self: Self, *, update: dict[str, Any] | None = None, deep: bool = False) -> Self:
        return dataclasses.replace(copy.deepcopy(self) if deep else self, **(update or {}))

    def model_dump(self) -> dict[str, Any]:
        return dataclasses.asdict(self)


@dataclass
class IncomingMessagePayload(Payload):
    text: str


class TurnStartedPayload(Payload):
    pass


class TurnFinishedPayload(Payload):
    pass


@dataclass
class ModelRequestPayload(Payload):
    messages: list[dict[str, Any]]
    iteration: int


@dataclass
class ModelResponsePayload(Payload):
    text: str


@dataclass
class ToolCallPayload(Payload):
    tool_name: str
    arguments: dict[str, Any]
    metadata: dict[str, Any] = field(default_factory=dict)


@dataclass
class ToolResultPayload(Payload):
    tool_name: str
    value: Any
    is_error: bool


@dataclass
class OutgoingTextPayload(Payload):
    text: str


@dataclass
class KnowledgeQueryPayload(Payload):
    query: str


@dataclass
class KnowledgeResultsPayload(Payload):
    query: str
    passages: list[str]


PAYLOADS: dict[str, type[Payload]] = {
    "incoming_message": IncomingMessagePayload,
    "turn_started": TurnStartedPayload,
    "turn_finished": TurnFinishedPayload,
    "model_request": ModelRequestPayload,
    "model_response": ModelResponsePayload,
    "tool_call": ToolCallPayload,
    "tool_result": ToolResultPayload,
    "outgoing_text": OutgoingTextPayload,
    "knowledge_query": KnowledgeQueryPayload,
    "knowledge_results": KnowledgeResultsPayload,
}

# By point, in the order of definition.
MODIFIERS: dict[str, list[Callable[..., Any]]] = {}
OBSERVERS: dict[str, list[Callable[..., Any]]] = {}


def _decorator(name: str, hooks: dict[str, list[Callable[..., Any]]], point: str) -> Callable[..., Any]:
    def register(function: Function) -> Function:
        hooks.setdefault(point, []).append(function)
        return function

    def decorator(function: Callable[..., Any] | None = None) -> Callable[..., Any]:
        return register if function is None else register(function)

    decorator.__qualname__ = name
    return decorator


def exports() -> dict[str, object]:
    names: dict[str, object] = {payload.__name__: payload for payload in PAYLOADS.values()}
    names.update(RetryModel=RetryModel, OutgoingMessagePayload=OutgoingTextPayload)
    for spelling, point in {**{point: point for point in PAYLOADS}, "outgoing_message": "outgoing_text"}.items():
        names[f"on_{spelling}"] = _decorator(f"on_{spelling}", OBSERVERS, point)
        if not point.startswith("turn_"):
            names[f"modify_{spelling}"] = _decorator(f"modify_{spelling}", MODIFIERS, point)
    return names
