"""Bounds the time that one object's own code may take to save it or to load it."""

from __future__ import annotations

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

MAX_STALL_S = 5


class Stalled(BaseException):
    """Not an Exception, which the code might catch."""


class Progress:
    # Set to 0 by each step forward.
    idle_s = 0
    # On the pipe, which is not the object's fault.
    is_waiting = False


def on_alarm(_: int, frame: FrameType | None) -> None:
    # A large package takes long to import.
    while frame and "importlib._bootstrap" not in frame.f_code.co_filename:
        frame = frame.f_back
    Progress.idle_s = 0 if frame or Progress.is_waiting else Progress.idle_s + 1
    if Progress.idle_s > MAX_STALL_S:
        Progress.idle_s = 0
        raise Stalled


@contextmanager
def watching() -> Iterator[None]:
    handler = signal.signal(signal.SIGALRM, on_alarm)
    signal.setitimer(signal.ITIMER_REAL, 1, 1)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler or signal.SIG_DFL)


@contextmanager
def waiting() -> Iterator[None]:
    Progress.is_waiting = True
    try:
        yield
    finally:
        Progress.is_waiting, Progress.idle_s = False, 0
