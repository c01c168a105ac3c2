"""Builds one source package, in a container with no network and a read-only volume.

The answer on stdout is a line of JSON: {"requires": [...]} if the build needs more packages,
{"failure": REASON}, or {"wheel": NAME}, which the wheel's bytes follow.
"""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from .errors import InstallError
from .sources import SOURCE, TOOLS

COPY, OUTPUT, ANSWER, LOG = (Path("/tmp", name) for name in ("source", "out", "answer", "log"))
REASON_LIMIT = 200
LOG_TAIL_BYTES = 16384
# Calls one hook of PEP 517, each of which expects a new process. Only build_wheel is required.
CALL_HOOK = """
import json, pkgutil, sys
answer, source, hook, *arguments = json.loads(sys.argv.pop())
sys.path[:1] = source["backend_path"]
backend = pkgutil.resolve_name(source["backend"])
value = getattr(backend, hook)(*arguments) if arguments or hasattr(backend, hook) else []
with open(answer, "w") as file:
    json.dump(value, file)
"""


def build(source: dict[str, Any]) -> None:
    shutil.copytree(SOURCE, COPY, symlinks=True)
    OUTPUT.mkdir()
    source["backend_path"] = [str(COPY / path) for path in source["backend_path"]]
    try:
        requires = call_hook(source, "get_requires_for_build_wheel")
        if any(spec not in source["requires"] for spec in requires):
            print(json.dumps({"requires": requires}))
            return
        name = call_hook(source, "build_wheel", str(OUTPUT))
        wheel = (OUTPUT / name).read_bytes()
    except (InstallError, OSError) as error:
        print(json.dumps({"failure": str(error)[:REASON_LIMIT]}))
        return
    sys.stdout.buffer.write(json.dumps({"wheel": name}).encode() + b"\n" + wheel)


def call_hook(source: dict[str, Any], *call: str) -> Any:
    ANSWER.unlink(missing_ok=True)
    with LOG.open("wb") as log:
        done = subprocess.run(
            [TOOLS / "bin/python", "-c", CALL_HOOK, json.dumps([str(ANSWER), source, *call])],
            cwd=COPY,
            env={**os.environ, "PATH": f"{TOOLS}/bin:{os.environ['PATH']}", "HOME": "/tmp"},
            stdout=log,
            stderr=log,
            check=False,
        )
    if done.returncode != 0 or not ANSWER.exists():
        raise InstallError(reason_in_log() or f"it ended with {done.returncode}")
    return json.loads(ANSWER.read_text())


def reason_in_log() -> str:
    """The last line that speaks of an error, or else the last line."""
    text = LOG.read_bytes()[-LOG_TAIL_BYTES:].decode(errors="replace")
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    errors = [line for line in lines if "error:" in line.lower()]
    return (errors or lines or [""])[-1].rstrip(".")
