import asyncio
from pathlib import Path

from maestro_skills import Registry
from maestro_skills.testing import answering


def test_find_order() -> None:
    registry = Registry.from_directory(Path(__file__).parents[1])
    with answering(lambda request: {"number": 7, "status": "shipped"}) as requests:
        order = asyncio.run(registry.call("my-skill.find_order", {"number": 7}))
    assert order["status"] == "shipped"
    assert requests[0].params == [("number", "7")]
