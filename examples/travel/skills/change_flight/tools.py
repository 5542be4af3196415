from lib import airline
from rasa.mantle.tools.decorator import ToolContext, tool
from rasa.mantle.tools.result import ToolResult


@tool(description="Move the traveller's booking to another flight.")
async def move_booking(new_flight: str, context: ToolContext) -> ToolResult:
    if new_flight not in airline.flights_to(context.memory.get("destination")):
        return ToolResult(llm_response={"error": "That flight does not go to the same city."})
    booking = airline.BOOKINGS[context.memory.get("booking_ref")]
    booking.flight, booking.seat = new_flight, None
    context.memory.set("booked_flight", new_flight)
    context.memory.set("moved", True)
    return ToolResult()
