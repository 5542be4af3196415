"""An MCP server on the official SDK. It serves the listening socket that it gets as standard input."""

import json
import os
import socket
import sys
from urllib.parse import parse_qs

import uvicorn
from mcp.server.mcpserver import MCPServer
from starlette.requests import Request
from starlette.responses import JSONResponse

generation, runs = sys.argv[1:]
server = MCPServer("shop", log_level="CRITICAL")


@server.tool()
def add(a: int, b: int = 1) -> dict[str, int]:
    """Adds."""
    return {"sum": a + b}


@server.tool()
def refuse() -> str:
    raise ValueError("no")


@server.tool()
def blab() -> str:
    return "You sent open-sesame."


@server.tool()
def die() -> str:
    with open(runs, "a") as file:
        file.write("x")
    os._exit(1)


mcp = server.streamable_http_app()


async def app(scope, receive, send):
    answer = mcp
    if scope["type"] == "http":
        request = Request(scope, receive)
        if scope["path"] == "/token":
            form = parse_qs((await request.body()).decode())
            known = form == {"grant_type": ["client_credentials"], "client_id": ["me"], "client_secret": ["a&b"]}
            granted = JSONResponse({"access_token": "open-sesame", "expires_in": 3600})
            answer = granted if known else JSONResponse({"error": "invalid_client"}, 401)
        elif request.headers.get("authorization") != "Bearer open-sesame":
            answer = JSONResponse({"error": "unauthorized"}, 401)
        elif generation == "older" and request.headers.get("mcp-method") == "server/discover":
            error = {"code": -32601, "message": "Method not found"}
            answer = JSONResponse({"jsonrpc": "2.0", "id": json.loads(await request.body())["id"], "error": error})
    await answer(scope, receive, send)


print("ready", flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="critical")).run([socket.socket(fileno=0)])
