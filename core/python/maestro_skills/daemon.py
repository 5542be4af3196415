"""The way to the daemon, which exists only while it runs an operation."""

from __future__ import annotations

import contextvars
from collections.abc import Awaitable, Callable
from typing import Any

# Takes a question's fields as keywords. A refusal is raised as RuntimeError.
ASK: contextvars.ContextVar[Callable[..., Awaitable[Any]] | None] = contextvars.ContextVar("ask", default=None)
