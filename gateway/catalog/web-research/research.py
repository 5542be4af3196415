"""Web search through Tavily."""

from typing import Literal, Optional

from maestro_skills import Bearer, HttpTransport, Rate, operation, skill
from pydantic import BaseModel, Field


class SearchIn(BaseModel):
    query: str = Field(min_length=1, max_length=400, description="What to search for.")
    max_results: int = Field(5, ge=1, le=20, description="How many pages to give.")
    search_depth: Literal["basic", "advanced"] = Field("basic", description="`advanced` is slower and closer.")
    topic: Literal["general", "news", "finance"] = Field("general", description="The kind of source.")
    time_range: Optional[Literal["day", "week", "month", "year"]] = Field(None, description="Only pages this recent.")
    include_domains: list[str] = Field([], description="Search only these sites.")
    exclude_domains: list[str] = Field([], description="Leave out these sites.")
    include_answer: bool = Field(False, description="Also give a short answer drawn from the pages.")


class Page(BaseModel):
    title: str
    url: str
    content: str = Field(description="The part of the page that bears on the query.")
    score: float


class SearchOut(BaseModel):
    answer: Optional[str] = None
    results: list[Page]


@skill(name="web-research", version="0.1.0")
class WebResearch:
    # The limit of a development key. A production key allows more.
    tavily = HttpTransport(auth=Bearer("tavily_api_key"), rate=Rate(100, per=60))

    @operation(id="search", description="Search the web, and give the most relevant pages.")
    async def search(self, input: SearchIn) -> SearchOut:
        # A search changes nothing, so it may be repeated although it is a POST.
        response = await self.tavily.post("/search", json=input.model_dump(exclude_none=True), idempotent=True)
        return SearchOut.model_validate(response.json())
