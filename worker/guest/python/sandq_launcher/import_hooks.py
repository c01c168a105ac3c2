"""Adapts a few libraries as they are imported, and lends IPython to an image that has none."""

from __future__ import annotations

import os
import sys
from _frozen_importlib_external import PathFinder, SourceFileLoader

from .dependencies import is_jobs_own

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    # Gets the empty module, and the function that would have loaded it.
    Hook = Callable[[Any, Callable[[Any], None]], None]

LENT_FOLDER = "/.sandq-tools/python-session"
OLDEST_PYTHON_FOR_IPYTHON = (3, 10)
# Programs import these by name. The folder's other packages are lent for IPython's sake.
LENT_PACKAGES = ("IPython", "matplotlib_inline")
ModuleType = type(sys)


class ImportHooks:
    """For sys.meta_path. What is lent is not on sys.path, so any other copy is found first."""

    def __init__(self, hooks: dict[str, Hook], *, lends_to_libraries: bool) -> None:
        self.hooks = {"IPython": load_ipython, **hooks}
        # Many libraries import IPython if they can, and would make a plain job wait for it.
        self.lends_to_libraries = lends_to_libraries

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        hook = self.hooks.get(name)
        lent = self.find_lent(name) if path is None else None
        if hook is None and lent is None:
            return None
        spec: Any = PathFinder.find_spec(name, path, target)
        if lent and not (spec and spec.origin):
            spec = lent
        # Other kinds of loader serve several modules.
        if hook and spec and type(spec.loader) is SourceFileLoader and not is_jobs_own(spec.origin):
            load = spec.loader.exec_module
            vars(spec.loader)["exec_module"] = lambda module: hook(module, load)
        return spec

    def find_lent(self, name: str) -> Any:
        if name in LENT_PACKAGES:
            lends = can_lend(name) and (self.lends_to_libraries or is_imported_by_job())
        else:
            lends = "IPython" in sys.modules and name not in getattr(sys, "stdlib_module_names", ())
        return PathFinder.find_spec(name, [LENT_FOLDER]) if lends else None


def after_import(adapt: Callable[[Any], None]) -> Hook:
    def hook(module: Any, load: Callable[[Any], None]) -> None:
        load(module)
        adapt(module)

    return hook


def can_lend(name: str) -> bool:
    is_new_enough = sys.version_info >= OLDEST_PYTHON_FOR_IPYTHON
    return name in LENT_PACKAGES and is_new_enough and os.path.isdir(f"{LENT_FOLDER}/{name}")


def is_imported_by_job() -> bool:
    """Whether the innermost frame that is not the importer's, ours or lent is in a job's file."""
    ours = ("<frozen ", os.path.dirname(__file__), LENT_FOLDER)
    frame: Any = sys._getframe()
    while frame and frame.f_code.co_filename.startswith(ours):
        frame = frame.f_back
    file = frame.f_code.co_filename if frame else ""
    return os.path.isabs(file) and is_jobs_own(file)


def file_of(module: object) -> str:
    # Not by getattr, which would wake a lazy module.
    is_module = issubclass(type(module), ModuleType)
    return (is_module and object.__getattribute__(module, "__dict__").get("__file__")) or ""


def load_ipython(module: Any, load: Callable[[Any], None]) -> None:
    """Load it without its terminal, which is over half of it, and whatever the job's files are."""
    stand_ins = {"IPython.terminal.embed": module_with(embed=embed)}
    if sys.version_info < (3, 11) and not PathFinder.find_spec("exceptiongroup"):
        stand_ins["exceptiongroup"] = module_with(BaseExceptionGroup=type("Group", (), {}))
    with WithoutOwnModules():
        sys.modules.update(stand_ins)
        try:
            load(module)
        except BaseException:
            del sys.modules["IPython"]
            raise
        finally:
            for name in stand_ins:
                sys.modules.pop(name, None)


class WithoutOwnModules:
    """What is imported meanwhile finds none of the job's files, and hides none afterwards."""

    def __enter__(self) -> None:
        self.own_folders = own_folders()
        self.own_modules = {
            name: each
            for name, each in [*sys.modules.items()]
            if name != "__main__" and os.path.isabs(file_of(each)) and is_jobs_own(file_of(each))
        }
        for name in self.own_modules:
            del sys.modules[name]
        self.before, self.path = set(sys.modules), sys.path
        sys.path = [folder for folder in self.path if folder not in self.own_folders]

    def __exit__(self, *_: object) -> None:
        sys.path = self.path
        for name in sorted(set(sys.modules) - self.before):
            if is_in_the_way(name, self.own_folders):
                del sys.modules[name]
        sys.modules.update(self.own_modules)


def own_folders() -> list[str]:
    return [folder for folder in sys.path if is_jobs_own(str(folder))]


def is_in_the_way(name: str, folders: list[str]) -> bool:
    """Whether it would hide a file of the job's, or is left from a package whose import failed."""
    parent = name.rpartition(".")[0]
    if parent:
        return parent not in sys.modules
    spec = PathFinder.find_spec(name, folders)
    return bool(spec and spec.origin)


def module_with(**members: object) -> Any:
    module = ModuleType("stand_in")
    vars(module).update(members)
    return module


def embed(**options: object) -> None:
    __import__("IPython.terminal.embed", fromlist=["embed"]).embed(**options)
