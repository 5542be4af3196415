from typing import Literal

from lib import airline
from rasa.mantle.tools.decorator import ToolContext, tool
from rasa.mantle.tools.result import ToolResult

Side = Literal["window", "aisle"]


def reserve(rows: range, side: Side, context: ToolContext) -> ToolResult:
    seat = airline.take_seat(context.memory.get("booking_ref"), rows, "A" if side == "window" else "C")
    return ToolResult(llm_response={"seat": seat} if seat else {"error": "No such seat is free."})


@tool(description="Reserve a standard seat.")
async def reserve_seat(side: Side, context: ToolContext) -> ToolResult:
    return reserve(range(14, 31), side, context)


@tool(description="Reserve a seat with extra legroom.")
async def reserve_legroom_seat(side: Side, context: ToolContext) -> ToolResult:
    return reserve(range(1, 3), side, context)
