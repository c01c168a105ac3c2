"""Drives a server with the `mcp` package, of either major version.

The arguments are a command, or a URL and a key. Reads a list of [tool, arguments], and prints what
the client made of the answers. A third item is the progress at which to cancel the call.
"""

import asyncio
import json
import os
import re
import sys
from contextlib import asynccontextmanager

import mcp
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared._httpx_utils import create_mcp_http_client


def transport():
    if sys.argv[1].startswith("http://"):
        http = create_mcp_http_client(headers={"Authorization": f"Bearer {sys.argv[2]}"})
        return streamable_http_client(sys.argv[1], http_client=http)
    return stdio_client(
        mcp.StdioServerParameters(command=sys.argv[1], args=sys.argv[2:], env=dict(os.environ))
    )


@asynccontextmanager
async def connect():
    if hasattr(mcp, "Client"):
        async with mcp.Client(transport()) as client:
            yield client, client.protocol_version
    else:
        async with transport() as streams, mcp.ClientSession(*streams[:2]) as session:
            yield session, (await session.initialize()).protocolVersion


def plain(model):
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)


async def cancel(client, task):
    task.cancel()
    await asyncio.wait([task])
    # Version 1 leaves it to its caller to tell the server.
    if not hasattr(mcp, "Client"):
        params = mcp.types.CancelledNotificationParams(requestId=client._request_id - 1)
        notification = mcp.types.CancelledNotification(params=params)
        await client.send_notification(mcp.types.ClientNotification(notification))


async def call(client, tool, arguments, cancel_at=None):
    printed = []
    is_due = asyncio.Event()

    async def on_progress(_progress, _total, message):
        printed.append(message or "")
        if cancel_at and cancel_at in "".join(printed):
            is_due.set()

    task = asyncio.create_task(client.call_tool(tool, arguments, progress_callback=on_progress))
    if cancel_at:
        await asyncio.wait_for(is_due.wait(), 90)
        await cancel(client, task)
        return {"content": [], "progress": "".join(printed)}
    return plain(await task) | {"progress": "".join(printed)}


async def main():
    results, handle = [], {}
    async with connect() as (client, version):
        tools = plain(await client.list_tools())["tools"]
        for tool, arguments, *cancel_at in json.load(sys.stdin):
            results.append(await call(client, tool, arguments | handle, *cancel_at))
            # As a model would, from the text.
            if found := re.search(r"\[sandbox\] (\w+)", json.dumps(results[-1]["content"])):
                handle = {"sandbox": found[1]}
    json.dump({"version": version, "tools": tools, "results": results}, sys.stdout)


asyncio.run(main())
