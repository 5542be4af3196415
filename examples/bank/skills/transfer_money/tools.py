from lib import bank
from rasa.calm_v2.tools.decorator import ToolContext, tool
from rasa.calm_v2.tools.result import ToolResult

LIMIT = 5000


@tool(description="Refuse an amount that cannot be moved.")
async def run_after_setting_amount(context: ToolContext) -> ToolResult:
    amount = context.memory.get("amount")
    if 0 < amount <= LIMIT and round(amount, 2) == amount:
        return ToolResult()
    return ToolResult(llm_response={"error": f"The amount must be whole cents, from 0.01 to {LIMIT}."})


@tool(description="Move money to one of the caller's accounts from the other.")
async def transfer_money(to_account: str, amount: float, context: ToolContext) -> ToolResult:
    cents = round(amount * 100)
    with bank.transaction() as database:
        withdraw = "UPDATE accounts SET cents = cents - ? WHERE name != ? AND cents >= ?"
        if not database.execute(withdraw, (cents, to_account, cents)).rowcount:
            return ToolResult(llm_response={"error": "There is not enough money in the other account."})
        database.execute("UPDATE accounts SET cents = cents + ? WHERE name = ?", (cents, to_account))
        reference = bank.place_order(database, f"move {bank.dollars(cents)} to {to_account}")
    context.memory.set("reference", reference)
    return ToolResult(llm_response={"reference": reference})
