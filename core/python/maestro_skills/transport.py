"""HTTP for operations. The daemon makes the requests, so that credentials and limits hold across its workers."""

from __future__ import annotations

import base64
import json as jsonlib
import re
import urllib.parse
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Union

from .daemon import ASK

IDEMPOTENT_METHODS = ("GET", "HEAD", "OPTIONS", "PUT", "DELETE")


@dataclass(frozen=True)
class ApiKey:
    """Each kind of authentication names secrets of the manifest, and never holds a value."""

    secret: str
    header: str = "X-API-Key"


@dataclass(frozen=True)
class Bearer:
    secret: str


@dataclass(frozen=True)
class Basic:
    username: str
    password: str


@dataclass(frozen=True)
class OAuth2:
    secret: str


Auth = Union[ApiKey, Bearer, Basic, OAuth2]


@dataclass(frozen=True)
class Rate:
    """At most `count` requests to a host in any `per` seconds."""

    count: int
    per: float = 60


@dataclass
class Request:
    method: str
    url: str
    params: list[tuple[str, str]]
    headers: dict[str, str]
    content: bytes

    def json(self) -> Any:
        return jsonlib.loads(self.content)


@dataclass
class Response:
    status: int = 200
    content: bytes = b""
    # With names in lower case.
    headers: dict[str, str] = field(default_factory=dict)
    # After any redirects.
    url: str = ""

    @property
    def text(self) -> str:
        charset = re.search(r"charset=\"?([\w-]+)", self.headers.get("content-type", ""), re.IGNORECASE)
        try:
            return self.content.decode(charset[1] if charset else "utf-8-sig", "replace")
        except LookupError:
            return self.content.decode(errors="replace")

    def json(self) -> Any:
        return jsonlib.loads(self.content)


class TransportError(Exception):
    """With `outcome_unknown`, a request that is not safe to repeat may have had its effect."""

    def __init__(self, message: str, outcome_unknown: bool = False) -> None:
        super().__init__(message)
        self.outcome_unknown = outcome_unknown


class HttpError(TransportError):
    def __init__(self, response: Response, outcome_unknown: bool = False) -> None:
        super().__init__(f"HTTP {response.status}: {response.text}", outcome_unknown)
        self.response, self.status = response, response.status


# What `testing.answering` has put in the daemon's place.
STAND_INS: list[Callable[[Request], Response]] = []


class HttpTransport:
    """`base_url` defaults to the manifest's `api_base`. It is trusted, so it must never come from an input."""

    def __init__(
        self,
        base_url: str | None = None,
        *,
        auth: Auth | Sequence[Auth] = (),
        rate: Rate | None = None,
        headers: Mapping[str, str] | None = None,
        timeout: float = 30,
        retries: int = 4,
    ) -> None:
        self._headers = _lower(headers)
        auths = auth if isinstance(auth, Sequence) else [auth]
        self._settings = {
            "base_url": base_url,
            "auth": [{"kind": type(one).__name__, **vars(one)} for one in auths],
            "rate": rate and vars(rate),
            "timeout": timeout,
            "retries": retries,
        }

    async def request(
        self,
        method: str,
        url: str,
        *,
        params: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        json: Any = None,
        form: Mapping[str, Any] | None = None,
        content: str | bytes = b"",
        idempotent: bool | None = None,
        check: bool = True,
    ) -> Response:
        """`url` is a path below the base, or a whole URL. With `check`, a status from 300 up raises `HttpError`."""
        kind = {}
        if json is not None:
            content, kind = jsonlib.dumps(json, allow_nan=False), {"content-type": "application/json"}
        elif form is not None:
            content, kind = urllib.parse.urlencode(_pairs(form)), {"content-type": "application/x-www-form-urlencoded"}
        body = content.encode() if isinstance(content, str) else content
        request = Request(method.upper(), url, _pairs(params or {}), {**kind, **self._headers, **_lower(headers)}, body)
        idempotent = request.method in IDEMPOTENT_METHODS if idempotent is None else idempotent
        response = STAND_INS[-1](request) if STAND_INS else await self._send(request, idempotent)
        if check and response.status >= 300:
            # These two come from a gateway, which does not know what the server behind it did.
            raise HttpError(response, outcome_unknown=not idempotent and response.status in (502, 504))
        return response

    async def _send(self, request: Request, idempotent: bool) -> Response:
        ask = ASK.get()
        if not ask:
            raise TransportError(
                "requests are made by the daemon, during an operation; in a test, use maestro_skills.testing.answering"
            )
        fields = {**vars(request), "content": base64.b64encode(request.content).decode(), "idempotent": idempotent}
        try:
            answer = await ask(about="http", request={**self._settings, **fields})
        except RuntimeError as refusal:
            raise TransportError(str(refusal)) from None
        if "failure" in answer:
            raise TransportError(answer["failure"], answer["outcome_unknown"])
        return Response(**{**answer, "content": base64.b64decode(answer["content"])})

    async def get(self, url: str, **options: Any) -> Response:
        return await self.request("GET", url, **options)

    async def post(self, url: str, **options: Any) -> Response:
        return await self.request("POST", url, **options)

    async def put(self, url: str, **options: Any) -> Response:
        return await self.request("PUT", url, **options)

    async def patch(self, url: str, **options: Any) -> Response:
        return await self.request("PATCH", url, **options)

    async def delete(self, url: str, **options: Any) -> Response:
        return await self.request("DELETE", url, **options)


def _lower(headers: Mapping[str, str] | None) -> dict[str, str]:
    return {name.lower(): str(value) for name, value in (headers or {}).items()}


def _pairs(values: Mapping[str, Any]) -> list[tuple[str, str]]:
    """A list repeats its name, and None is left out."""
    return [
        (name, str(item).lower() if isinstance(item, bool) else str(item))
        for name, value in values.items()
        for item in (value if isinstance(value, (list, tuple)) else [value])
        if item is not None
    ]
