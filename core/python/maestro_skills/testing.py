"""For tests of operations, with no daemon and no network."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable, Iterator
from typing import Any

from .transport import STAND_INS, Request, Response


@contextlib.contextmanager
def answering(answer: Callable[[Request], Any]) -> Iterator[list[Request]]:
    """Answers every `HttpTransport` with what `answer` gives, a `Response` or a JSON value. Yields the requests."""
    requests: list[Request] = []

    def stand_in(request: Request) -> Response:
        requests.append(request)
        given = answer(request)
        return given if isinstance(given, Response) else Response(content=json.dumps(given).encode())

    STAND_INS.append(stand_in)
    try:
        yield requests
    finally:
        STAND_INS.remove(stand_in)
