"""Drives the server that the arguments name with the `mcp` package, of either major version.

Reads a list of [tool, arguments], and prints what the client made of the answers.
"""

import asyncio
import json
import os
import sys
from contextlib import asynccontextmanager

import mcp
from mcp.client.stdio import stdio_client


@asynccontextmanager
async def connect(server):
    if hasattr(mcp, "Client"):
        async with mcp.Client(stdio_client(server)) as client:
            yield client, client.protocol_version
    else:
        async with stdio_client(server) as streams, mcp.ClientSession(*streams) as session:
            yield session, (await session.initialize()).protocolVersion


def plain(model):
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)


async def main():
    server = mcp.StdioServerParameters(command=sys.argv[1], args=sys.argv[2:], env=dict(os.environ))
    async with connect(server) as (client, version):
        tools = plain(await client.list_tools())["tools"]
        results = [plain(await client.call_tool(*call)) for call in json.load(sys.stdin)]
    json.dump({"version": version, "tools": tools, "results": results}, sys.stdout)


asyncio.run(main())
