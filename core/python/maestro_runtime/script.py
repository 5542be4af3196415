"""Runs a project's own script or module with the `rasa.*` modules in place."""

import os
import runpy
import sys

from . import surface


def main() -> None:
    surface.install()
    arguments = sys.argv[1:]
    if len(arguments) > 1 and arguments[0] == "-m":
        sys.argv = arguments[1:]
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    elif arguments and not arguments[0].startswith("-"):
        sys.argv = arguments
        sys.path.insert(0, os.path.dirname(os.path.abspath(sys.argv[0])))
        runpy.run_path(sys.argv[0], run_name="__main__")
    else:
        sys.exit("usage: maestro python (SCRIPT | -m MODULE) [ARGUMENT ...]")
