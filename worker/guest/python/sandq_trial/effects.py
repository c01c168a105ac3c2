"""Watches what an import does besides defining things. Only for a process that is thrown away."""

from __future__ import annotations

import os
import random
import signal
import sys
import time
from resource import RLIMIT_STACK, getrlimit
from select import select

from sandq_launcher import libc

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

SANDBOX = "/sandbox"
WRITABLE_FOLDERS = (SANDBOX, "/tmp", "/home/sandbox", "/dev/shm")
# By convention, a program works as well without what it has put here.
CACHE = "/home/sandbox/.cache/"
JOBS_OWN_FILES = (f"{SANDBOX}/main.py", "/run/sandq/input.json")


class Watcher:
    def __init__(self) -> None:
        # What was looked for in the job's folder, as a file or as a module.
        self.sought: set[str] = set()
        self.read_jobs_own = False
        self.draws: list[bytes] = []
        # The modules that read the clock or their process's id as they loaded.
        self.clock_readers: set[str] = set()
        # Those that drew from os.urandom.
        self.drawers: set[str] = set()
        self.generators = [random.getstate]
        if "numpy.random" in sys.modules:
            self.generators.append(sys.modules["numpy.random"].get_state)
        self.output, writer = os.pipe2(os.O_NONBLOCK)
        os.dup2(writer, 1)
        os.dup2(writer, 2)
        reader, writer = os.pipe2(os.O_NONBLOCK)
        os.write(writer, b"\n")
        os.dup2(reader, 0)
        self.is_watching = False
        self.install_hooks()

    def install_hooks(self) -> None:
        sys.meta_path.append(self)
        sys.addaudithook(self.on_event)
        observe(os, "urandom", self.on_draw)
        # These two raise no event.
        for name in ("stat", "access"):
            observe(os, name, lambda _, *args: self.on_event("stat", args))
        for owner, name in ((os, "getpid"), (time, "time"), (time, "time_ns")):
            observe(owner, name, self.on_clock)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        """It is the last finder, so the module is missing."""
        if path is None:
            self.sought.add(name)

    def on_event(self, event: str, args: tuple[Any, ...]) -> None:
        if not self.is_watching or event not in ("open", "stat", "os.listdir", "os.scandir"):
            return
        if not args or isinstance(args[0], int):
            return
        path = os.path.abspath(os.fsdecode(args[0] or "."))
        if path in JOBS_OWN_FILES or (path == SANDBOX and event != "stat"):
            self.read_jobs_own = True
        elif path.startswith(SANDBOX + "/"):
            self.sought.add(path.split("/")[2])

    def on_clock(self, *_: object) -> None:
        self.clock_readers.add(loading_module())

    def on_draw(self, drawn: bytes, *_: object) -> None:
        self.draws.append(drawn)
        self.drawers.add(loading_module())

    def state(self) -> dict[str, object]:
        """What an import must leave as it was, by what a change would mean."""
        sys.stdout.flush()
        sys.stderr.flush()
        libc.flush_streams()
        with open("/proc/self/maps") as maps:
            shared = [line for line in maps if " rw-s " in line]
        return {
            "prints": select([self.output], [], [], 0)[0],
            "uses stdin": (select([0], [], [], 0)[0], sys.getrefcount(sys.stdin)),
            "replaces a stream": (id(sys.stdin), id(sys.stdout), id(sys.stderr)),
            "starts a thread": has_lasting_threads(),
            "starts a process": [name for name in os.listdir("/proc") if name.isdigit()],
            "keeps a file open": os.listdir("/proc/self/fd"),
            "shares memory": shared,
            "sets a timer": [signal.getitimer(which) != (0, 0) for which in range(3)],
            "changes its process": (os.getcwd(), getrlimit(RLIMIT_STACK), os.sched_getaffinity(0)),
            "writes a file": [path for path in list_written()[1] if not path.startswith(CACHE)],
            "reads the job's files": self.read_jobs_own,
            "uses a shared generator": [repr(read_state()) for read_state in self.generators],
        }


def loading_module() -> str:
    """The innermost module whose top level is running in this thread, if any is."""
    frame: Any = sys._getframe()
    while frame and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    return str(frame and frame.f_globals.get("__name__"))


def observe(owner: Any, name: str, observer: Callable[..., None]) -> None:
    """After each call of the function, pass on its result (None if it failed) and its arguments."""
    function = getattr(owner, name)

    def call(*args: Any, **kwargs: Any) -> Any:
        result = None
        try:
            result = function(*args, **kwargs)
        finally:
            observer(result, *args)
        return result

    for supporters in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
        if function in supporters:
            supporters.add(call)
    # A method that is bound already stays as it is in a class, like the built-in function.
    setattr(owner, name, call.__call__)  # type: ignore[operator]


def has_lasting_threads() -> bool:
    """A library that is made for forking, such as OpenBLAS, ends its threads at a fork."""
    if len(os.listdir("/proc/self/task")) > 1:
        os.waitpid(os.fork() or os._exit(0), 0)
    return len(os.listdir("/proc/self/task")) > 1


def list_written() -> tuple[list[str], list[str]]:
    """The folders and the files in every place where a job can write."""
    found = [entry for top in WRITABLE_FOLDERS for entry in os.walk(top)]
    return (
        [f"{path}/{name}" for path, folders, _ in found for name in folders],
        [f"{path}/{name}" for path, _, files in found for name in files],
    )
