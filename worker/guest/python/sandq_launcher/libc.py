"""The few C calls that the os module lacks. An image without ctypes does without."""

from __future__ import annotations

PR_SET_DUMPABLE = 4
THREAD_STACK_BYTES = 8 << 20

try:
    from ctypes import CDLL, c_long, c_size_t
except ImportError:
    _prctl = _fflush = None
else:
    _prctl, _fflush = CDLL(None).prctl, CDLL(None).fflush


def set_dumpable(*, dumpable: bool) -> None:
    """Give the process its files in /proc, or take them away, as a change of user does."""
    if _prctl:
        _prctl(PR_SET_DUMPABLE, int(dumpable), 0, 0, 0)


def use_usual_thread_stacks() -> None:
    """glibc would map the whole stack limit for each thread, which fails under RLIMIT_AS."""
    if _prctl and hasattr(library := CDLL(None), "pthread_setattr_default_np"):
        attributes = (c_long * 16)()
        library.pthread_attr_init(attributes)
        library.pthread_attr_setstacksize(attributes, c_size_t(THREAD_STACK_BYTES))
        library.pthread_setattr_default_np(attributes)


def flush_streams() -> None:
    """Flush what extension modules have printed through C's stdio."""
    if _fflush:
        _fflush(None)
