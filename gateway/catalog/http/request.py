"""A general HTTP request. The transport decides which addresses may be reached, and which get a credential."""

import contextlib
from typing import Any, Literal, Optional

from maestro_skills import ApiKey, Bearer, HttpTransport, operation, skill
from pydantic import BaseModel, Field, model_validator

# Cookies are credentials, and the rest would only fill the model's context.
SHOWN_HEADERS = ("content-type", "etag", "last-modified", "link", "location", "retry-after")


class RequestIn(BaseModel):
    url: str = Field(pattern=r"^(?i:https?)://", max_length=8192, description="The whole address.")
    method: Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"] = Field("GET", description="The HTTP method.")
    query: dict[str, Any] = Field({}, description="Parameters to add to the address.")
    headers: dict[str, str] = Field({}, description="Headers to send. Credentials are added for you.")
    json_body: Any = Field(None, description="A value to send as JSON.")
    body: Optional[str] = Field(None, description="Text to send as it is.")

    @model_validator(mode="after")
    def has_one_body(self) -> "RequestIn":
        if self.body and self.json_body is not None:
            raise ValueError("give `body` or `json_body`, not both")
        return self


class RequestOut(BaseModel):
    ok: bool = Field(description="Whether the status is below 400.")
    status: int
    url: str = Field(description="The address that answered, after any redirects.")
    headers: dict[str, str]
    body: Any = Field(description="A JSON value if the answer is JSON, else its text.")


@skill(name="http", version="0.1.0")
class Http:
    http = HttpTransport(auth=[Bearer("http_bearer_token"), ApiKey("http_api_key")])

    @operation(id="request", description="Make an HTTP request, and give the answer's status and body.")
    async def request(self, input: RequestIn) -> RequestOut:
        response = await self.http.request(
            input.method,
            input.url,
            params=input.query,
            headers=input.headers,
            json=input.json_body,
            content=input.body or "",
            check=False,
        )
        body: Any = response.text
        if "json" in response.headers.get("content-type", ""):
            with contextlib.suppress(ValueError, RecursionError):
                body = response.json()
        headers = {name: value for name, value in response.headers.items() if name in SHOWN_HEADERS}
        ok = response.status < 400
        return RequestOut(ok=ok, status=response.status, url=response.url, headers=headers, body=body)
