"""Compares two loads of the imports, and writes the plan for a fork server."""

from __future__ import annotations

import json
import os
import sys
import time
from contextlib import suppress

from sandq_launcher import dependencies

from .effects import JOBS_OWN_FILES, list_written
from .loading import Loader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def main(least_us: int, names: list[str]) -> None:
    """Report on the longest start of the list that can be loaded unnoticed."""
    # A fork server has no such entry yet.
    sys.path.remove("/sandbox")
    loaded = {name.partition(".")[0] for name in sys.modules}
    if any(entry.partition(".")[0] in loaded for entry in dependencies.entries()):
        names = []  # The job must start a new interpreter in any case.
    loads, steps, refusal = try_all(least_us, names)
    # What is refused has run too, and may have changed the modules before it.
    while loads and len(loads) < len(names):
        names = names[: len(loads)]
        loads, steps, later_refusal = try_all(least_us, names)
        refusal = later_refusal or refusal
    report = {
        "cpu_us": [load["cpu_us"] for load in loads],
        "memory_kb": loads[-1]["memory_kb"] if loads else 0,
        "steps": " ".join(steps),
        "refusal": refusal,
    }
    print(json.dumps(report))


def try_all(least_us: int, names: list[str]) -> tuple[list[Any], list[str], str]:
    """As `agree` gives. The steps hold only if there is a load for every name."""
    loaders = Loader(names), Loader(names)
    first = loaders[0].run(then_fork=False)
    remove_written()
    if sum(load["cpu_us"] for load in first["loads"]) < least_us:
        first["loads"] = []
    if first["refusal"] or not first["loads"]:
        loaders[1].cancel()
        return first["loads"], [], first["refusal"]
    # So that a time in whole seconds differs too.
    time.sleep(max(0, int(first["ended"]["time"]) + 1 - time.time()))
    second = loaders[1].run(then_fork=True)
    remove_written()
    return agree(first, second)


def remove_written() -> None:
    folders, files = list_written()
    for path in files:
        if path not in JOBS_OWN_FILES:
            os.unlink(path)
    for path in reversed(folders):
        with suppress(OSError):
            os.rmdir(path)


def agree(first: dict[str, Any], second: dict[str, Any]) -> tuple[list[Any], list[str], str]:
    """The loads that can be shared by jobs, the steps that they need, and why the next cannot."""
    differing: dict[str, list[str]] = {}
    for path, value in first["values"].items():
        if second["values"].get(path, value) != value:
            differing.setdefault(path.partition(":")[0], []).append(path)
    loads, steps, refusal = [], [], second["refusal"]
    for load, other in zip(first["loads"], second["loads"]):  # noqa: B905 - Python 3.9 runs this too.
        paths = [path for module in load["modules"] for path in differing.get(module, ())]
        renewals = {path: renewal_of(path, second) for path in paths}
        stale = [path for path in paths if must_differ(path, load["name"], renewals, second)]
        stale += [key for key in ("folders", "environment", "sought") if load[key] != other[key]]
        if stale:
            refusal = f"{load['name']} differs from one load to the next, in {stale[0]}"
            break
        # The first load may have waited for files that are in memory from then on.
        loads.append({**load, "cpu_us": min(load["cpu_us"], other["cpu_us"])})
        steps += [f"{step}={path}" for path, step in renewals.items() if step]
    if loads:
        steps += [f"mkdir={quoted(path)}" for path in loads[-1]["folders"]]
        steps += [f"sought={quoted(name)}" for name in loads[-1]["sought"]]
    return loads, steps, refusal


def quoted(name: str) -> str:
    return name.encode("unicode_escape").decode().replace(" ", r"\x20")


def renewal_of(path: str, load: dict[str, Any]) -> str | None:
    """The step that gives each job its own value at the path, if there is one."""
    value = load["values"][path]
    if "#" in path:
        return None
    if type(value) is list:
        return "seed"
    if type(value) is bytes:
        is_only_copy = list(load["values"].values()).count(value) == 1
        return "urandom" if value in load["draws"] and is_only_copy else None
    for step, began in load["began"].items():
        if type(value) is type(began) and began <= value <= load["ended"][step]:
            return str(step)
    return None


def must_differ(path: str, name: str, renewals: dict[str, Any], load: dict[str, Any]) -> bool:
    """Whether jobs may not share this value, which differed when `name` was imported."""
    if renewals[path]:
        return False
    module, *middle, key = path.split(":")
    # A stamp inside another library, which the program has not asked for.
    is_stamp = module in load["stampers"] and type(load["values"][path]) is not list
    if is_stamp and module.partition(".")[0] != name.partition(".")[0]:
        return False
    # A class's private number beside its own generator: the start of a series of internal ids.
    owner = path.removesuffix(key)
    has_generator = any(at.startswith(owner) and renewals[at] == "seed" for at in renewals)
    is_private_number = key.startswith("_") and type(load["values"][path]) is int
    return not (len(middle) == 1 and is_private_number and has_generator)
