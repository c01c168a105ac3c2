"""Whether an import would be found, judged without importing anything."""

from __future__ import annotations

import os
import sys
from _frozen_importlib_external import PathFinder

from . import dependencies
from .import_hooks import LENT_FOLDER, can_lend, file_of
from .interpreter import WORK_FOLDER

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

MODULE_SUFFIXES = (".py", ".pyc", ".so")
STANDARD = frozenset((*getattr(sys, "stdlib_module_names", ()), "__main__"))
# Names that many packages share, so that only the parts after them tell which one is meant.
NAMESPACES = frozenset((
    *("google", "azure", "ruamel", "zope", "jaraco", "backports", "opentelemetry"),
    *("sphinxcontrib", "mpl_toolkits"),
))  # fmt: skip


def list_files(folder: str = "", device: int | None = None) -> list[str]:
    """The job's files, relative to /sandbox. Mounted volumes are left out."""
    found = []
    try:
        own_device = os.stat(f"{WORK_FOLDER}/{folder}").st_dev
        if device not in (None, own_device):
            return []
        entries = sorted(os.scandir(f"{WORK_FOLDER}/{folder}"), key=lambda entry: entry.name)
    except OSError:
        return []
    for entry in entries:
        if entry.is_dir(follow_symlinks=False):
            found += list_files(f"{folder}{entry.name}/", own_device)
        elif entry.is_file():
            found.append(folder + entry.name)
    return found


def remove_cached_bytecode() -> None:
    """An inspection cannot vouch for it, and Python makes it anew from source, for which it can."""
    for file in filter(is_cached_bytecode, list_files()):
        try:
            os.unlink(f"{WORK_FOLDER}/{file}")
        except OSError:
            continue  # The inspection reports what stays.


def is_cached_bytecode(file: str) -> bool:
    if not file.endswith(".pyc"):
        return False
    folder, name = os.path.split(file)
    return f".{sys.implementation.cache_tag}" in name and os.path.basename(folder) == "__pycache__"


class Providers:
    def __init__(self, files: list[str], more_folders: list[str], *, has_volume: bool) -> None:
        self.files = set(files)
        self.search_path = [*(dependencies.folders() if has_volume else ()), *sys.path]
        self.located: dict[str, list[str] | None] = {}
        self.roots = {""}
        for folder in more_folders:
            relative = os.path.relpath(os.path.join(WORK_FOLDER, folder), WORK_FOLDER)
            if relative.startswith(".."):
                self.search_path.append(folder)
            else:
                self.roots.add(relative + "/")
        self.known_homes: dict[str, set[str]] | None = None

    def homes_of(self, top: str) -> set[str]:
        """The folders in which the job has a module or a package of that name."""
        if self.known_homes is None:
            self.known_homes = {}
            for file in self.files:
                folder = ""
                for part in file.split("/"):
                    self.known_homes.setdefault(part.partition(".")[0], set()).add(folder)
                    folder += part + "/"
        return self.known_homes.get(top, set())

    def is_own(self, top: str, importer: str, *, changes_path: bool) -> bool:
        homes = self.homes_of(top)
        if not homes:
            return False
        folder = importer[: importer.rfind("/") + 1]
        # Outside a package, a file may be run as a script, and then finds its neighbours.
        is_neighbour = folder in homes and folder + "__init__.py" not in self.files
        if changes_path or is_neighbour or not homes.isdisjoint(self.roots):
            return True
        return bool(folder) and any(self.is_in_project(top, home, folder) for home in homes)

    def is_in_project(self, top: str, home: str, folder: str) -> bool:
        """Whether `folder` is in a project that has the package at its top or in src."""
        if home + "__init__.py" in self.files:
            return False
        if f"/{home}".endswith("/src/"):
            return folder.startswith(home.removesuffix("src/"))
        return folder.startswith(home) and f"{home}{top}/__init__.py" in self.files

    def may_be_own(self, top: str) -> bool:
        """Whether some search path, which only the run will show, leads to a file of the job's."""
        return any(home + "__init__.py" not in self.files for home in self.homes_of(top))

    def missing(self, module: str, members: Iterable[str] = ()) -> list[str]:
        """The names to report for `from module import members`, the job's files aside."""
        top, *rest = module.split(".")
        if top in STANDARD or top in sys.builtin_module_names:
            return []
        if top not in self.located:
            self.located[top] = self.locate(top)
        portions = self.located[top]
        if portions is None and top not in NAMESPACES:
            return [top]
        if portions == []:
            return []
        tails = [[*rest, member] for member in members if member != "*"] or [rest]
        absent = [tail for tail in tails if portions is None or not holds(portions, tail)]
        return [".".join((top, *tail)) for tail in absent]

    def locate(self, top: str) -> list[str] | None:
        """None if absent; a namespace package's folders; or [] for any other module."""
        cached = set(sys.path_importer_cache)
        # A folder of data in /sandbox, where that is on the path, would pass for a namespace.
        path = [folder for folder in self.search_path if folder not in ("", WORK_FOLDER)]
        spec = PathFinder.find_spec(top, path)
        portions = list(spec.submodule_search_locations or ()) if spec and not spec.origin else []
        for folder in set(sys.path_importer_cache) - cached:
            del sys.path_importer_cache[folder]
        # What IPython has borrowed for itself is not there for the job's other processes.
        is_loaded = top in sys.modules and not file_of(sys.modules[top]).startswith(LENT_FOLDER)
        if spec or is_loaded or can_lend(top):
            return portions
        # An editable install has a finder of its own. That of setuptools would import things.
        finders = [f for f in sys.meta_path if "editable" in getattr(f, "__module__", "")]
        return [] if any(finder.find_spec(top, None) for finder in finders) else None


def holds(folders: list[str], parts: list[str]) -> bool:
    """Whether the folders of a namespace package lead to a real package or module."""
    if not parts:
        return True
    inner = []
    for folder in folders:
        entries = [entry for entry in os.listdir(folder) if entry.partition(".")[0] == parts[0]]
        path = f"{folder}/{parts[0]}"
        if any(entry.endswith(MODULE_SUFFIXES) for entry in entries):
            return True
        if os.path.exists(path + "/__init__.py"):
            return True
        if os.path.isdir(path):
            inner.append(path)
    return bool(inner) and holds(inner, parts[1:])
