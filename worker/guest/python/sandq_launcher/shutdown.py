"""Ending the job's process at once, wherever the program could not tell the difference.

Tearing an interpreter down writes to every page that it shares with the fork server,
which costs several times what most programs do.
"""

from __future__ import annotations

import builtins
import gc
import io
import sys
from _weakref import ref
from opcode import opmap
from os import _exit
from types import FunctionType, GeneratorType

from . import libc

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# The program may have replaced builtins by the time that this module's functions run.
globals()["__builtins__"] = dict(vars(builtins))

STDOUT, STDERR = sys.stdout, sys.stderr
FILE_TYPES = (io.TextIOWrapper, io.BufferedReader, io.BufferedWriter, io.BufferedRandom, io.FileIO)
# Starts every `except`, `finally` and `with` handler, since Python 3.11.
HANDLER_OPCODE = opmap.get("PUSH_EXC_INFO")


class Sentinel:
    """Goes missing from gc.get_objects() if the program hides its objects with gc.freeze()."""


sentinels: list[Sentinel] = []
# Learned modules' objects that have a __del__, which the interpreter would call as it ends.
frozen_finalisers: list[ref[Any]] = []


def freeze() -> None:
    """Put what the server has loaded out of the collector's reach, and so keep it shared."""
    gc.collect()
    gc.freeze()


def freeze_with_finalisers() -> None:
    """The same for what has been loaded since, which may have work to do at the exit."""
    gc.collect()
    objects = gc.get_objects()
    kinds = {kind for kind in set(map(type, objects)) if has_python_finaliser(kind)}
    can_exit_early = all(kind.__weakrefoffset__ for kind in kinds)
    if can_exit_early:
        frozen_finalisers.extend(ref(item) for item in objects if type(item) in kinds)
    del objects
    gc.freeze()
    if can_exit_early:
        sentinels.append(Sentinel())


def has_python_finaliser(kind: type) -> bool:
    return any(type(vars(base).get("__del__")) is FunctionType for base in kind.__mro__)


def exit_early(main: dict[str, object], code: int | None) -> None:
    """Exit with the code, or return and let the interpreter finalise."""
    try:
        if code is not None and flush_if_nothing_else_is_due(main):
            run_frozen_finalisers()
            _exit(code)
    except Exception:
        pass  # The interpreter meets the same failure, and reports it in its own way.
    # Frozen objects can hold the program's, which must now be collected.
    gc.unfreeze()


def run_frozen_finalisers() -> None:
    for reference in frozen_finalisers:
        try:
            if (item := reference()) is not None:
                item.__del__()
        except Exception:
            pass  # It may be written for a module that has been cleared, as at a real exit.
    STDOUT.flush()
    STDERR.flush()


def flush_if_nothing_else_is_due(main: dict[str, object]) -> bool:
    if sys.stdout is not STDOUT or sys.stderr is not STDERR:
        return False
    pending = pending_finalisers(main)
    if pending is None or any(type(item) not in FILE_TYPES for item in pending):
        return False
    for file in (STDOUT, STDERR, *pending):
        file.flush()
    libc.flush_streams()
    return True


def pending_finalisers(main: dict[str, object]) -> list[Any] | None:
    """The job's objects whose destruction could have an effect; None if there is no telling."""
    objects = gc.get_objects()
    kinds = set(map(type, objects))
    if Sentinel not in kinds:
        return None
    finalised = {kind for kind in kinds if kind is ref or hasattr(kind, "__del__")}
    return [item for item in objects if type(item) in finalised and not is_inert(item, main)]


def is_inert(item: Any, main: dict[str, object]) -> bool:
    if type(item) is ref:
        # Libraries use callbacks to prune their caches; the program's may print.
        return getattr(item.__callback__, "__globals__", None) is not main
    if type(item) is GeneratorType:
        return item.gi_frame is None or not could_clean_up(item)
    return type(item) in FILE_TYPES and (item.closed or not item.writable())


def could_clean_up(generator: Any) -> bool:
    """Whether closing a suspended generator might run any of its code."""
    if HANDLER_OPCODE is None or generator.gi_yieldfrom is not None:
        return True
    return HANDLER_OPCODE in generator.gi_code.co_code[::2]
