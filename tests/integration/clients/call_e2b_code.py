"""Runs code through E2B's code interpreter SDK, sync and async."""

import asyncio
import json
import time

from e2b import NotFoundException, TimeoutException
from e2b_code_interpreter import AsyncSandbox, Sandbox

# Python ends a line at each of these, and so does the SDK's HTTP client.
LINE_ENDS = "a\x85b\u2028c\u2029d\x1ce\rf"
# It ends only if the client has seen its output, and has answered.
HELD = """import os, time
print("started")
while not os.path.exists("go"):
    time.sleep(0.01)
print("ended")"""


def summary(execution):
    return {
        "text": execution.text,
        "stdout": "".join(execution.logs.stdout),
        "stderr": "".join(execution.logs.stderr),
        "error": execution.error and execution.error.name,
        "count": execution.execution_count,
    }


def use_contexts(sandbox):
    context = sandbox.create_code_context(cwd="/tmp")
    seen = {"created": vars(context), "listed": list(map(vars, sandbox.list_code_contexts()))}
    seen["apart"] = summary(sandbox.run_code("x", context=context))
    seen["own"] = summary(sandbox.run_code("import os; y = os.getcwd(); y", context=context))
    sandbox.restart_code_context(context)
    seen["restarted"] = summary(sandbox.run_code("y", context=context))
    sandbox.remove_code_context(context)
    seen["left"] = [each.id for each in sandbox.list_code_contexts()]
    try:
        sandbox.run_code("1", context=context)
    except NotFoundException as error:
        seen["removed"] = str(error)
    return seen


def interrupt(sandbox):
    try:
        sandbox.run_code("import time; time.sleep(600)", timeout=1)
    except TimeoutException:
        began = time.monotonic()
        return summary(sandbox.run_code("x", timeout=60)) | {"s": time.monotonic() - began}
    return None


def call_sync():
    with Sandbox.create() as sandbox:
        return {
            "first": summary(sandbox.run_code("x = 6 * 7; print('out'); x")),
            "failed": summary(sandbox.run_code("1 / 0")),
            "line_ends": summary(sandbox.run_code(f"print({LINE_ENDS!r}, end='')")),
            "streamed": summary(
                sandbox.run_code(HELD, on_stdout=lambda _: sandbox.files.write("go", ""))
            ),
            "contexts": use_contexts(sandbox),
            "interrupted": interrupt(sandbox),
        }


async def call_async():
    sandbox = await AsyncSandbox.create()
    seen = {"js": summary(await sandbox.run_code("console.log(1); 'a' + 2", language="js"))}
    try:
        await sandbox.run_code(HELD, on_stdout=lambda _: sandbox.kill(), timeout=60)
    except TimeoutException as error:
        seen["killed"] = str(error)
    return seen


print(json.dumps(call_sync() | asyncio.run(call_async())))
