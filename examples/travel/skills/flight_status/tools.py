from lib import airline
from rasa.mantle.tools.decorator import ToolContext, tool
from rasa.mantle.tools.result import ToolResult


@tool(description="Look up today's status of a flight.")
async def get_status(flight_number: str, context: ToolContext) -> ToolResult:
    flight = airline.FLIGHTS.get(flight_number.replace(" ", "").upper())
    context.memory.set("status", flight.status if flight else None)
    if flight is None:
        return ToolResult(llm_response={"error": "There is no flight with that number."})
    return ToolResult(
        llm_response={"status": flight.status, "planned": flight.departs, "delay_minutes": flight.delay_minutes}
    )
