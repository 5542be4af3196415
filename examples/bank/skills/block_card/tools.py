from lib import bank
from rasa.calm_v2.tools.decorator import ToolContext, tool
from rasa.calm_v2.tools.result import ToolResult


@tool(description="Block one of the caller's cards.")
async def block_card(card: str, context: ToolContext) -> ToolResult:
    with bank.transaction() as database:
        (last_digits,) = database.execute("SELECT last_digits FROM cards WHERE kind = ?", (card,)).fetchone()
        reference = bank.place_order(database, f"block the {card} card")
    context.memory.set("last_digits", last_digits)
    return ToolResult(llm_response={"reference": reference})
