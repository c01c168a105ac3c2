"""Puts the packages that the installer left in the job's volume before the image's."""

from __future__ import annotations

import os
import site
import sys

from .interpreter import WORK_FOLDER

SITE = "/deps/site"
SCRIPTS = "/deps/bin"
# Finds the packages by itself, and so also in a child that is given another environment.
INTERPRETER = "/deps/bin/python"
WRITABLE_FOLDERS = (f"{WORK_FOLDER}/", "/tmp/", "/home/sandbox/")

read_path_files: set[str] = set()


def entries() -> list[str]:
    """Nothing if the image had every package, or a session has none yet."""
    try:
        return sorted(os.listdir(SITE))
    except OSError:
        return []


def folders() -> list[str]:
    """What activate() would add to the path, without running a .pth file's code."""
    found = [SITE]
    for name in entries():
        if name.endswith(".pth"):
            with open(f"{SITE}/{name}", encoding="utf-8", errors="replace") as file:
                lines = file.read().splitlines()
            found += [os.path.join(SITE, line) for line in lines if not line.startswith("import")]
    return found


def activate(*, with_path_files: bool = True) -> None:
    """Call it as the job's user, and again whenever the volume has gained packages."""
    insert(SITE, sys.path)
    for folder in [folder for folder in sys.path_importer_cache if folder.startswith(SITE)]:
        del sys.path_importer_cache[folder]
    add_to_variable("PYTHONPATH", SITE)
    add_to_variable("PATH", SCRIPTS)
    sys.executable = INTERPRETER
    for name in entries() if with_path_files else ():
        if name.endswith(".pth") and name not in read_path_files:
            read_path_files.add(name)
            site.addpackage(SITE, name, set(sys.path))


def add_to_variable(name: str, folder: str) -> None:
    path = os.environ[name].split(os.pathsep) if os.environ.get(name) else []
    insert(folder, path)
    os.environ[name] = os.pathsep.join(path)


def is_jobs_own(path: str) -> bool:
    return not os.path.isabs(path) or f"{path}/".startswith(WRITABLE_FOLDERS)


def insert(folder: str, path: list[str]) -> None:
    """After the job's own folders, as site-packages would be, and before the image's."""
    if folder not in path:
        others = (place for place, entry in enumerate(path) if not is_jobs_own(str(entry)))
        path.insert(next(others, len(path)), folder)
