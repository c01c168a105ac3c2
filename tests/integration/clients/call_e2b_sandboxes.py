"""Takes a sandbox through its life with E2B's SDK, sync and async, and prints what it saw."""

import asyncio
import json

from e2b import (
    AsyncSandbox,
    SandboxException,
    SandboxNotFoundException,
    SandboxQuery,
    SandboxState,
    Template,
)
from e2b_code_interpreter import Sandbox

TAG = {"who is": "a&b=c d%20é"}


def refusal(call) -> str:
    try:
        call()
    except SandboxException as error:
        return str(error)
    return "no error"


def listed(*states: SandboxState) -> list[str]:
    query = SandboxQuery(metadata=TAG, state=list(states))
    return [each.sandbox_id for each in Sandbox.list(query).next_items()]


def live_through() -> dict:
    box = Sandbox.create(metadata=TAG, envs={"A": "1", "B": "1"}, timeout=60, memory_mb=600)
    info = box.get_info()
    seen = {"info": [info.template_id, info.metadata == TAG, info.memory_mb, info.state.value]}
    box.run_code("n = 41; open('kept', 'w').write('file')")

    seen["paused"] = [box.pause(), box.pause(), box.is_running()]
    seen["listed"] = [listed(SandboxState.PAUSED) == [box.sandbox_id], listed(SandboxState.RUNNING)]
    box = Sandbox.connect(box.sandbox_id)
    seen["resumed"] = [box.run_code("n + 1").text, box.files.read("kept")]

    (fork,) = box.fork()
    seen["fork"] = [fork.run_code("n += 1; n").text, box.run_code("n").text, fork.kill()]

    snapshot = box.create_snapshot().snapshot_id
    seen["snapshots"] = [each.snapshot_id == snapshot for each in box.list_snapshots().next_items()]
    copy = Sandbox.create(snapshot, envs={"B": "2"})
    seen["copy"] = [
        copy.commands.run("echo $A$B; cat kept").stdout,
        copy.run_code("import os; print(os.environ['B'], n)").logs.stdout,
        copy.get_info().memory_mb,
        copy.kill(),
    ]
    seen["templates"] = [Template.exists(name) for name in ("base", snapshot, "neither")]
    seen["deleted"] = [Sandbox.delete_snapshot(snapshot), Sandbox.delete_snapshot(snapshot)]

    seen["host"] = box.get_host(80).removeprefix(f"80-{box.sandbox_id}")
    seen["metrics"] = refusal(box.get_metrics)
    seen["killed"] = [box.kill(), box.kill(), box.is_running()]
    return seen


async def live_through_async() -> list:
    box = await AsyncSandbox.create()
    await box.set_timeout(0)
    try:
        await box.get_info()
    except SandboxNotFoundException:
        return ["not found", await box.is_running()]
    return ["found"]


print(json.dumps(live_through() | {"async": asyncio.run(live_through_async())}))
