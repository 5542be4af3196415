from lib import airline
from rasa.mantle.tools.decorator import ToolContext, tool
from rasa.mantle.tools.result import ToolResult


@tool(description="File a baggage report.")
async def file_report(problem: str, appearance: str, context: ToolContext) -> ToolResult:
    """Sends the report to the baggage desk.

    Args:
        appearance: The bag's colour, size and any marks, in the traveller's words.
    """
    airline.BAG_REPORTS.append({"problem": problem, "appearance": appearance})
    context.memory.set("report_id", f"BAG-{100 + len(airline.BAG_REPORTS)}")
    return ToolResult()
