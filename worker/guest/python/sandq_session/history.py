"""Earlier turns' code and values: `In`, `Out`, `_`, `__`, `___` and `_N`.

They are builtins, so they are not among the session's variables, and any variable hides them.
"""

from __future__ import annotations

import builtins
import gc
import linecache
import sys
from typing import Any

NAME_PREFIX = "<turn "
MAX_INPUTS = 1000
MAX_OUTPUTS = 100
MAX_OUTPUT_BYTES, MAX_OUTPUT_PARTS = 128 * 1024, 2000
# Their objects hide no memory from the collector, but for an array's.
DATA_PACKAGES = frozenset((
    *("builtins", "collections", "datetime", "decimal", "fractions", "weakref"),
    *("numpy", "pandas", "sympy"),
))  # fmt: skip
HEAP_TYPE, OBJECT_BYTES = 1 << 9, 64

inputs = [""]
outputs: dict[int, object] = {}
# The latest turns that had a value.
numbers: list[int] = []
names = vars(builtins)


def begin() -> None:
    names.update(In=inputs, Out=outputs)


def next_name() -> str:
    return f"{NAME_PREFIX}{len(inputs)}>"


def add_input(source: str) -> None:
    """Tracebacks and `inspect` then show its lines, in later turns too."""
    name = next_name()
    linecache.cache[name] = (len(source), None, [f"{line}\n" for line in source.split("\n")], name)
    inputs.append(source)
    if (oldest := len(inputs) - 1 - MAX_INPUTS) > 0:
        inputs[oldest] = ""
        linecache.cache.pop(f"{NAME_PREFIX}{oldest}>", None)


def restore_inputs(count: int, latest: list[str]) -> None:
    inputs[:] = [""] * (count - len(latest))
    for source in latest:
        add_input(source)


def add_output(value: object) -> None:
    """Jupyter keeps them all. Here `del` must free a large one, since memory is limited."""
    if numbers and not is_small_data(outputs.get(numbers[-1])):
        drop_output(numbers[-1])
    if len(numbers) == MAX_OUTPUTS:
        drop_output(numbers.pop(0))
    numbers.append(len(inputs) - 1)
    set_output(numbers[-1], value)


def set_output(number: int, value: object) -> None:
    outputs[number] = names[f"_{number}"] = value
    name_latest()


def drop_output(number: int) -> None:
    outputs.pop(number, None)
    names.pop(f"_{number}", None)


def restore_numbers(saved: list[int]) -> None:
    numbers[:] = saved


def clear_outputs() -> None:
    for number in numbers:
        drop_output(number)
    name_latest()


def name_latest() -> None:
    for age, number in enumerate(reversed(numbers[-3:]), 1):
        name = "_" * age
        if number in outputs:
            names[name] = outputs[number]
        else:
            names.pop(name, None)


def is_small_data(value: object) -> bool:
    """With all that it keeps alive, such as the table of which it is a view."""
    pending, seen, size = [value], set(), 0
    while pending:
        part = pending.pop()
        kind = type(part)
        if id(part) in seen or issubclass(kind, type):
            continue
        seen.add(id(part))
        package = str(kind.__module__).partition(".")[0]
        if package not in DATA_PACKAGES or kind is type(sys) or hasattr(kind, "__del__"):
            return False
        is_array = issubclass(kind, getattr(sys.modules.get("numpy"), "ndarray", ()))
        # A table's own __sizeof__ reads every cell.
        size += OBJECT_BYTES if kind.__flags__ & HEAP_TYPE and not is_array else sys.getsizeof(part)
        if size > MAX_OUTPUT_BYTES:
            return False
        pending += parts_of_array(part) if is_array else gc.get_referents(part)
        if len(seen) + len(pending) > MAX_OUTPUT_PARTS:
            return False
    return True


def parts_of_array(array: Any) -> list[object]:
    has_objects = array.dtype.kind == "O"
    return [array.base, *(array.flat[: MAX_OUTPUT_PARTS + 1] if has_objects else ())]
