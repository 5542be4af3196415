"""The `rasa.*` modules that projects import."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import os
import sys
from types import ModuleType

from . import api, events, hooks


class RasaException(Exception):
    pass


class ValidationError(RasaException):
    pass


def validate_project(path: str | os.PathLike[str] = ".") -> None:
    """Raises `ValidationError`, with the report of `maestro check`, if the project has an error."""
    import subprocess

    # Checking imports the project's files, and one of them may be what calls this.
    if "MAESTRO_VALIDATING" in os.environ:
        return
    command = [os.environ["MAESTRO_BINARY"], "check", os.fspath(path)]
    checked = subprocess.run(command, capture_output=True, text=True, env={**os.environ, "MAESTRO_VALIDATING": "1"})
    if checked.returncode != 0:
        raise ValidationError(checked.stdout + checked.stderr)


def install() -> None:
    """Puts our modules where imports look first, ahead of an installed Rasa, and the project on the path."""
    tools = {"tool": api.tool, "ToolContext": api.ToolContext, "ToolResult": api.ToolResult}
    engine: dict[str, dict[str, object]] = {
        "tools": tools,
        "tools.decorator": tools,
        "tools.result": tools,
        "hooks": hooks.exports(),
        "validation": {"validate_project": validate_project},
        "orchestration.turn_context": {
            "current_turn_context": api.current_turn_context,
            "TurnContext": api.TurnContext,
        },
    }
    for name, members in engine.items():
        for package in ("rasa.calm_v2", "rasa.mantle"):
            vars(_module(f"{package}.{name}")).update(members)
    vars(_module("rasa.shared.core.events")).update(events.EVENT_CLASSES, Event=events.Event)
    vars(_module("rasa.exceptions")).update(RasaException=RasaException, ValidationError=ValidationError)
    sys.path.insert(0, os.getcwd())


_MODULES: dict[str, ModuleType] = {}


def _module(name: str) -> ModuleType:
    if name not in _MODULES:
        spec = importlib.machinery.ModuleSpec(name, None, is_package=True)
        sys.modules[name] = _MODULES[name] = importlib.util.module_from_spec(spec)
        parent, _, child = name.rpartition(".")
        if parent:
            setattr(_module(parent), child, _MODULES[name])
    return _MODULES[name]
