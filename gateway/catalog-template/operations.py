from maestro_skills import Bearer, HttpTransport, Rate, Secrets, operation, skill
from pydantic import BaseModel, Field


class FindOrderIn(BaseModel):
    number: int = Field(ge=1, description="The order's number.")


class Order(BaseModel):
    number: int
    status: str


@skill(name="my-skill", version="0.1.0")
class MySkill:
    secrets: Secrets
    http = HttpTransport(auth=Bearer("my_skill_key"), rate=Rate(50, per=60))

    @operation(id="find_order", description="Give the status of an order.")
    async def find_order(self, input: FindOrderIn) -> Order:
        response = await self.http.get("/orders", params={"number": input.number})
        return Order.model_validate(response.json())
