from lib import airline
from rasa.mantle.tools.decorator import ToolContext, tool
from rasa.mantle.tools.result import ToolResult


@tool(description="Find a booking.")
async def look_up_booking(reference: str, surname: str, context: ToolContext) -> ToolResult:
    booking = airline.BOOKINGS.get(reference)
    if booking is None or booking.surname.casefold() != surname.strip().casefold():
        return ToolResult(llm_response={"error": "No booking has this reference and surname."})
    context.memory.set("booking_ref", reference)
    context.memory.set("booked_flight", booking.flight)
    context.memory.set("destination", airline.FLIGHTS[booking.flight].destination)
    context.memory.set("fare", booking.fare)
    return ToolResult()
