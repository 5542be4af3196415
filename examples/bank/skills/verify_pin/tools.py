import secrets

from lib import bank
from rasa.calm_v2.tools.decorator import ToolContext, tool
from rasa.calm_v2.tools.result import ToolResult


@tool(description="Check the caller's PIN.")
async def check_pin(pin: str, context: ToolContext) -> ToolResult:
    verified = secrets.compare_digest(pin, bank.PIN)
    context.memory.set("verified", verified)
    if not verified:
        context.memory.set("wrong_pins", context.memory.get("wrong_pins") + 1)
    return ToolResult(llm_response={"verified": verified})
