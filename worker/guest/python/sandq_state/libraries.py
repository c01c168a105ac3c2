"""Names the libraries that a fork of the session will import, so that a spare can do it ahead.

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
from sandq_launcher.import_hooks import file_of, own_folders
from sandq_launcher.interpreter import WORK_FOLDER

from . import baseline

HOME = os.environ.get("SANDQ_WORK_FOLDER", "/home/sandbox")
# An install changes the first two, and scikit-learn sets the others as it loads.
HARMLESS_VARIABLES = {"PATH", "PYTHONPATH", "KMP_DUPLICATE_LIB_OK", "KMP_INIT_AT_FORK"}


def imported_by(values: Iterable[object]) -> list[str]:
    """In the order in which loading these values would import them."""
    found = dict.fromkeys(name for value in values for name in modules_of(value))
    names = [name for name in found if is_library(name)]
    if not names or has_other_environment() or has_settings() or hides_a_module():
        return []
    return names


def modules_of(value: object) -> list[str]:
    """Not to any depth, so that sessions with like variables can share their spares."""
    if issubclass(type(value), ModuleType):
        name = object.__getattribute__(value, "__dict__").get("__name__")
        inner = (each for each in sys.modules if each.rpartition(".")[0] == name)
        return [name, *sorted(each for each in inner if "._" not in each)] if name else []
    is_definition = issubclass(type(value), (type, FunctionType))
    name = getattr(value if is_definition else type(value), "__module__", None)
    return [".".join(name.split(".")[:2])] if type(name) is str else []


def is_library(name: str) -> bool:
    path = file_of(sys.modules.get(name))
    is_installed = "-packages/" in path or path.startswith("/deps/")
    return is_installed and name.isascii() and not is_jobs_own(path)


def has_other_environment() -> bool:
    old, new = baseline.environment, os.environ
    return any(old.get(name) != new.get(name) for name in {*old, *new} - HARMLESS_VARIABLES)


def has_settings() -> bool:
    """Whether a library may find a file of settings."""
    for folder, folders, files in os.walk(HOME):
        if folder == WORK_FOLDER:
            folders[:] = [name for name in folders if name.startswith(".")]
            files[:] = [name for name in files if name.startswith(".")]
        if files:
            return True
        folders[:] = [name for name in folders if name not in (".cache", ".ipython", ".npm")]
    return os.path.exists("matplotlibrc")


def hides_a_module() -> bool:
    own = own_folders()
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
