"""Saves in a child, so that no object's own code can change what the next turn sees."""

from __future__ import annotations

import builtins
import gc
import os
import signal
import stat
import sys
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, NoReturn

from sandq_launcher.import_hooks import WithoutOwnModules

from . import baseline, inventory, report
from .crashes import SaveCrashes

if TYPE_CHECKING:
    from sandq_session.kernel import Kernel

OOM_SCORE = "/proc/self/oom_score_adj"


def save(kernel: Kernel, path: str, spare_bytes: int | None) -> None:
    """Returns once the child has gone, so that the next turn has its memory.

    Without `spare_bytes` it only names the variables, and needs no child.
    """
    with ExitStack() as stack:
        report_fd = os.open(f"{path}.report", os.O_RDWR)
        stack.callback(os.close, report_fd)
        stack.callback(os.write, report_fd, b"\0\0")
        state_fd = os.open(f"{path}.state", os.O_RDWR)
        stack.callback(os.close, state_fd)
        # Here, since the child has no threads.
        with suppress(Exception):
            os.write(report_fd, report.field("W", str(inventory.count_work())))
        if spare_bytes is None:
            names = inventory.variable_names(kernel.namespace)
            write_all(report_fd, report.names("N", names) + report.DONE)
            return
        crashes = SaveCrashes()
        stack.callback(os.close, crashes.fd)
        while True:
            os.stat(f"{path}.state")
            if not save_in_child(kernel, (report_fd, state_fd), spare_bytes, crashes):
                return


def save_in_child(
    kernel: Kernel, fds: tuple[int, int], spare_bytes: int, crashes: SaveCrashes
) -> bool:
    """Returns whether it should be tried again."""
    report_fd = fds[0]
    # The fork reseeds it.
    seeds = sys.modules["random"].getstate() if "random" in baseline.seeded else None
    try:
        pid = os.fork()
    except OSError:
        os.write(report_fd, report.field("F", "the session has used up its limits.pids"))
        return False
    if pid == 0:
        run_child(kernel, fds, spare_bytes, seeds, crashes)
    # The child says so too, unless a hook of the session's keeps it from starting.
    os.write(report_fd, report.field("P", str(pid)))
    if await_child(pid) == signal.SIGKILL:
        os.write(report_fd, report.NO_MEMORY)
        return False
    return crashes.note_end_of_child()


def await_child(pid: int) -> int:
    """Meanwhile the child is the first to be killed for memory. Returns its wait status."""
    with ExitStack() as stack:
        with suppress(OSError):
            fd = os.open(OOM_SCORE, os.O_RDWR)
            stack.callback(os.close, fd)
            stack.callback(os.write, fd, os.read(fd, 16))
            os.write(fd, b"0")
        while True:
            # What the session's signal handlers raise has no turn to go to.
            with suppress(BaseException):
                try:
                    return os.waitpid(pid, 0)[1]
                except ChildProcessError:
                    return 0


def run_child(
    kernel: Kernel, fds: tuple[int, int], spare_bytes: int, seeds: object, crashes: SaveCrashes
) -> NoReturn:
    report_fd, state_fd = fds
    try:
        gc.disable()  # A finalizer might flush a file, or remove one.
        sys.settrace(None)
        sys.setprofile(None)
        os.write(report_fd, report.field("P", str(os.getpid())))
        try:
            detach_descriptors((*fds, crashes.fd))
            # A turn may have replaced some of them.
            vars(builtins).update(baseline.original_builtins)
            modules = dict(sys.modules)
            with WithoutOwnModules():
                from . import saving
            fields = saving.save(kernel, state_fd, spare_bytes, modules, seeds, crashes)
        except BaseException as error:
            crashes.mark(0)
            fields = report.failure(error)
        write_all(report_fd, fields)
    finally:
        os._exit(0)


def write_all(fd: int, fields: bytes) -> None:
    while fields:
        fields = fields[os.write(fd, fields) :]


def detach_descriptors(kept: tuple[int, ...]) -> None:
    """Files can still be read, from an offset of the child's own. Any other use fails."""
    null = os.open(os.devnull, os.O_RDWR)
    useless = os.open("/", os.O_PATH)
    for fd in {*map(int, os.listdir("/proc/self/fd"))} - {*kept, null, useless}:
        stand_in = null if fd <= 2 else useless
        with suppress(OSError):
            if fd > 2 and stat.S_ISREG(os.fstat(fd).st_mode):
                copy = os.open(f"/proc/self/fd/{fd}", os.O_RDONLY)
                os.lseek(copy, os.lseek(fd, 0, os.SEEK_CUR), os.SEEK_SET)
                os.dup2(copy, fd)
                os.close(copy)
                continue
        os.dup2(stand_in, fd)
