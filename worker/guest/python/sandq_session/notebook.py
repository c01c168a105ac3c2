"""What makes a session a notebook. IPython does the work, and is loaded when a turn first needs it.

Loading it takes several times as long as the interpreter's start, and several times its memory.
Most sessions never need it, and some images cannot have it.
"""

from __future__ import annotations

import builtins
import importlib
import re
import sys
from collections.abc import Callable
from types import ModuleType, SimpleNamespace
from typing import Any

from sandq_launcher import import_hooks
from sandq_state import baseline

from . import data_forms
from .displays import Displays

# The names in a session's namespace that are the kernel's, beside those that start with "__".
# `display`, the history and a copy of INPUT_DATA are builtins.
OWN_NAMES = frozenset(("INPUT_DATA", "get_ipython", "_dh", "_exit_code"))

# These two are compiled at their first use. policy/prescan.c looks for the same things.
IPYTHON_SYNTAX = r"(?m)^[ \t]*[!%?]|=[ \t]*[!%]|\?[ \t\r]*$|\A\s*(>>> |In \[)|\A(\s*\n)?[ \t]+\S"
BARE_MAGIC = r"\s*(ls|pwd|(?:pip|ls|cd|cat|mkdir|cp|mv|rm|run)(?= +[-\w./~\"'$*](?!=)))( .*)?\s*"

# A real __main__, in which pickle and multiprocessing find the session's functions.
main = ModuleType("__main__")
displays = Displays()
# None until something has imported IPython.
shell: Any = None


def begin() -> None:
    sys.modules["__main__"] = main
    vars(main).update(__builtins__=builtins, get_ipython=get_ipython)
    vars(builtins)["display"] = display
    hooks = {
        **displays.plots.hooks(),
        "IPython": load_ipython,
        **dict.fromkeys(
            ("random", "numpy.random"), import_hooks.after_import(baseline.watch_seeds)
        ),
        "pandas.core.config_init": load_pandas_options,
        "tqdm.notebook": import_hooks.after_import(use_text_bars),
    }
    sys.meta_path.insert(0, import_hooks.ImportHooks(hooks, lends_to_libraries=True))


def load_ipython(module: ModuleType, load: Callable[[Any], None]) -> None:
    """Whoever imports it finds a shell. So does a version that the session installs later."""

    def load_with_shell(_: ModuleType) -> None:
        global shell  # noqa: PLW0603
        load(module)
        sys.modules.pop(f"{__package__}.shell", None)
        shell = importlib.import_module(f"{__package__}.shell").start(main, displays)

    import_hooks.load_ipython(module, load_with_shell)


def load_pandas_options(module: ModuleType, load: Callable[[Any], None]) -> None:
    """It asks IPython whether this is a notebook, to choose how wide its tables are."""
    vars(module)["get_ipython"] = lambda: SimpleNamespace(kernel=None)
    load(module)


def use_text_bars(module: Any) -> None:
    """tqdm's bars for a notebook are widgets, and raise an error where there are none."""
    plain = sys.modules["tqdm.std"]
    module.tqdm = module.tqdm_notebook = plain.tqdm
    module.trange = module.tnrange = plain.trange


def get_ipython() -> Any:
    """The session's IPython shell, or None if its image can have none."""
    # An inspection calls this, and must run none of the session's files.
    if "IPython" not in sys.modules and import_hooks.is_in_the_way(
        "IPython", import_hooks.own_folders()
    ):
        return None
    try:
        importlib.import_module("IPython")
    except ImportError:
        return None
    return shell


def display(*values: object, **options: Any) -> Any:
    """Add each value to the turn's displays, and print it. See IPython.display.display."""
    if get_ipython():
        return importlib.import_module("IPython.display").display(*values, **options)
    for value in values:
        displays.publish({"text/plain": repr(value), **bundle_of(value)}, None, is_update=False)
    return None


def bundle_of(value: object) -> dict[str, Any]:
    return {**data_forms.forms_of(value), **displays.plots.bundle_of(value)}


def add_value(value: object, text: str) -> None:
    """Display a turn's last value, whose text is known."""
    if hasattr(type(value), "_ipython_display_"):
        get_ipython()
    if shell is None:
        bundle = bundle_of(value)
    elif shell.display_formatter.ipython_display_formatter(value):
        return
    else:
        bundle = shell.display_formatter.format(value, exclude=["text/plain"])[0]
    displays.add({"text/plain": text, **bundle, **data_forms.mark_of_value()})


def with_percent_sign(source: str) -> str:
    """A few magics need none if they are all of the turn, and no variable has their name."""
    match = re.fullmatch(BARE_MAGIC, source)
    if match is None or match[1] in vars(main):
        return source
    return f"{source[: match.start(1)]}%{source[match.start(1) :]}"


def parse(source: str, name: str, flags: int) -> tuple[str, Any]:
    """The source as Python, line for line, and its tree. What is Python already stays as it is."""
    marked = with_percent_sign(source)
    if marked is source or not get_ipython():
        try:
            return source, compile(source, name, "exec", flags, dont_inherit=True)
        except SyntaxError as error:
            if not re.search(IPYTHON_SYNTAX, source):
                raise
            if not get_ipython():
                if (error.text or "").lstrip().startswith(("!", "%")):
                    error.msg = "magics and ! need IPython, which this image lacks; use a Bash turn"
                raise
    python = shell.translate(marked)
    return python, compile(python, name, "exec", flags, dont_inherit=True)
