"""A skill's secrets, and the stores that they come from."""

from __future__ import annotations

import json
import os
from collections.abc import Collection, Mapping
from typing import Any, Protocol

from .daemon import ASK


class SecretError(Exception):
    """A secret is not set, not declared or not usable."""


class SecretStore(Protocol):
    async def get(self, name: str) -> str | None: ...


def _variable(name: str) -> str:
    return name.upper().replace("-", "_")


class EnvSecretStore:
    """The variable with the secret's name in upper case."""

    async def get(self, name: str) -> str | None:
        return os.environ.get(_variable(name)) or None


class DbSecretStore:
    """The daemon's secrets: its environment, its credentials and its vault. Empty where there is no daemon."""

    async def get(self, name: str) -> str | None:
        value: str | None = await _ask(about="secret", name=name) if ASK.get() else None
        return value


class MemorySecretStore:
    def __init__(self, values: Mapping[str, str]) -> None:
        self._values = values

    async def get(self, name: str) -> str | None:
        return self._values.get(name)


class ChainStore:
    """The first store that has the secret."""

    def __init__(self, *stores: SecretStore) -> None:
        self._stores = stores

    async def get(self, name: str) -> str | None:
        for store in self._stores:
            if value := await store.get(name):
                return value
        return None


class OAuthBundle(dict[str, Any]):
    """`access_token`, and where the provider gave them `refresh_token`, `expires_at` and `scope`."""

    @property
    def access_token(self) -> str:
        return str(self["access_token"])


class Secrets:
    def __init__(
        self, store: SecretStore | Mapping[str, str] | None = None, declared: Collection[str] | None = None
    ) -> None:
        self._store = MemorySecretStore(store) if isinstance(store, Mapping) else store or EnvSecretStore()
        self._declared = declared

    async def get(self, name: str) -> str | None:
        if self._declared is not None and name not in self._declared:
            raise SecretError(f"`{name}` is not declared under [[secrets]] in skill.toml")
        return await self._store.get(name)

    async def require(self, name: str) -> str:
        if value := await self.get(name):
            return value
        raise SecretError(
            f"the secret `{name}` is not set; run `maestro secrets set {name}`, or export {_variable(name)}"
        )

    async def require_oauth(self, name: str, *, refused: str | None = None) -> OAuthBundle:
        """The daemon refreshes a bundle that has expired, or whose access token is `refused`, having got a 401."""
        if ASK.get():
            return OAuthBundle(await _ask(about="oauth", name=name, refused=refused))
        return OAuthBundle(json.loads(await self.require(name)))


async def _ask(**question: object) -> Any:
    ask = ASK.get()
    assert ask, "its callers have looked"
    try:
        return await ask(**question)
    except RuntimeError as refusal:
        raise SecretError(str(refusal)) from None
