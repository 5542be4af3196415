"""The private socket to the daemon: one JSON object a line, in both directions."""

from __future__ import annotations

import asyncio
import concurrent.futures
import dataclasses
import datetime
import decimal
import enum
import itertools
import json
import math
import os
import socket
import threading
import uuid
from collections.abc import Callable, Iterable
from pathlib import PurePath
from typing import Any

Message = dict[str, Any]

# The daemon's own limits.
MAX_MESSAGE_BYTES = 8 << 20
MAX_DEPTH = 64


class Link:
    def __init__(self) -> None:
        # It arrives as standard input, where a tool's input() or child process would read from it.
        self._socket = socket.socket(fileno=os.dup(0))
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), 0)
        self._lines = self._socket.makefile("rb")
        self._sending = threading.Lock()
        self._numbers = itertools.count()
        self._waiting: dict[int, concurrent.futures.Future[Any]] = {}

    def receive(self) -> Message:
        line = self._lines.readline()
        if not line:
            os._exit(0)
        message: Message = json.loads(line)
        return message

    def listen(self, handle: Callable[[Message], object]) -> None:
        """Runs on a thread of its own, so that answers arrive while the event loop waits for them."""
        while True:
            message = self.receive()
            if message["op"] != "answer":
                handle(message)
            elif "error" in message:
                self._waiting.pop(message["ask"]).set_exception(RuntimeError(message["error"]))
            else:
                self._waiting.pop(message["ask"]).set_result(message["value"])

    def send(self, **message: object) -> None:
        # A lone surrogate has no UTF-8 form.
        line = json.dumps(message, ensure_ascii=False).encode(errors="replace") + b"\n"
        if len(line) > MAX_MESSAGE_BYTES:
            raise ValueError(f"the value is over the limit of {MAX_MESSAGE_BYTES >> 20} MiB")
        with self._sending:
            self._socket.sendall(line)

    def ask(self, call: int, **question: object) -> Any:
        """Blocks, on any thread. The daemon answers every question, if only with an error."""
        return self._post(call, question).result()

    async def ask_later(self, call: int, **question: object) -> Any:
        return await asyncio.wrap_future(self._post(call, question))

    def _post(self, call: int, question: Message) -> concurrent.futures.Future[Any]:
        number = next(self._numbers)
        answer = self._waiting[number] = concurrent.futures.Future()
        answer.set_running_or_notify_cancel()
        try:
            self.send(op="ask", call=call, ask=number, question=question)
        except ValueError:
            del self._waiting[number]
            raise
        return answer


def plain(value: Any, depth: int = 0) -> Any:
    """`value` in JSON's own types."""
    if depth > MAX_DEPTH:
        raise ValueError(f"the value contains itself or is nested over {MAX_DEPTH} deep")
    if isinstance(value, enum.Enum):
        return plain(value.value, depth + 1)
    if value is None or isinstance(value, (str, bool)):
        return value
    if isinstance(value, int):
        return value if -(2**63) <= value < 2**64 else str(value)
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, decimal.Decimal):
        exact = not value.is_finite() or decimal.Decimal(repr(float(value))) == value
        return plain(float(value)) if exact else str(value)
    if isinstance(value, (datetime.date, datetime.time)):
        return value.isoformat()
    if isinstance(value, (datetime.timedelta, uuid.UUID, PurePath)):
        return str(value)
    if isinstance(value, (list, tuple, set, frozenset)):
        items: Iterable[Any] = value if isinstance(value, (list, tuple)) else sorted(value, key=str)
        return [plain(item, depth + 1) for item in items]
    if hasattr(value, "keys"):
        return {str(plain(key, depth + 1)): plain(item, depth + 1) for key, item in dict(value).items()}
    if dataclasses.is_dataclass(value):
        return {field.name: plain(getattr(value, field.name), depth + 1) for field in dataclasses.fields(value)}
    for convert in ("model_dump", "tolist"):
        if hasattr(value, convert):
            return plain(getattr(value, convert)(), depth + 1)
    raise TypeError(f"a value of type {type(value).__name__} has no JSON form")
