"""Getting the launcher into a new interpreter, and out of the program's sight."""

from __future__ import annotations

import os
import sys

from . import START_UP_MODULES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

# A job with a `code_file` gets an interpreter of its own.
PROGRAM = sys.argv[0]
# A session's `home` takes the place of /sandbox.
WORK_FOLDER = os.environ.get("SANDQ_WORK_FOLDER", "/sandbox")
TOOLS_FOLDER = "/.sandq-tools/python"
LAUNCHER_FOLDER = os.path.dirname(os.path.dirname(__file__))


def exec_python(argv: list[str], env: dict[str, str]) -> None:
    """Become `python3 ARGV...`, which imports our sitecustomize first."""
    path = [LAUNCHER_FOLDER, env["PYTHONPATH"]] if "PYTHONPATH" in env else [LAUNCHER_FOLDER]
    env = {**env, "PYTHONPATH": os.pathsep.join(path)}
    os.execve(sys.executable, [sys.executable, *argv], env)


def leave_path() -> None:
    """Undo what exec_python added to the search path."""
    _, separator, original = os.environ.pop("PYTHONPATH").partition(os.pathsep)
    if separator:
        os.environ["PYTHONPATH"] = original
    sys.path.remove(LAUNCHER_FOLDER)
    for folder in list(sys.path_importer_cache):
        if folder.startswith(LAUNCHER_FOLDER):
            del sys.path_importer_cache[folder]


def forget_imports() -> None:
    """Unlist the launcher and all that it imported, so that a job's files can take the names."""
    # Built-in modules stay: no file can shadow them, and some keep state that we rely on.
    for name in set(sys.modules) - START_UP_MODULES - set(sys.builtin_module_names):
        del sys.modules[name]


def import_runner(name: str) -> Any:
    """Import a module from the usual path, or from beside the launcher."""
    sys.path.append(LAUNCHER_FOLDER)
    try:
        __import__(name)
    finally:
        sys.path.remove(LAUNCHER_FOLDER)
    return sys.modules[name]


def import_image_sitecustomize() -> None:
    """Import the sitecustomize that ours stood in front of, if there is one."""
    import site

    del sys.modules["sitecustomize"]
    site.execsitecustomize()


def call_before_program(function: Callable[[], None]) -> None:
    """Have it called once start-up is over, when the interpreter asks if main.py is a zip file.

    A process that is forked there has next to nothing left to do before the program's first line.
    """

    def hook(path: str) -> Any:
        if path != PROGRAM:
            raise ImportError
        sys.path_hooks.remove(hook)
        try:
            function()
        except BaseException:
            # The interpreter would carry on and run main.py.
            try:
                sys.excepthook(*sys.exc_info())
            finally:
                os._exit(os.EX_SOFTWARE)

    sys.path_hooks.insert(0, hook)
