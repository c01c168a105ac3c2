"""The fork server: makes a spare whenever init asks, and never sees a job's data."""

from __future__ import annotations

import _socket
import os
import sys

from . import heap, libc
from .native import library

CONTROL_FD = 3
JOB_ID = 65534
SERVER_ID = 65532
# stdin, stdout, stderr and the spare's own control socket.
SPARE_FDS = 4
FD_SIZE = 4


def drop_privileges() -> None:
    """Leave root for good. Loading as the job's user lets init remove what a library writes."""
    os.setgroups([])
    os.setresgid(JOB_ID, JOB_ID, JOB_ID)
    os.setresuid(JOB_ID, JOB_ID, SERVER_ID)


def leave_jobs_reach() -> None:
    """Signals go by the real and saved user. The effective one is kept for the children."""
    os.setresuid(SERVER_ID, JOB_ID, SERVER_ID)
    libc.set_dumpable(dumpable=False)


def serve() -> None:
    """Return in each child, once it has the job's descriptors and identity."""
    leave_jobs_reach()
    # A preloaded library's threads would cause a warning at each fork.
    stderr, sys.stderr = sys.stderr, None
    try:
        # OpenBLAS ends its threads at a fork, and init is about to count them.
        os.waitpid(os.fork() or os._exit(0), 0)
        heap.end_loading()
        if library:
            library.sandq_serve()
        else:
            serve_in_python()
    finally:
        sys.stderr = stderr


def serve_in_python() -> None:
    """As fork_server.c does."""
    control = _socket.socket(fileno=CONTROL_FD)
    control.send(b"R")
    while fds := receive_fds(control):
        pid = os.fork()
        if pid == 0:
            control.detach()
            become_spare(fds)
            return
        for fd in fds:
            os.close(fd)
        _, status, usage = os.wait4(pid, 0)
        control.send(b"%d %d" % (status, usage.ru_maxrss))
    os._exit(0)


def receive_fds(control: _socket.socket) -> list[int]:
    """The next spare's descriptors; none once init has gone."""
    _, ancillary, _, _ = control.recvmsg(1, _socket.CMSG_SPACE(SPARE_FDS * FD_SIZE))
    return memoryview(ancillary[0][2]).cast("i").tolist() if ancillary else []


def become_spare(fds: list[int]) -> None:
    for target, fd in enumerate(fds):
        os.dup2(fd, target)
        os.close(fd)
    os.setsid()
    os.setresuid(JOB_ID, JOB_ID, JOB_ID)
    libc.set_dumpable(dumpable=True)
    # When memory runs out, the job should lose to this server, which reports its usage.
    try:
        score = os.open("/proc/self/oom_score_adj", os.O_WRONLY)
    except PermissionError:
        return  # With no ctypes it is not dumpable. It still loses to init.
    os.write(score, b"1000")
    os.close(score)
