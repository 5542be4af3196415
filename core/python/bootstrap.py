"""Run with `python -c`. Makes the embedded packages importable without writing a file, then enters one."""

import importlib.abc
import importlib.machinery
import json
import os
import sys
from types import ModuleType

PACKAGE = "maestro_runtime"
SOURCES: "dict[str, str]" = json.loads(os.environ.pop("MAESTRO_RUNTIME"))


class Embedded(importlib.abc.Loader):
    def find_spec(self, name: str, *_: object) -> "importlib.machinery.ModuleSpec | None":
        if name not in SOURCES:
            return None
        return importlib.machinery.ModuleSpec(name, self, is_package="." not in name)

    def exec_module(self, module: ModuleType) -> None:
        exec(compile(SOURCES[module.__name__], f"<{module.__name__}>", "exec"), vars(module))


if sys.version_info[:2] < (3, 9):
    sys.exit(f"Maestro needs Python 3.9 or later, and {sys.executable} is {sys.version.split()[0]}")
sys.meta_path.insert(0, Embedded())
importlib.import_module(f"{PACKAGE}.{sys.argv.pop(1)}").main()
