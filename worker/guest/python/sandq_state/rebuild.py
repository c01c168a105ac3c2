"""The functions that a saved state calls as it is loaded."""

from __future__ import annotations

import abc
import functools
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from types import FunctionType
from typing import Any

from sandq_session import notebook

# The kinds of record. Only a variable's value is bound. The loss of an optional one is not named.
VARIABLE, SETTING, OPTIONAL, INSPECTOR = range(4)
Record = tuple[str, int, Any]


class Call:
    """Loads as the result of the call."""

    def __init__(self, function: Callable[..., object], *args: object) -> None:
        self.reduced = function, args

    def __reduce__(self) -> Any:
        return self.reduced


def module(name: str, inner_names: list[str]) -> object:
    found = import_module(name)
    for inner in inner_names:
        if inner not in sys.modules:
            with suppress(Exception):
                import_module(inner)
    return found


def singleton(kind: type, name: str) -> object:
    found = getattr(import_module(kind.__module__), name)
    if type(found) is not kind:
        raise TypeError("its module no longer has it")
    return found


def set_attributes(target: object, attributes: dict[str, object]) -> None:
    for name, value in attributes.items():
        setattr(target, name, value)


def function(code: Any, scope: dict[str, Any], closure: Any) -> object:
    return FunctionType(code, scope, None, None, closure)


def fill_function(target: FunctionType, state: tuple[dict[str, object], dict[str, object]]) -> None:
    set_attributes(target, state[0])
    target.__globals__.update(state[1])


def exception(kind: Any, args: tuple[object, ...]) -> object:
    base = next(
        each
        for each in kind.__mro__
        if issubclass(each, BaseException) and each.__module__ == "builtins"
    )
    error = base.__new__(kind, *args)
    base.__init__(error, *args)
    return error


def cached_function(wrapped: Any, parameters: dict[str, Any]) -> object:
    return functools.lru_cache(**parameters)(wrapped)


def empty_class(meta: type, name: str, bases: tuple[type, ...], first: dict[str, Any]) -> object:
    """Runs none of the session's hooks: what they did is saved already."""
    hook = "__init_subclass__"
    own = {each for base in bases for each in base.__mro__ if each.__module__ == "__main__"}
    hooks = {each: vars(each)[hook] for each in own if hook in vars(each)}
    for each in hooks:
        type.__delattr__(each, hook)
    try:
        cls: Any = type.__new__(meta, name, bases, first)
    finally:
        for each, method in hooks.items():
            type.__setattr__(each, hook, method)
    if isinstance(cls, abc.ABCMeta):
        abc._abc_init(cls)  # type: ignore[attr-defined]
    return cls


def set_members(cls: type, members: dict[str, object]) -> type:
    for name, value in members.items():
        type.__setattr__(cls, name, value)
    return cls


def fill_class(cls: Any, state: tuple[object, dict[str, object], list[type]]) -> None:
    set_members(cls, state[1])
    for registered in state[2]:
        abc.ABCMeta.register(cls, registered)


def closed_file(name: object, mode: str, encoding: str | None) -> object:
    with open(os.devnull, mode.replace("x", "w"), encoding=encoding) as file:
        buffer: Any = getattr(file, "buffer", file)
        buffer.raw.name = name
    return file


def view(layout: tuple[Any, ...], is_writable: bool) -> object:
    array = type(layout[2])(*layout)
    array.flags.writeable &= is_writable
    return array


def environment(changes: dict[str, str | None]) -> None:
    for name, value in changes.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def replace_items(name: str, items: list[object]) -> None:
    getattr(sys, name)[:] = items


def call_in(module_name: str, name: str, args: tuple[object, ...], options: Any = None) -> None:
    getattr(import_module(module_name), name)(*args, **options or {})


def pandas_options(options: dict[str, object]) -> None:
    for name, value in options.items():
        import_module("pandas").set_option(name, value)


def plot_options(options: dict[str, object]) -> None:
    import_module("matplotlib").rcParams.update(options)


def warning_filters(saved: list[Any]) -> None:
    """A package that no variable has brought back adds its own filters when it is imported."""
    warnings = import_module("warnings")
    warnings.resetwarnings()
    for action, message, (module_name, name), place, line in saved:
        if category := getattr(sys.modules.get(module_name), name, None):
            warnings.filters.append((action, message, category, place, line))


def figure_formats(formats: list[str]) -> None:
    notebook.displays.plots.choose_formats(formats)
