"""Lists the values that modules hold, so that two loads of them can be compared."""

from __future__ import annotations

import re
import sys
from functools import cache
from types import FunctionType, ModuleType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

MAX_DEPTH = 4
MAX_ITEMS = 2000
# Where Linux puts a process's objects. An address differs from run to run, and means nothing.
ADDRESSES = range(0x5500_0000_0000, 0x8000_0000_0000)
ADDRESS_TEXT = re.compile(r"0x[0-9a-f]{6,12}")
MODULES_OF_PLAIN_TYPES = ("datetime", "uuid", "decimal")


def list_values(modules: Iterable[str]) -> dict[str, Any]:
    """Each value by its path, MODULE:KEY:KEY... A key that cannot be assigned starts with #.

    A random generator's value is a list that holds its state.
    """
    values = {}
    seen: dict[int, object] = {id(item): item for item in (sys.modules, sys.path)}
    level = [(name, sys.modules[name]) for name in modules if name in sys.modules]
    for _ in range(MAX_DEPTH):
        found = [(f"{path}:{key}", item) for path, owner in level for key, item in members(owner)]
        level = []
        for path, item in found:
            if id(item) in seen or issubclass(type(item), ModuleType):
                continue
            kind: type = type(item)
            value = summariser(kind)(item)
            if value is None:
                level.append((path, item))
            else:
                values[path] = value
            if value is None or type(value) is list:
                seen[id(item)] = item
    return values


def members(owner: Any) -> list[tuple[str, Any]]:
    """Runs none of the owner's own code, since a lazy object would then load more."""
    kind = type(owner)
    if kind is FunctionType:
        cells = [cell for cell in owner.__closure__ or () if not repr(cell).endswith("empty>")]
        return members((*(owner.__defaults__ or ()), *(cell.cell_contents for cell in cells)))
    if kind is list or kind is tuple:
        return [(f"#{place}", item) for place, item in enumerate(owner[:MAX_ITEMS])]
    try:
        base: Any = type if issubclass(kind, type) else object
        items = (owner if kind is dict else base.__getattribute__(owner, "__dict__")).items()
    except (AttributeError, TypeError):
        return []
    return [
        (key if key.isidentifier() and key.isascii() else f"#{key}", item)
        for key, item in list(items)[:MAX_ITEMS]
        if type(key) is str and not key.startswith("__")
    ]


@cache
def summariser(kind: type) -> Callable[[Any], Any]:
    """Gives what to compare of such an object, or None if that lies in its members."""
    names = {name for base in kind.__mro__ for name in vars(base)}
    readers = names & {"getstate", "get_state"} if "seed" in names else ()
    rules: list[tuple[bool, Callable[[Any], Any]]] = [
        (kind is str, lambda item: ADDRESS_TEXT.sub("", item) if "0x" in item else item),
        (kind is int or kind is bool, lambda item: "address" if item in ADDRESSES else item),
        (kind is float, lambda item: item if item <= float("inf") else "nan"),
        (issubclass(kind, (bytes, bytearray)), bytes),
        (kind.__module__ in MODULES_OF_PLAIN_TYPES, repr),
        ("tolist" in names and "dtype" in names, summarise_array),
        ("bit_generator" in names, lambda item: [repr(item.bit_generator.state)]),
        (bool(readers), lambda item: summarise_generator(getattr(item, min(readers)))),
    ]
    return next((rule for applies, rule in rules if applies), lambda _: None)


def summarise_array(array: Any) -> str | None:
    return repr(array.ravel()[:16].tolist()) if array.dtype.kind in "iuf" else None


def summarise_generator(read_state: Callable[[], object]) -> list[str] | None:
    try:
        return [repr(read_state())]
    except NotImplementedError:
        return None  # It asks the system each time.
