"""Writes a corpus project's missing Python from its tools.json. Run it in a copy of the project.

Standard input maps each tool to its cases. The first case whose `when` matches the arguments (or memory) applies: it
makes the writes in `sets`, where "$name" is that argument, and gives `returns`.
"""

import json
import sys
from pathlib import Path

HEADER = """from __future__ import annotations

from typing import Optional

from {package}.tools.decorator import ToolContext, tool
from {package}.tools.result import ToolResult
"""

# The real descriptions are not in the corpus. These have a usual length, since prompts are measured.
TOOL = '''

@tool(description="Ask the back end to {words} for the current customer, and return its answer with any reference.")
async def {name}({parameters}context: ToolContext = None) -> ToolResult:
    """Args:
{documentation}    """
    arguments = dict(locals())
    known = {{**{{key: context.memory.get(key) for key in {reads!r}}}, **arguments}}
    case = next(case for case in {cases!r} if case.get("when", {{}}).items() <= known.items())
    sets = case.get("sets", {{}})
    sets = {{key: arguments[value[1:]] if str(value).startswith("$") else value for key, value in sets.items()}}
{writes}    return ToolResult(llm_response=case["returns"])
'''

(package,) = sys.argv[1:]
canned = json.load(sys.stdin)
for tool in json.loads(Path("tools.json").read_text())["tools"]:
    name, parameters, cases = tool["name"], tool["parameters"], canned[tool["name"]]
    assert all(key in tool["memory_writes"] for case in cases for key in case.get("sets", {})), name
    file = Path(tool["file"])
    file.parent.mkdir(exist_ok=True)
    source = file.read_text() if file.exists() else HEADER.format(package=package)
    source += TOOL.format(
        name=name,
        words=name.replace("_", " "),
        parameters="".join(
            f"{one['name']}: {one['annotation']}{'' if one['required'] else ' = ' + repr(one['default'])}, "
            for one in parameters
        ),
        documentation="".join(
            f"        {one['name']}: The {one['name'].replace('_', ' ')}, as the customer or a past result gave it.\n"
            for one in parameters
        ),
        reads=tool["memory_reads"],
        cases=cases,
        # Spelled out, so that `maestro check` sees each write.
        writes="".join(
            f"    if {key!r} in sets:\n        context.memory.set({key!r}, sets[{key!r}])\n"
            for key in tool["memory_writes"]
        ),
    )
    file.write_text(source)
