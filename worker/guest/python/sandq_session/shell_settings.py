"""What a session has set in IPython's shell, so that a checkpoint can set it again."""

from __future__ import annotations

import io
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import wraps
from typing import Any

from . import notebook

SETTING_MAGICS = ("config", "alias", "unalias", "autoreload", "aimport")
MAX_LINES = 1000

# Each such magic that has run, with its line, in the order of their last runs.
lines: dict[tuple[str, str], None] = {}


def watch(shell: Any) -> None:
    """Call again when an extension has added magics."""
    magics = shell.magics_manager.magics["line"]
    for name in SETTING_MAGICS:
        if name in magics and not hasattr(magics[name], "is_watched"):
            magics[name] = noting(name, magics[name])


def noting(name: str, magic: Callable[[str], object]) -> Callable[[str], object]:
    @wraps(magic)
    def run(line: str = "") -> object:
        value = magic(line)
        lines.pop((name, line), None)
        lines[name, line] = None
        if len(lines) > MAX_LINES:
            del lines[next(iter(lines))]
        return value

    vars(run)["is_watched"] = True
    return run


def read(shell: Any) -> tuple[object, ...] | None:
    """The arguments for `apply`, or None if a new shell is as good."""
    own_magics = [
        (magic, kind, name)
        for kind, magics in shell.magics_manager.magics.items()
        for name, magic in magics.items()
        if getattr(magic, "__module__", None) == "__main__"
    ]
    extensions, shown = sorted(shell.extension_manager.loaded), shell.ast_node_interactivity
    has_changed = extensions or lines or own_magics or shown != "last_expr"
    return (extensions, [*lines], own_magics, shown) if has_changed else None


def apply(
    extensions: list[str], saved_lines: list[tuple[str, str]], own_magics: list[Any], shown: str
) -> None:
    shell = notebook.get_ipython()
    shell.ast_node_interactivity = shown
    for arguments in own_magics:
        shell.register_magic_function(*arguments)
    with redirect_stdout(io.StringIO()):
        for extension in extensions:
            shell.extension_manager.load_extension(extension)
        watch(shell)
        for name, line in saved_lines:
            shell.find_line_magic(name)(line)
