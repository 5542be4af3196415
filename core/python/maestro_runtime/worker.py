"""A worker: imports the project's Python, then runs calls on one event loop."""

from __future__ import annotations

import asyncio
import inspect
import os
import threading
import traceback
from collections.abc import Callable
from typing import Any

from . import api, catalog, discovery, hooks, surface
from .link import MAX_REASON, Link, Message, plain


class Worker:
    def __init__(self, link: Link, tools: dict[str, dict[str, discovery.Tool]]) -> None:
        self._link, self._tools = link, tools
        self._running: dict[int, asyncio.Task[None]] = {}

    def handle(self, message: Message) -> None:
        if message["op"] == "call":
            self._running[message["call"]] = asyncio.create_task(self._call(message["call"], message["job"]))
        elif message["op"] == "cancel" and message["call"] in self._running:
            self._running[message["call"]].cancel()
        elif message["op"] == "ping":
            self._link.send(op="pong")

    async def _call(self, call: int, job: Message) -> None:
        try:
            # While this loop was blocked, the daemon may have given the call to another worker.
            if self._link.ask(call, about="start"):
                api.TURN.set(api.TurnContext(job["sender_id"], job["channel"]))
                run = getattr(self, f"_{job['kind']}")
                self._link.send(op="done", call=call, ending={"returned": plain(await run(call, job))})
        except hooks.RetryModel as retry:
            self._link.send(op="done", call=call, ending={"retry": str(retry.feedback)[:MAX_REASON]})
        except BaseException as error:
            self._link.send(op="done", call=call, ending={"raised": discovery.summary(error)})
            traceback.print_exc()
        finally:
            del self._running[call]

    async def _operation(self, call: int, job: Message) -> Message:
        return await catalog.run(self._link, call, job)

    async def _tool(self, call: int, job: Message) -> Any:
        tool = self._tools[job["file"]][job["name"]]
        context = {"context": api.ToolContext(self._link, call)} if tool.takes_context else {}
        result = await _invoke(tool.function, **{**job["arguments"], **context})
        if isinstance(result, (dict, list, str, int, float)) and not isinstance(result, bool):
            return result
        # None and False could as well mean that it gave up.
        if not hasattr(result, "llm_response"):
            raise TypeError(f"{job['name']} returned {type(result).__name__}, not a ToolResult")
        return result.llm_response

    async def _modify(self, _call: int, job: Message) -> hooks.Payload:
        payload, expected = _payload(job), hooks.PAYLOADS[job["point"]]
        for hook in hooks.MODIFIERS[job["point"]]:
            payload = await _invoke(hook, payload)
            if not isinstance(payload, expected):
                raise TypeError(f"{hook.__name__} returned {type(payload).__name__}, not a {expected.__name__}")
        return payload

    async def _observe(self, _call: int, job: Message) -> None:
        for hook in hooks.OBSERVERS[job["point"]]:
            try:
                await _invoke(hook, _payload(job).model_copy(deep=True))
            except Exception:
                traceback.print_exc()


def _payload(job: Message) -> hooks.Payload:
    return hooks.PAYLOADS[job["point"]](job["sender_id"], **job["fields"])


async def _invoke(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    result = function(*arguments, **keywords)
    return await result if inspect.isawaitable(result) else result


def main() -> None:
    link = Link()
    surface.install()
    # Set before the imports, so that clients made at module level belong to the loop that calls them.
    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    tools, files = {}, {}
    hello = link.receive()
    for file in hello["files"]:
        link.send(op="importing", file=file)
        if file in hello["catalog"]:
            files[file] = catalog.load(file, hello["catalog"][file])
        else:
            tools[file], files[file] = discovery.load(file)
    link.send(op="ready", files=files, modifiers=list(hooks.MODIFIERS), observers=list(hooks.OBSERVERS))
    # An import that used asyncio.run has unset it.
    asyncio.set_event_loop(loop)
    worker = Worker(link, tools)
    threading.Thread(target=link.listen, args=[lambda sent: loop.call_soon_threadsafe(worker.handle, sent)]).start()
    try:
        loop.run_forever()
    finally:
        # Threads that tools started must not keep a worker without a loop alive.
        os._exit(1)
