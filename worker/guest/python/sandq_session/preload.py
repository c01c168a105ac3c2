"""Names the libraries that a fork of the session will import, and imports them in a spare.

A spare does that before it has the session's files and variables. So that it does not show, only
what loading the variables would import is named, and nothing if those could change an import.
"""

from __future__ import annotations

import os
import sys
from _frozen_importlib_external import PathFinder
from collections.abc import Iterable
from types import FunctionType, ModuleType

from sandq_launcher.dependencies import is_jobs_own
from sandq_launcher.import_hooks import file_of

HOME = "/home/sandbox"
# An install changes the first two, and scikit-learn sets the others as it loads.
HARMLESS_VARIABLES = ("PATH", "PYTHONPATH", "KMP_DUPLICATE_LIB_OK", "KMP_INIT_AT_FORK")


def environment() -> dict[str, str]:
    return {name: text for name, text in os.environ.items() if name not in HARMLESS_VARIABLES}


first_environment = environment()


def load(names: str) -> None:
    for name in names.split():
        __import__(name)


def libraries(values: Iterable[object]) -> list[str]:
    """For the values of the variables that are kept."""
    names = [name for name in dict.fromkeys(map(module_of, values)) if is_library(name)]
    if not names or environment() != first_environment or has_settings() or hides_a_module():
        return []
    return names


def module_of(value: object) -> str:
    if issubclass(type(value), ModuleType):
        name = object.__getattribute__(value, "__dict__").get("__name__")
        return name if type(name) is str else ""
    is_definition = issubclass(type(value), (type, FunctionType))
    name = getattr(value if is_definition else type(value), "__module__", None)
    # Less exact, so that sessions with like variables can share their spares.
    return ".".join(name.split(".")[:2]) if type(name) is str else ""


def is_library(name: str) -> bool:
    path = file_of(sys.modules.get(name))
    is_installed = "-packages/" in path or path.startswith("/deps/")
    return is_installed and name.isascii() and not is_jobs_own(path)


def has_settings() -> bool:
    """Whether a library may find a file of settings."""
    for _, folders, files in os.walk(HOME):
        if files:
            return True
        folders[:] = [name for name in folders if name not in (".cache", ".ipython", ".npm")]
    return os.path.exists("matplotlibrc")


def hides_a_module() -> bool:
    own = [folder for folder in sys.path if is_jobs_own(str(folder))]
    others = [folder for folder in sys.path if folder not in own]
    names = {entry.partition(".")[0] for folder in own for entry in entries(folder)}
    return any(
        getattr(PathFinder.find_spec(name, own), "origin", None)
        and PathFinder.find_spec(name, others)
        for name in names
        if name.isidentifier()
    )


def entries(folder: str) -> list[str]:
    try:
        return os.listdir(folder or ".")
    except OSError:
        return []
