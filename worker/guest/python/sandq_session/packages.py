"""Brings an interpreter that is already running up to date with the session's packages."""

from __future__ import annotations

import ast
import importlib
import sys
from types import ModuleType

from sandq_launcher import dependencies
from sandq_launcher.dependencies import SITE
from sandq_launcher.import_hooks import file_of
from sandq_packages import finders

known_records: set[str] = set()
unannounced: set[str] = set()


def watch() -> None:
    """Have a turn find what it installs, and ask for what it imports and lacks."""
    dependencies.add_to_variable("PATH", dependencies.SCRIPTS)
    finders.watch(take_in)


def refresh() -> None:
    """Before a turn."""
    take_in()
    names = set(unannounced)
    unannounced.clear()
    announce(names)


def refresh_after_command() -> None:
    """It may have replaced a module that is loaded, for which an import asks no finder."""
    if finders.volume_stamp():
        refresh()


def take_in() -> None:
    """Imports none of the new packages, since an import of one may be under way."""
    dependencies.activate()
    records = {name for name in dependencies.entries() if name.endswith(".dist-info")}
    new_names = {name for record in records - known_records for name in top_names(record)}
    known_records.clear()
    known_records.update(records)
    for name in sorted(new_names):
        forget_other_version(name)
    unannounced.update(new_names)


def announce(new_names: set[str]) -> None:
    """pandas and Beautiful Soup look for their optional packages once, when they are imported."""
    if "pyarrow" in new_names and "pandas.compat.pyarrow" in sys.modules:
        show_pyarrow_to_pandas()
    if "bs4.builder" in sys.modules:
        for parser in sorted(new_names & {"html5lib", "lxml"}):
            module = importlib.import_module(f"bs4.builder._{parser}")
            sys.modules["bs4.builder"].register_treebuilders_from(module)


def top_names(record: str) -> set[str]:
    try:
        with open(f"{SITE}/{record}/RECORD", encoding="utf-8") as file:
            paths = [line.partition(",")[0] for line in file]
    except OSError:
        return set()  # An install in the background is replacing it.
    modules = [path for path in paths if path.endswith((".py", ".so"))]
    return {path.partition("/")[0].partition(".")[0] for path in modules} - {""}


def forget_other_version(top: str) -> None:
    """Have the next `import` load what has just been installed."""
    path = file_of(sys.modules.get(top))
    if not path or dependencies.is_jobs_own(path):
        return
    names = [name for name in [*sys.modules] if name.partition(".")[0] == top]
    if any(file_of(sys.modules[name]).endswith(".so") for name in names):
        print(
            f"sandq: another version of {top} is now installed, but this session keeps the one "
            "that it has loaded, since compiled code cannot be unloaded; open a new session",
            file=sys.stderr,
        )
        return
    for name in names:
        del sys.modules[name]


def show_pyarrow_to_pandas() -> None:
    """Reloading pandas would leave the session's tables with classes that it no longer knows."""
    compat = sys.modules["pandas.compat.pyarrow"]
    before = dict(vars(compat))
    importlib.reload(compat)
    flags = {name: now for name, now in vars(compat).items() if isinstance(now, bool)}
    changed = {name: now for name, now in flags.items() if before.get(name) != now}
    for name, module in [*sys.modules.items()]:
        if name.startswith("pandas.") and (used := changed.keys() & vars(module).keys()):
            vars(module).update({flag: changed[flag] for flag in used})
            rerun_conditions(module, used)


def rerun_conditions(module: ModuleType, flags: set[str]) -> None:
    """Run the module's top-level `if` statements that test one of the flags."""
    with open(file_of(module), "rb") as file:
        tree = ast.parse(file.read())
    tree.body = [
        node
        for node in tree.body
        if isinstance(node, ast.If)
        and any(isinstance(part, ast.Name) and part.id in flags for part in ast.walk(node.test))
    ]
    exec(compile(tree, file_of(module), "exec"), vars(module))
