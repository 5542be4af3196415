"""The conversation's log, as `context.events` gives it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any


@dataclass
class Event:
    timestamp: float


@dataclass
class SessionStarted(Event):
    metadata: dict[str, Any]


@dataclass
class UserUttered(Event):
    text: str


@dataclass
class BotUttered(Event):
    text: str


@dataclass
class MemorySet(Event):
    key: str
    value: Any


@dataclass
class SkillActivated(Event):
    skill_id: str


@dataclass
class SkillCompleted(Event):
    skill_id: str


@dataclass
class SkillCancelled(Event):
    skill_id: str


@dataclass
class OrderedBlockCompleted(Event):
    skill_id: str
    block_id: str


EVENT_CLASSES: dict[str, type[Event]] = {kind.__name__: kind for kind in Event.__subclasses__()}
