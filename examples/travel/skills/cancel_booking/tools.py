from lib import airline
from rasa.mantle.tools.decorator import ToolContext, tool
from rasa.mantle.tools.result import ToolResult


@tool(description="Cancel the traveller's booking.")
async def cancel_booking(reference: str, context: ToolContext) -> ToolResult:
    booking = airline.BOOKINGS.pop(reference, None)
    context.memory.set("booking_ref", None)
    if booking is None:
        return ToolResult(llm_response={"error": "That booking is already cancelled."})
    refund = airline.FLIGHTS[booking.flight].euros if booking.fare == "flex" else 0
    return ToolResult(llm_response={"refund_euros": refund})
