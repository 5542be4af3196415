"""The private socket to the daemon: one JSON object a line, in both directions."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import datetime
import decimal
import enum
import itertools
import json
import math
import os
import queue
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
# The daemon shortens an error further, once it has hidden the secrets in it. A cut through one would defeat that.
MAX_REASON = 200_000


class Link:
    def __init__(self) -> None:
        # It arrives as standard input, where a tool's input() or child process would read from it.
        self._socket = socket.socket(fileno=os.dup(0))
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), 0)
        self._lines = self._socket.makefile("rb")
        self._sending = threading.Lock()
        self._numbers = itertools.count()
        self._waiting: dict[int, Callable[[Message], object]] = {}
        self._encode = json.JSONEncoder(ensure_ascii=False).encode

    def receive(self) -> Message:
        line = self._lines.readline()
        if not line:
            os._exit(0)
        message: Message = json.loads(line.decode())
        return message

    def listen(self, handle: Callable[[Message], object]) -> None:
        """Runs on a thread of its own, so that answers arrive while the event loop waits for them."""
        while True:
            message = self.receive()
            (self._waiting.pop(message["ask"]) if message["op"] == "answer" else handle)(message)

    def send(self, **message: object) -> None:
        # A lone surrogate has no UTF-8 form.
        line = self._encode(message).encode(errors="replace") + b"\n"
        if len(line) > MAX_MESSAGE_BYTES:
            raise ValueError(f"the value is over the limit of {MAX_MESSAGE_BYTES >> 20} MiB")
        with self._sending:
            self._socket.sendall(line)

    def ask(self, call: int, **question: object) -> Any:
        """Blocks, on any thread. The daemon answers every question, if only with an error."""
        answers: queue.SimpleQueue[Message] = queue.SimpleQueue()
        self._post(call, question, answers.put)
        return _value(answers.get())

    async def ask_later(self, call: int, **question: object) -> Any:
        answers: asyncio.Queue[Message] = asyncio.Queue()
        loop = asyncio.get_running_loop()

        def deliver(answer: Message) -> None:
            # A loop that a tool's thread made for itself may have closed by now.
            with contextlib.suppress(RuntimeError):
                loop.call_soon_threadsafe(answers.put_nowait, answer)

        self._post(call, question, deliver)
        return _value(await answers.get())

    def _post(self, call: int, question: Message, deliver: Callable[[Message], object]) -> None:
        number = next(self._numbers)
        self._waiting[number] = deliver
        try:
            self.send(op="ask", call=call, ask=number, question=question)
        except ValueError:
            del self._waiting[number]
            raise


def _value(answer: Message) -> Any:
    if "error" in answer:
        raise RuntimeError(answer["error"])
    return answer["value"]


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
