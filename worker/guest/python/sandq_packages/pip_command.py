"""Finds what `pip install` names and the sandbox lacks, and asks the worker, which decides.

Commands that only look, such as `list`, go to a real pip. So does what is refused here, if the
image has a pip of its own that could do it.
"""

from __future__ import annotations

import importlib.util
import os
import subprocess
import sys
from glob import glob
from importlib import metadata
from pathlib import Path
from typing import Any, NoReturn

from sandq_launcher import dependencies

from . import ASK_WORKER, pip_arguments
from .pip_arguments import UnsupportedError

REFUSED = 77
WAYS_OUT = {
    "uninstall": "install another version, or open a new session",
    **dict.fromkeys(("download", "wheel", "lock"), "use `pip install`"),
    **dict.fromkeys(("index", "search", "list --outdated"), "the sandbox cannot reach the index"),
}
COMMANDS = ("install", "list", "show", "help", *WAYS_OUT)


def main(arguments: list[str]) -> int:
    see_volume()
    has_own_pip = importlib.util.find_spec("pip") is not None
    wheels = [] if has_own_pip else glob("/.sandq-tools/python/pip-*.whl")
    command = next((word for word in arguments if word in COMMANDS), "")
    if command == "list" and {"-o", "--outdated", "-u", "--uptodate"} & set(arguments):
        command = "list --outdated"
    try:
        if not has_own_pip and not wheels:
            raise UnsupportedError("this image has no pip; use a Python job or session")
        if command in WAYS_OUT:
            raise UnsupportedError(f"`pip {command}` is not supported here; {WAYS_OUT[command]}")
        if command != "install":
            become_real_pip(arguments, wheels)
        sys.path += wheels
        refusal = install([word for word in arguments if word != "install"])
    except UnsupportedError as error:
        if has_own_pip:
            become_real_pip(arguments, wheels)
        refusal = subprocess.CompletedProcess([], 1, stderr=f"sandq: {error}\n")
    except OSError as error:
        refusal = subprocess.CompletedProcess([], 1, stderr=f"ERROR: {error}\n")
    if refusal is None:
        return 0
    if refusal.returncode == REFUSED and has_own_pip and has_network():
        become_real_pip(arguments, wheels)
    sys.stderr.write(refusal.stderr)
    return 1


def see_volume() -> None:
    if dependencies.entries():
        executable = sys.executable
        dependencies.activate(with_path_files=False)
        sys.executable = executable


def has_network() -> bool:
    return "HTTP_PROXY" in os.environ or Path("/proc/net/route").read_text().count("\n") > 1


def become_real_pip(arguments: list[str], wheels: list[str]) -> NoReturn:
    if os.environ.get("PYTHONUSERBASE", "").startswith("/.sandq/"):
        del os.environ["PYTHONUSERBASE"]
    os.environ["PIP_DISABLE_PIP_VERSION_CHECK"] = "1"
    program = [f"{wheels[0]}/pip"] if wheels else ["-m", "pip"]
    sys.stdout.flush()
    os.execv(sys.executable, [sys.executable, *program, *arguments])


def install(arguments: list[str]) -> subprocess.CompletedProcess[str] | None:
    """Returns the worker's answer if that is a failure."""
    options = pip_arguments.parse(arguments)
    wanted = [each for each in map(requirement_of, options.specs) if applies(each, "")]
    missing = [spec_of(each) for each in wanted if not is_met(each, set())]
    newer = []
    # The image's packages are built to work together, so only a named version replaces one.
    if options.upgrade and "SANDQ_SESSION" in os.environ:
        upgraded = [each for each in wanted if is_in_volume(each.name) and is_met(each, set())]
        newer = [spec_of(each, later_than(each.name)) for each in upgraded]
    if missing and (answer := ask_worker("install", missing)).returncode:
        return answer
    if newer and (answer := ask_worker("try", newer)).returncode:
        print(f"WARNING: the installed versions stay. {answer.stderr}", end="", file=sys.stderr)
    if not options.quiet:
        see_volume()
        report(sorted({each.name for each in wanted}), wants_upgrade=options.upgrade)
    return None


def requirement_of(spec: str) -> Any:
    from pip._vendor.packaging.requirements import InvalidRequirement, Requirement

    try:
        requirement = Requirement(spec)
    except InvalidRequirement:
        requirement = None
    if requirement is None or requirement.url or spec.endswith((".whl", ".tar.gz", ".zip")):
        raise UnsupportedError(
            f'"{spec}" is not a name with an optional version, and pip cannot install a URL or a '
            "path here. Name a package of the index, here or in `dependencies`, or put the "
            "source's folder on PYTHONPATH"
        )
    return requirement


def applies(requirement: Any, extra: str) -> bool:
    return requirement.marker is None or bool(requirement.marker.evaluate({"extra": extra}))


def spec_of(requirement: Any, *more: str) -> str:
    extras = f"[{','.join(sorted(requirement.extras))}]" if requirement.extras else ""
    versions = ",".join([*sorted(map(str, requirement.specifier)), *more])
    return f"{requirement.name}{extras}{versions}"


def find(name: str) -> metadata.Distribution | None:
    return next(iter(metadata.distributions(name=name)), None)


def later_than(name: str) -> str:
    return f">{metadata.version(name).partition('+')[0]}"


def is_in_volume(name: str) -> bool:
    found = find(name)
    return found is not None and str(found.locate_file("")) == dependencies.SITE


def is_met(requirement: Any, seen: set[str]) -> bool:
    if requirement.name.lower() == "pip" or str(requirement) in seen:
        return True
    seen.add(str(requirement))
    found = find(requirement.name)
    if found is None or not requirement.specifier.contains(found.version, prereleases=True):
        return False
    needs = map(requirement_of, found.requires or ()) if requirement.extras else ()
    return all(
        is_met(each, seen)
        for each in needs
        if not applies(each, "") and any(applies(each, extra) for extra in requirement.extras)
    )


def ask_worker(verb: str, specs: list[str]) -> subprocess.CompletedProcess[str]:
    command = [*ASK_WORKER, verb, *specs]
    return subprocess.run(command, stderr=subprocess.PIPE, text=True, errors="replace", check=False)


def report(names: list[str], *, wants_upgrade: bool) -> None:
    """The same whether they arrived now or before the turn, as they do in a replay."""
    installed = []
    for name in names:
        found = find(name)
        if found and is_in_volume(name):
            installed.append(f"{found.metadata['Name']}-{found.version}")
            continue
        print(f"Requirement already satisfied: {name}" + (f" ({found.version})" if found else ""))
        if found and wants_upgrade and name.lower() != "pip":
            print(f"  The image's version stays. For a newer one, name '{name}{later_than(name)}'")
    if installed:
        print("Successfully installed", *installed)
