"""Loads a list of imports in a process of its own, and describes what came of it."""

from __future__ import annotations

import marshal
import os
import sys
import time

from sandq_launcher import learned

from .effects import Watcher, list_written
from .values import list_values

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Loader:
    """A process that waits to be told. Two that are made together use the same addresses."""

    def __init__(self, names: list[str]) -> None:
        orders, self.orders = os.pipe()
        self.answers, answers = os.pipe()
        self.pid = os.fork()
        if self.pid == 0:
            try:
                os.close(self.orders)
                if order := os.read(orders, 1):
                    with open(answers, "wb") as file:
                        marshal.dump(load_all(names, then_fork=order == b"F"), file)
            finally:
                os._exit(0)
        os.close(answers)

    def run(self, *, then_fork: bool) -> dict[str, Any]:
        os.write(self.orders, b"F" if then_fork else b"-")
        with open(self.answers, "rb") as file:
            found: dict[str, Any] = marshal.loads(file.read())
        os.waitpid(self.pid, 0)
        return found

    def cancel(self) -> None:
        os.close(self.orders)
        os.waitpid(self.pid, 0)


def load_all(names: list[str], *, then_fork: bool) -> dict[str, Any]:
    """Stops at the first import that has an effect."""
    watcher = Watcher()
    found: dict[str, Any] = {"loads": [], "refusal": "", "began": read_sources()}
    state, memory_kb = watcher.state(), anonymous_kb()
    for name in names:
        try:
            load = load_one(name, watcher)
            changes = [what for what, now in watcher.state().items() if now != state[what]]
        except BaseException as error:
            changes = [f"raises {type(error).__name__}"]
        if changes:
            found["refusal"] = f"{name} {changes[0]}"
            break
        found["loads"].append({**load, "memory_kb": anonymous_kb() - memory_kb})
    # As a job is forked from the server. A module may have asked to hear of that.
    if then_fork and os.fork():
        os.wait()
        os._exit(0)
    found.update(ended=read_sources(), draws=watcher.draws)
    found["stampers"] = watcher.clock_readers - watcher.drawers
    found["values"] = list_values(name for load in found["loads"] for name in load["modules"])
    return found


def load_one(name: str, watcher: Watcher) -> dict[str, Any]:
    before, began = set(map(id, sys.modules.values())), time.process_time()
    watcher.is_watching = True
    learned.load(name)
    watcher.is_watching = False
    cpu_us = int((time.process_time() - began) * 1e6) + 1
    modules = [key for key, module in sys.modules.items() if id(module) not in before]
    return {
        "name": name,
        "cpu_us": cpu_us if modules else 0,
        "modules": modules,
        "sought": sorted(watcher.sought),
        "folders": list_written()[0],
        "environment": dict(os.environ),
    }


def read_sources() -> dict[str, float]:
    return {step: source() for step, source in learned.SOURCES.items()}


def anonymous_kb() -> int:
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("RssAnon"))
