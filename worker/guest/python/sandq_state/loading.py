"""Loads a saved state into the kernel: at full speed, or if that fails, with care."""

from __future__ import annotations

import io
import os
import sys
from _frozen_importlib_external import PathFinder
from _pickle import Unpickler
from collections.abc import Container, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from sandq_launcher import reports
from sandq_launcher.import_hooks import WithoutOwnModules
from sandq_launcher.interpreter import WORK_FOLDER

from . import report, stalls
from .rebuild import INSPECTOR, OPTIONAL, VARIABLE, Record

if TYPE_CHECKING:
    from sandq_session.kernel import Kernel

BUFFER_BYTES = 64 * 1024

# Dropping one of these would run its __del__, which may remove a file that the session still has.
never_freed: list[object] = []


class Pipe(io.RawIOBase):
    def __init__(self, fd: int) -> None:
        self.fd = fd

    def readable(self) -> bool:
        return True

    def readinto(self, space: Any) -> int:
        with stalls.waiting():
            return os.readv(self.fd, [space])


class OwnModulesRefused:
    """For sys.meta_path."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> None:
        spec = None if name in sys.builtin_module_names else PathFinder.find_spec(name, path)
        if spec and spec.origin and os.path.realpath(spec.origin).startswith(WORK_FOLDER + "/"):
            raise ImportError("the policy refuses the session's files", name=name)


@contextmanager
def refusing_own_modules() -> Iterator[None]:
    sys.meta_path.insert(0, OwnModulesRefused)
    try:
        yield
    finally:
        sys.meta_path.remove(OwnModulesRefused)


def load(kernel: Kernel, *, is_careful: bool) -> bytes:
    """Returns the report."""
    # Or it would wait for a writer, and init may have written all and gone.
    fd = os.open(reports.FOLDER + "load", os.O_RDONLY | os.O_NONBLOCK)
    os.set_blocking(fd, True)
    file = io.BufferedReader(Pipe(fd), BUFFER_BYTES)
    try:
        with stalls.watching():
            return (load_with_care if is_careful else load_quickly)(kernel, file)
    except BaseException as error:
        return report.failure(error)
    finally:
        os.close(fd)


def load_quickly(kernel: Kernel, file: Any) -> bytes:
    unpickler = Unpickler(file)
    records: list[Record] = []
    try:
        read_records(kernel, unpickler, records, ())
    except (KeyboardInterrupt, MemoryError):
        raise
    except BaseException:
        forget(kernel, records, unpickler)
        return report.AGAIN
    return report.DONE


def load_with_care(kernel: Kernel, file: Any) -> bytes:
    import gc

    gc.collect()  # What the first try left.
    with WithoutOwnModules():
        from .careful import CarefulUnpickler
    unpickler = CarefulUnpickler(file)
    records: list[Record] = []
    read_records(kernel, unpickler, records, unpickler.losses)
    lost = [record for record in records if record in unpickler.losses]
    forget(kernel, lost, unpickler)
    return report.names("N", [name for name, kind, _ in lost if kind != OPTIONAL]) + report.DONE


def read_records(kernel: Kernel, unpickler: Any, read: list[Record], lost: Container[Any]) -> None:
    """Each variable is bound at once, since those that follow may need it."""
    unpickler.load()
    while (record := unpickler.load()) is not None:
        name, kind, value = record
        read.append(record)
        if kind == INSPECTOR:
            scope = kernel.inspector.scope
            scope.names, scope.star_modules, kernel.inspector.reported = value
        elif kind == VARIABLE and record not in lost:
            kernel.namespace[name] = value


def forget(kernel: Kernel, records: list[Record], unpickler: Any) -> None:
    loaded = unpickler.memo.copy().values()
    never_freed.extend(each for each in loaded if hasattr(type(each), "__del__"))
    for name, kind, _ in records:
        if kind == VARIABLE:
            kernel.namespace.pop(name, None)
