from lib import bank
from rasa.calm_v2.tools.decorator import ToolContext, tool
from rasa.calm_v2.tools.result import ToolResult


@tool(description="Look up an account's balance.")
async def get_balance(account: str, context: ToolContext) -> ToolResult:
    with bank.transaction() as database:
        (cents,) = database.execute("SELECT cents FROM accounts WHERE name = ?", (account,)).fetchone()
    context.memory.set("balance", bank.dollars(cents))
    return ToolResult(llm_response={"balance": bank.dollars(cents)})
