"""usage: python3 agent.py TASK [FLAGS FOR sandq run]

Lets a model behind any OpenAI-compatible endpoint run code until it has an answer.
Set OPENAI_BASE_URL and OPENAI_MODEL, and OPENAI_API_KEY if the endpoint needs one.
"""

import json
import os
import subprocess
import sys
import urllib.request
from typing import Any

MAX_ROUNDS = 10
MAX_CHARACTERS = 8000


def ask(messages: list[Any], tools: list[Any]) -> Any:
    headers = {"Content-Type": "application/json"}
    if key := os.environ.get("OPENAI_API_KEY"):
        headers["Authorization"] = f"Bearer {key}"
    body = {"model": os.environ["OPENAI_MODEL"], "messages": messages, "tools": tools}
    url = os.environ["OPENAI_BASE_URL"].rstrip("/") + "/chat/completions"
    request = urllib.request.Request(url, json.dumps(body).encode(), headers)
    with urllib.request.urlopen(request, timeout=600) as response:
        return json.load(response)["choices"][0]["message"]


def execute(function: Any, flags: list[str]) -> str:
    """Run one call. Whatever goes wrong is described for the model, which can try again."""
    if function["name"] != "code_execution":
        return "There is no such tool; use code_execution."
    try:
        arguments = json.loads(function["arguments"])
        code = arguments["code"].encode()
        command = ["sandq", "run", "-", f"--language={arguments.get('language') or 'python'}"]
        if timeout := arguments.get("timeout"):
            command.append(f"--timeout-ms={round(float(timeout) * 1000)}")
        done = subprocess.run([*command, *flags], input=code, capture_output=True, check=False)
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError) as fault:
        return f"The arguments must be a JSON object with a string `code`: {fault!r}"
    stdout, stderr = (
        stream.decode(errors="replace")[-MAX_CHARACTERS:] for stream in (done.stdout, done.stderr)
    )
    return json.dumps({"exit_code": done.returncode, "stdout": stdout, "stderr": stderr})


def solve(task: str, flags: list[str]) -> str:
    tools = json.loads(subprocess.check_output(["sandq", "tools"]))
    messages: list[Any] = [{"role": "user", "content": task}]
    for _ in range(MAX_ROUNDS):
        reply = ask(messages, tools)
        if not reply.get("tool_calls"):
            return str(reply["content"])
        messages.append(reply)
        for call in reply["tool_calls"]:
            outcome = execute(call["function"], flags)
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": outcome})
    sys.exit(f"no answer after {MAX_ROUNDS} rounds")


if __name__ == "__main__":
    print(solve(sys.argv[1], sys.argv[2:]))
