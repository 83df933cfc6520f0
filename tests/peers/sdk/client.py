"""Part of fixture-client, written with the official Python SDK."""

import argparse
import asyncio
import json
import sys
from typing import Any

from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client.subscriptions import ResourcesListChanged, ResourceUpdated, ToolsListChanged
from pydantic import BaseModel

Json = dict[str, Any]


def wire(model: BaseModel) -> Json:
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)


def say(**line: object) -> None:
    print(json.dumps(line, default=wire), flush=True)


class Peer:
    def __init__(self, server: str | StdioServerParameters, era: str) -> None:
        self.client = Client(server, mode=era, message_handler=self.on_message)
        self.running: dict[int, asyncio.Task[None]] = {}
        self.watch: int | None = None

    async def serve(self) -> None:
        async with self.client:
            say(ready=self.client.protocol_version)
            while line := await asyncio.to_thread(sys.stdin.readline):
                command = json.loads(line)
                self.running[command["n"]] = asyncio.create_task(self.run(command["n"], command))
            for task in self.running.values():
                task.cancel()
            await asyncio.gather(*self.running.values())

    async def run(self, n: int, command: Json) -> None:
        try:
            match command["op"]:
                case "call":
                    say(n=n, result=await self.call(n, command))
                case "listTools":
                    say(n=n, result=await self.client.list_tools())
                case "read":
                    say(n=n, result=await self.client.read_resource(command["uri"]))
                case "listen":
                    await self.listen(n, types.SubscriptionFilter.model_validate(command["filter"]))
                case "watch":
                    self.watch = n
                    for uri in command["filter"]["resourceSubscriptions"]:
                        await self.client.subscribe_resource(uri)
                    say(n=n, watching=True)
                case "cancel":
                    self.running[command["target"]].cancel()
        except asyncio.CancelledError:
            say(n=n, **{"end" if command["op"] == "listen" else "error": "cancelled"})
        except MCPError as error:
            say(n=n, error="rpc", code=error.code, message=error.message)
        except Exception as error:
            say(n=n, error="other", message=repr(error))

    async def call(self, n: int, command: Json) -> types.CallToolResult:
        async def on_progress(progress: float, total: float | None, message: str | None) -> None:
            say(n=n, progress=progress, total=total)

        return await self.client.call_tool(
            command["name"],
            command["arguments"],
            progress_callback=on_progress if command.get("progress") else None,
        )

    async def listen(self, n: int, wanted: types.SubscriptionFilter) -> None:
        async with self.client.listen(**wanted.model_dump(exclude_none=True)) as subscription:
            say(n=n, honored=subscription.honored)
            async for event in subscription:
                match event:
                    case ToolsListChanged():
                        say(n=n, event="tools")
                    case ResourcesListChanged():
                        say(n=n, event="resources")
                    case ResourceUpdated():
                        say(n=n, event="updated", uri=event.uri)
        say(n=n, end="graceful")

    async def on_message(self, message: object) -> None:
        if self.watch is None:
            return
        match message:
            case types.ToolListChangedNotification():
                say(n=self.watch, event="tools")
            case types.ResourceListChangedNotification():
                say(n=self.watch, event="resources")
            case types.ResourceUpdatedNotification():
                say(n=self.watch, event="updated", uri=message.params.uri)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--era", choices=["auto", "legacy"], default="auto")
    parser.add_argument("--url")
    parser.add_argument("command", nargs="*")
    args = parser.parse_args()
    server = args.url or StdioServerParameters(command=args.command[0], args=args.command[1:])
    asyncio.run(Peer(server, args.era).serve())
