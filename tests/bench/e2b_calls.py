"""Times calls of E2B's SDK, and prints each one's samples as JSON.

usage: e2b_calls.py SANDBOXES CALLS PAUSE_SECONDS
"""

import json
import sys
import time
from collections import defaultdict

from e2b_code_interpreter import Sandbox

sandboxes, calls, pause_s = map(int, sys.argv[1:])
samples = defaultdict(list)


def timed(name, call, *args):
    start = time.perf_counter()
    value = call(*args)
    samples[name].append((start, time.perf_counter()))
    return value


with Sandbox.create() as box:
    box.run_code("print(1)")
    for _ in range(calls):
        assert timed("run_code", box.run_code, "print(1)").logs.stdout == ["1\n"]
        assert timed("commands.run", box.commands.run, "echo 1").stdout == "1\n"
        timed("files.write", box.files.write, "a", "1" * 1024)
        assert timed("files.read", box.files.read, "a") == "1" * 1024

for _ in range(sandboxes):
    time.sleep(pause_s)
    with timed("create", Sandbox.create) as box:
        assert timed("its first run_code", box.run_code, "n = 1; n").text == "1"
        timed("pause", box.pause)
        assert timed("connect", box.connect).run_code("n").text == "1"

json.dump(samples, sys.stdout)
