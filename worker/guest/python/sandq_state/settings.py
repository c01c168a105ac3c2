"""The parts of a session's state that are not its variables, as records that restore them."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from sandq_session import history, notebook, shell_settings

from . import baseline, logs, rebuild
from .rebuild import INSPECTOR, OPTIONAL, SETTING, Call, Record

if TYPE_CHECKING:
    from sandq_session.kernel import Kernel


class Later:
    """Read as it is pickled, so that a failure costs only its own record."""

    def __init__(self, read: Callable[[], Call]) -> None:
        self.read = read

    def __reduce__(self) -> Any:
        return self.read().reduced


def before_variables() -> Iterator[Record]:
    """Imports depend on these."""
    old, new = baseline.environment, os.environ
    changes = {
        name: new.get(name) for name in sorted({*old, *new}) if old.get(name) != new.get(name)
    }
    yield "os.environ", SETTING, Call(rebuild.environment, changes)
    yield "os.getcwd()", SETTING, Later(lambda: Call(os.chdir, os.getcwd()))
    yield "os.umask()", SETTING, Call(os.umask, os.umask(0o022))
    for name in "path", "argv":
        yield f"sys.{name}", SETTING, Call(rebuild.replace_items, name, [*getattr(sys, name)])


def after_variables(kernel: Kernel, modules: dict[str, Any], seeds: object) -> Iterator[Record]:
    """Imports may change these."""
    yield (
        "In",
        OPTIONAL,
        Call(
            history.restore_inputs, len(history.inputs), history.inputs[1:][-history.MAX_INPUTS :]
        ),
    )
    yield "Out", OPTIONAL, Call(history.restore_numbers, history.numbers)
    for number, value in history.outputs.items():
        yield "Out", OPTIONAL, Call(history.set_output, number, value)
    if notebook.shell and (changes := shell_settings.read(notebook.shell)):
        yield "get_ipython()", SETTING, Call(shell_settings.apply, *changes)
    yield "InlineBackend", SETTING, Call(rebuild.figure_formats, notebook.displays.plots.formats)
    if seeds:
        yield "random", SETTING, Call(rebuild.call_in, "random", "setstate", (seeds,))
    for name, (module_name, read) in OF_MODULES.items():
        if module_name in modules:
            yield name, SETTING, Later(lambda read=read, key=module_name: read(modules[key]))  # type: ignore[misc]
    yield "sys.getrecursionlimit()", SETTING, Call(sys.setrecursionlimit, sys.getrecursionlimit())
    inspector = kernel.inspector
    yield "", INSPECTOR, (inspector.scope.names, inspector.scope.star_modules, inspector.reported)


def numpy_seeds(random: Any) -> Call:
    if "numpy.random" not in baseline.seeded:
        return Call(int)
    return Call(rebuild.call_in, "numpy.random", "set_state", (random.get_state(),))


def numpy_options(numpy: Any) -> Call:
    return Call(rebuild.call_in, "numpy", "set_printoptions", (), numpy.get_printoptions())


def pandas_options(config: Any) -> Call:
    known = config._registered_options
    now = {
        name: config.get_option(name) for name in known if name not in config._deprecated_options
    }
    changes = {name: value for name, value in now.items() if value != known[name].defval}
    return Call(rebuild.pandas_options, changes)


def plot_options(matplotlib: Any) -> Call:
    first = dict(dict.items(matplotlib.rcParamsOrig))
    changes = {name: now for name, now in dict.items(matplotlib.rcParams) if now != first.get(name)}
    changes.pop("backend", None)
    return Call(rebuild.plot_options, changes)


def decimal_context(decimal: Any) -> Call:
    return Call(decimal.setcontext, decimal.getcontext())


def warning_filters(warnings: Any) -> Call:
    saved = [
        (action, message, (category.__module__, category.__name__), place, line)
        for action, message, category, place, line in warnings.filters
    ]
    return Call(rebuild.warning_filters, saved)


OF_MODULES: dict[str, tuple[str, Callable[[Any], Call]]] = {
    "numpy.random": ("numpy.random", numpy_seeds),
    "numpy.get_printoptions()": ("numpy", numpy_options),
    "pandas.options": ("pandas._config.config", pandas_options),
    "matplotlib.rcParams": ("matplotlib", plot_options),
    "decimal.getcontext()": ("decimal", decimal_context),
    "logging": ("logging", lambda logging: Call(logs.apply, logs.read(logging))),
    "warnings.filters": ("warnings", warning_filters),
}
