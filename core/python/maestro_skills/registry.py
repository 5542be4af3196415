"""Loads catalog skills from their folders."""

from __future__ import annotations

import importlib
import importlib.machinery
import importlib.util
import inspect
import itertools
import os
import sys
from pathlib import Path
from typing import Any

from .declare import DefinitionError, Operation
from .secrets import Secrets, SecretStore

_NUMBERS = itertools.count()


class LoadedSkill:
    def __init__(self, folder: Path, name: str, class_path: str, secrets: Secrets) -> None:
        module_name, _, class_name = class_path.rpartition(".")
        # A package of its own lets its modules import each other, and keeps an http.py from hiding Python's.
        package = importlib.machinery.ModuleSpec(f"_catalog_skill_{next(_NUMBERS)}", None, is_package=True)
        package.submodule_search_locations = [str(folder.absolute())]
        sys.modules[package.name] = importlib.util.module_from_spec(package)
        self.module = importlib.import_module(f"{package.name}.{module_name}")
        found: Any = getattr(self.module, class_name, None)
        if not inspect.isclass(found):
            raise DefinitionError(f"`{module_name}` has no class `{class_name}`", "Correct `class` in skill.toml.")
        self.instance = _instantiate(found, name, secrets)
        self.operations: dict[str, Operation] = {}
        members = {member: None for owner in reversed(found.__mro__) for member in vars(owner)}
        for member in members:
            if "_operation" in getattr(inspect.getattr_static(found, member), "__dict__", ()):
                declared = Operation(getattr(self.instance, member))
                if self.operations.setdefault(declared.id, declared) is not declared:
                    raise DefinitionError(f"two operations have the id `{declared.id}`", "Rename one.", declared.place)
        if not self.operations:
            raise DefinitionError(f"`{class_name}` has no operation", "Mark a method with @operation(...).")


def _instantiate(found: Any, name: str, secrets: Secrets) -> Any:
    if getattr(found, "_skill_name", None) != name:
        message = f"`{found.__name__}` is not marked as the skill `{name}`"
        raise DefinitionError(message, f'Put @skill(name="{name}") above the class.')
    found.secrets = secrets
    return found(secrets=secrets) if "secrets" in inspect.signature(found).parameters else found()


class Registry:
    """For tests and scripts. The daemon reads the manifests itself."""

    def __init__(self, skills: dict[str, LoadedSkill]) -> None:
        self.skills = skills

    @classmethod
    def from_directory(cls, directory: str | os.PathLike[str], store: SecretStore | None = None) -> Registry:
        """Loads each folder that has a `skill.toml`. Secrets come from `store`, else from the environment."""
        toml = importlib.import_module("tomllib" if sys.version_info >= (3, 11) else "tomli")
        skills = {}
        for file in sorted(Path(directory).glob("*/skill.toml")):
            manifest = toml.loads(file.read_text("utf-8-sig"))
            secrets = Secrets(store, [secret["name"] for secret in manifest.get("secrets", [])])
            skills[manifest["name"]] = LoadedSkill(file.parent, manifest["name"], manifest["class"], secrets)
        return cls(skills)

    async def call(self, name: str, input: dict[str, Any] | None = None) -> Any:
        """Runs `<skill>.<operation>` with the daemon's checks of input and output."""
        skill, _, id = name.partition(".")
        operation = self.skills[skill].operations[id]
        return operation.as_json(await operation.call(input or {}))
