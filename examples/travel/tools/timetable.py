from typing import Literal

from lib import airline
from rasa.mantle.tools.decorator import tool
from rasa.mantle.tools.result import ToolResult


@tool(description="List the daily flights from Dublin to a city.")
async def list_flights(destination: Literal["Lisbon", "Oslo"]) -> ToolResult:
    flights = [
        {"number": number, "departs": flight.departs, "euros": flight.euros}
        for number, flight in airline.flights_to(destination).items()
    ]
    return ToolResult(llm_response={"flights": flights})
