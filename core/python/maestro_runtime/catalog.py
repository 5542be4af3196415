"""Catalog skills in a worker."""

from __future__ import annotations

import contextlib
import functools
import json
import traceback
from typing import Any

from maestro_skills import DbSecretStore, DefinitionError, InvalidInput, SecretError, Secrets, TransportError
from maestro_skills.daemon import ASK
from maestro_skills.declare import Operation, problems
from maestro_skills.registry import LoadedSkill

from . import discovery
from .link import MAX_REASON, Link, Message, plain

DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
OPERATIONS: dict[str, dict[str, Operation]] = {}


def load(file: str, manifest: Message) -> Message:
    """The description of a skill's operations, for the daemon."""
    try:
        folder = discovery.ROOT / manifest["folder"]
        skill = LoadedSkill(folder, manifest["name"], manifest["class"], Secrets(DbSecretStore()))
    except BaseException as error:
        described = discovery.describe_error(error, file)
        if isinstance(error, DefinitionError):
            described.update(message=str(error), fix=error.fix)
            if error.place:
                described["at"] = {"file": discovery.in_project(error.place[0]) or file, "line": error.place[1]}
            elif not any(discovery.in_project(frame.filename) for frame in traceback.extract_tb(error.__traceback__)):
                described["at"] = manifest["class_at"]
        return {"tools": [], "error": described}
    OPERATIONS[manifest["name"]] = skill.operations
    fields = ("id", "kind", "description", "input_schema", "output_schema")
    operations = [{name: plain(getattr(one, name)) for name in fields} for one in skill.operations.values()]
    return {"tools": [], "operations": operations}


async def run(link: Link, call: int, job: Message) -> Message:
    ASK.set(functools.partial(link.ask_later, call))
    try:
        operation = OPERATIONS[job["skill"]][job["operation"]]
        return {"output": _encode(operation, await operation.call(job["input"]))}
    except InvalidInput as error:
        return {"invalid": error.fields}
    except SecretError as error:
        return {"failed": str(error)}
    except TransportError as error:
        return {"unknown" if error.outcome_unknown else "failed": str(error)[:MAX_REASON]}
    except Exception as error:
        reason = problems(error) if type(error).__module__.startswith("pydantic_core") else error
        print("".join(traceback.format_tb(error.__traceback__)), end="")
        return {"failed": f"{type(error).__name__}: {reason}"[:MAX_REASON]}


def _encode(operation: Operation, result: Any) -> str:
    """Pydantic is far faster than `plain`, but refuses half a surrogate pair and keeps integers over 64 bits."""
    with contextlib.suppress(Exception):
        encoded = operation.output.dump_json(result, by_alias=True)
        if b"0" * 19 not in encoded.translate(DIGITS_TO_ZERO):
            return encoded.decode()
    return json.dumps(plain(operation.as_json(result)), ensure_ascii=False)
