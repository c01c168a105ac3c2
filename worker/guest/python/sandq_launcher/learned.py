"""Loads the modules that the worker has learned, by a plan that sandq_trial wrote.

A plan is a list of words, each STEP=ARGUMENT, with the escapes of a Python string.
"""

from __future__ import annotations

import os
import sys
import time

from . import dependencies

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Stands for the job's packages in a list of imports, since a .pth file runs code too.
PACKAGES = "/deps"
SOURCES = {
    "time": time.time,
    "time_ns": time.time_ns,
    "monotonic": time.monotonic,
    "getpid": os.getpid,
}


class Plan:
    def __init__(self, words: list[str]) -> None:
        self.steps: dict[str, list[str]] = {}
        for word in words:
            step, _, argument = word.partition("=")
            self.steps.setdefault(step, []).append(argument.encode().decode("unicode_escape"))
        self.has_packages = PACKAGES in self.steps.get("import", ())
        # Names that the modules looked for in the job's folder, and did not find.
        self.sought = self.steps.get("sought", [])

    def load(self) -> None:
        main = vars(sys.modules["__main__"])
        main["__file__"] = sys.argv[0]
        for name in self.steps.get("import", ()):
            load(name)
        del main["__file__"]

    def prepare_spare(self) -> None:
        """Give this process its own seeds, and the folders that the reset has removed."""
        for path in self.steps.get("mkdir", ()):
            os.makedirs(path, exist_ok=True)
        for path in self.steps.get("seed", ()):
            reseed(member(*locate(path)))
        for path in self.steps.get("urandom", ()):
            old = member(*locate(path))
            assign(*locate(path), type(old)(os.urandom(len(old))))

    def begin_job(self) -> None:
        """Set what the modules would have read, had the job imported them now."""
        for step, source in SOURCES.items():
            for path in self.steps.get(step, ()):
                assign(*locate(path), source())


def load(name: str) -> None:
    """As `from a.b import c` would for "a.b.c", in a program: some warnings show only there."""
    if name == PACKAGES:
        dependencies.activate()
        return
    parent, _, last = name.rpartition(".")
    exec(f"from {parent} import {last}" if parent else f"import {last}", {"__name__": "__main__"})


def locate(path: str) -> tuple[Any, str]:
    """The owner and the key of the value at MODULE:KEY:KEY..."""
    *keys, last = path.split(":")
    owner: Any = sys.modules
    for key in keys:
        owner = member(owner, key)
    return owner, last


def member(owner: Any, key: str) -> Any:
    return owner[key] if isinstance(owner, dict) else vars(owner)[key]


def assign(owner: Any, key: str, value: object) -> None:
    if isinstance(owner, dict):
        owner[key] = value
    else:
        setattr(owner, key, value)


def reseed(generator: Any) -> None:
    if hasattr(generator, "bit_generator"):
        generator.bit_generator.state = type(generator.bit_generator)().state
    else:
        generator.seed()
