"""What the interpreter holds: its variables, and the work that a new one would not carry on."""

from __future__ import annotations

import sys
from types import FrameType
from typing import Any

from sandq_session import cell
from sandq_session.notebook import OWN_NAMES

MODULE_NAMES = ("name", "package", "loader", "spec", "builtins", "warningregistry")
SKIPPED = OWN_NAMES | {f"__{name}__" for name in MODULE_NAMES}
# A thread that is in these modules alone only tidies up, or is a pool's and waits for work.
HOUSEKEEPING = (
    "IPython.core.history",
    "anyio._backends",
    "concurrent.futures",
    "joblib.externals.loky",
    "multiprocessing",
    "opentelemetry.sdk",
    "pymongo",
    "sentry_sdk",
    "tqdm",
)
WAITING = ("threading", "queue", "selectors")
# These call a pool's work, which has no frame of its own if it is written in C.
POOL_CALLS = (("concurrent.futures.thread", "run"), ("multiprocessing.pool", "mapstar"))


def variable_names(namespace: dict[str, Any]) -> list[str]:
    names = [name for name in list(namespace) if type(name) is str and name not in SKIPPED]
    return [name for name in names if name != "__doc__" or namespace.get(name) is not None]


def count_work() -> int:
    return count_threads() + count_tasks()


def count_threads() -> int:
    frames = sys._current_frames()
    del frames[sys.modules["_thread"].get_ident()]
    return sum(not is_housekeeping(frame) for frame in frames.values())


def is_housekeeping(frame: FrameType | None) -> bool:
    modules = []
    while frame is not None:
        module = frame.f_globals.get("__name__", "")
        if (module, frame.f_code.co_name) in POOL_CALLS:
            return False
        if module not in WAITING:
            modules.append(f"{module}.")
        frame = frame.f_back
    prefixes = tuple(f"{name}." for name in HOUSEKEEPING)
    return bool(modules) and all(module.startswith(prefixes) for module in modules)


def count_tasks() -> int:
    """Timers and sockets mostly belong to a task, so they count only if there is none."""
    if cell.event_loop.cache_info().currsize == 0:
        return 0
    loop: Any = cell.event_loop()
    if loop.is_closed():
        return 0
    tasks = len(sys.modules["asyncio"].all_tasks(loop))
    timers = sum(not timer.cancelled() for timer in getattr(loop, "_scheduled", ()))
    # One is the loop's own, by which threads wake it.
    sockets = len(loop._selector.get_map()) - 1 if hasattr(loop, "_selector") else 0
    return tasks or timers + sockets
