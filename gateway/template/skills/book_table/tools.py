from rasa.calm_v2.tools.decorator import ToolContext, tool
from rasa.calm_v2.tools.result import ToolResult

SEATS = {"the window table": 2, "the corner table": 4, "the long table": 8}


@tool(description="Book a table.")
async def book_table(guests: int, meal: str, context: ToolContext) -> ToolResult:
    """Picks the smallest table that fits. Call your own booking system here.

    Args:
        guests: How many people are coming.
        meal: Lunch or dinner.
    """
    table = next((name for name, seats in SEATS.items() if 0 < guests <= seats), None)
    if table is None:
        return ToolResult(llm_response={"error": "No table seats that many."})
    context.memory.set("table", table)
    return ToolResult(llm_response={"table": table, "meal": meal})
