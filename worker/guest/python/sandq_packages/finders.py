"""Has a session's Python find packages that arrive while it runs, and ask for those it lacks."""

from __future__ import annotations

import os
import sys
from _frozen_importlib_external import PathFinder

from sandq_launcher import dependencies

from . import ASK_WORKER

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any

IMPORT_MACHINERY = ("_frozen_importlib", "importlib._bootstrap", "importlib")
# Other packages look for these only once, as they are imported.
SOUGHT_ONCE = ("pyarrow", "lxml", "html5lib")
# What these import is a companion: the call that the program has made fails without it.
NEEDY_MODULES = ("pandas.io.excel.", "pydantic.networks", "starlette.testclient")


def watch(on_change: Callable[[], None], main_module: str = "") -> None:
    """`on_change` is called before the first import that follows an install."""
    # A program that reloads `site` comes here again.
    if not any(isinstance(finder, ChangeFinder) for finder in sys.meta_path):
        sys.meta_path.insert(0, ChangeFinder(on_change))
        sys.meta_path.append(InstallingFinder(on_change, main_module))


def watch_in_script(main_module: str) -> None:
    if volume_stamp() and dependencies.SITE not in sys.path:
        # The volume's usercustomize reads those, once the image's packages are on the path.
        dependencies.activate(with_path_files=False)
    watch(dependencies.activate, main_module)


def volume_stamp() -> int:
    try:
        return os.stat(dependencies.SITE).st_mtime_ns
    except OSError:
        return 0


class ChangeFinder:
    """Comes first, and finds nothing."""

    def __init__(self, on_change: Callable[[], None]) -> None:
        self.on_change = on_change
        self.stamp = volume_stamp()

    def find_spec(self, _name: str, path: Any = None, _target: Any = None) -> None:
        if path is None and (stamp := volume_stamp()) != self.stamp:
            self.stamp = stamp
            self.on_change()


class InstallingFinder:
    """Comes last. Few of a library's imports ask, since most that fail are optional."""

    def __init__(self, on_change: Callable[[], None], main_module: str) -> None:
        self.on_change = on_change
        self.main_module = main_module

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        # Only a namespace package has parts that another package may bring.
        if isinstance(path, list):
            return None
        is_main = name == self.main_module and sys.argv[:1] == ["-m"]
        wanted = name if is_main else needed_import(sys._getframe(1))
        if not wanted or self.others_find(name, path, target) or not ask_worker(wanted):
            return None
        self.on_change()
        PathFinder.invalidate_caches()
        spec = PathFinder.find_spec(name, path, target)
        if spec and name in SOUGHT_ONCE:
            announce_once_loaded(spec.loader, name)
        return spec

    def others_find(self, *request: Any) -> bool:
        """An editable install adds its finder after this one."""
        finders: list[Any] = sys.meta_path
        later = finders[finders.index(self) + 1 :] if self in finders else []
        return any(hasattr(each, "find_spec") and each.find_spec(*request) for each in later)


def needed_import(frame: FrameType | None) -> str:
    """The whole name that is being imported, or "" if a library may well do without it."""
    name = ""
    while frame and frame.f_globals.get("__name__") in IMPORT_MACHINERY:
        if frame.f_code.co_name == "_find_and_load":
            name = frame.f_locals["name"]
        frame = frame.f_back
    if frame is None:
        return ""
    if needs_companion(frame):
        return name
    file = str(frame.f_globals.get("__file__") or "")
    if not file:
        return name if frame.f_globals.get("__name__") == "__main__" else ""
    return name if dependencies.is_jobs_own(file) and "/site-packages/" not in file else ""


def needs_companion(frame: FrameType) -> bool:
    importer = str(frame.f_globals.get("__name__"))
    if importer == "pandas.compat._optional":
        return frame.f_locals.get("errors") == "raise"
    return importer.startswith(NEEDY_MODULES)


def ask_worker(module: str) -> bool:
    """Imports nothing, since the program's files may have the names of standard modules."""
    try:
        pid = os.posix_spawn(ASK_WORKER[0], [*ASK_WORKER, "import", module], {})
        return os.waitpid(pid, 0)[1] == 0
    except ChildProcessError:
        return bool(volume_stamp())  # The program ignores SIGCHLD, so the exit code is gone.
    except (OSError, ValueError):
        return False


def announce_once_loaded(loader: Any, name: str) -> None:
    from sandq_launcher.interpreter import import_runner

    def exec_module(module: Any) -> None:
        load(module)
        import_runner("sandq_session.packages").announce({name})

    load, loader.exec_module = loader.exec_module, exec_module
