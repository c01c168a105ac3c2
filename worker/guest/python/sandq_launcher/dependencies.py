"""Puts the packages that the installer left in the job's volume before the image's."""

from __future__ import annotations

import os
import site
import sys

SITE = "/deps/site"
SCRIPTS = "/deps/bin"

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
    if SITE not in sys.path:
        # In a session, the job's own folder is there already, and stays first.
        sys.path.insert(int(sys.path[0] in ("", "/sandbox")), SITE)
    for folder in [folder for folder in sys.path_importer_cache if folder.startswith(SITE)]:
        del sys.path_importer_cache[folder]
    prepend("PYTHONPATH", SITE)
    prepend("PATH", SCRIPTS)
    for name in entries() if with_path_files else ():
        if name.endswith(".pth") and name not in read_path_files:
            read_path_files.add(name)
            site.addpackage(SITE, name, set(sys.path))


def prepend(variable: str, folder: str) -> None:
    value = os.environ.get(variable)
    if not value or folder not in value.split(os.pathsep):
        os.environ[variable] = folder + os.pathsep + value if value else folder
