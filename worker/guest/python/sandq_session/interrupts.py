"""SIGINT stops a turn's code, and never the kernel's own."""

from __future__ import annotations

import signal
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

was_interrupted = False


def listen() -> None:
    """Call between turns: the last one may have replaced the handler."""
    global was_interrupted  # noqa: PLW0603
    if was_interrupted:
        sys.settrace(None)
    was_interrupted = False
    signal.signal(signal.SIGINT, on_interrupt)


def attempt(action: Callable[..., object], *args: object) -> BaseException | None:
    """Call something that may run the session's code. Return what it raised."""
    try:
        interruptible(action, args)
    except BaseException as error:
        return error
    return None


def interruptible(action: Callable[..., object], args: tuple[object, ...]) -> None:
    action(*args)


def on_interrupt(_: int, frame: FrameType | None) -> None:
    """Goes by the stack, since a flag could not change at the very moment that a call ends."""
    global was_interrupted  # noqa: PLW0603
    frames = []
    while frame is not None and frame.f_code is not interruptible.__code__:
        frames.append(frame)
        frame = frame.f_back
    if frame is None:
        return
    if was_interrupted:
        # The code swallowed the last one. Raising again in its `except` clause gets past that.
        sys.settrace(lambda *_: None)
        for each in frames:
            each.f_trace = raise_at_next_line
    was_interrupted = True
    raise KeyboardInterrupt


def raise_at_next_line(_frame: FrameType, event: str, _argument: object) -> Any:
    if event == "line":
        raise KeyboardInterrupt
    return raise_at_next_line
