"""Part of fixture-server, written with the official Python SDK."""

import argparse
import asyncio
import json

from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("python-peer", version="1", log_level="WARNING")
sleeping = 0


@server.tool()
def echo(text: str) -> str:
    return text


@server.tool()
async def sleep(ms: int) -> str:
    global sleeping
    sleeping += 1
    try:
        await asyncio.sleep(ms / 1000)
    finally:
        sleeping -= 1
    return "done"


@server.tool()
async def progress(steps: int, ms: int, context: Context) -> str:
    for step in range(1, steps + 1):
        await context.report_progress(step, steps)
        await asyncio.sleep(ms / 1000)
    return "done"


@server.tool()
async def publish(kind: str, context: Context, uri: str = "") -> str:
    if kind == "tools":
        await context.notify_tools_changed()
    elif kind == "resources":
        await context.notify_resources_changed()
    else:
        await context.notify_resource_updated(uri)
    return "done"


@server.tool()
def stats() -> str:
    return json.dumps({"sleeping": sleeping})


@server.resource("note://todo")
def todo() -> str:
    return "todo"


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--stdio", action="store_true")
    parser.add_argument("--http", type=int)
    args = parser.parse_args()
    if args.stdio:
        server.run("stdio")
    else:
        server.run("streamable-http", host="127.0.0.1", port=args.http)
