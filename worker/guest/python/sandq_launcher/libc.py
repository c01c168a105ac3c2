"""The two C calls that the os module lacks. An image without ctypes does without."""

from __future__ import annotations

PR_SET_DUMPABLE = 4

try:
    from ctypes import CDLL
except ImportError:
    _prctl = _fflush = None
else:
    _prctl, _fflush = CDLL(None).prctl, CDLL(None).fflush


def set_dumpable() -> None:
    """Give the process back its /proc/self, which a change of user takes away."""
    if _prctl:
        _prctl(PR_SET_DUMPABLE, 1, 0, 0, 0)


def flush_streams() -> None:
    """Flush what extension modules have printed through C's stdio."""
    if _fflush:
        _fflush(None)
