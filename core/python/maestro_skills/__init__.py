"""What a catalog skill is written against. The daemon has a copy of its own; this one is for editors and tests."""

from .declare import DefinitionError, InvalidInput, operation, skill
from .registry import Registry
from .secrets import (
    ChainStore,
    DbSecretStore,
    EnvSecretStore,
    MemorySecretStore,
    OAuthBundle,
    SecretError,
    Secrets,
    SecretStore,
)
from .transport import ApiKey, Basic, Bearer, HttpError, HttpTransport, OAuth2, Rate, Request, Response, TransportError

__all__ = [
    "ApiKey",
    "Basic",
    "Bearer",
    "ChainStore",
    "DbSecretStore",
    "DefinitionError",
    "EnvSecretStore",
    "HttpError",
    "HttpTransport",
    "InvalidInput",
    "MemorySecretStore",
    "OAuth2",
    "OAuthBundle",
    "Rate",
    "Registry",
    "Request",
    "Response",
    "SecretError",
    "SecretStore",
    "Secrets",
    "TransportError",
    "operation",
    "skill",
]
