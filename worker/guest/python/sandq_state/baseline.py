"""What tells the session's own changes from what any interpreter starts with."""

from __future__ import annotations

import builtins
import os
from collections.abc import Callable
from functools import update_wrapper
from typing import Any

environment = dict(os.environ)
original_builtins = dict(vars(builtins))
# The modules whose generator the session has seeded. Any other starts afresh in each fork.
seeded: set[str] = set()


def watch_seeds(module: Any) -> None:
    """For `random` and `numpy.random`, whose state does not show where it came from."""
    for name in "seed", "setstate", "set_state":
        if hasattr(module, name):
            setattr(module, name, noting(module.__name__, name, getattr(module, name)))


def noting(module: str, name: str, function: Callable[..., object]) -> Callable[..., object]:
    def seed(*args: object, **options: object) -> object:
        value = function(*args, **options)
        is_chosen = next(iter((*args, *options.values())), None) is not None
        (seeded.add if is_chosen else seeded.discard)(module)
        return value

    update_wrapper(seed, function)
    seed.__module__, seed.__qualname__ = module, name
    return seed
