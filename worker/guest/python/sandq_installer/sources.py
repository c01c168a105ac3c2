"""The networked side of building: fetches what a build needs, and takes in what it made."""

from __future__ import annotations

import json
import re
import shutil
import venv
from pathlib import Path
from typing import Any

from . import volume
from .errors import InstallError
from .resolver import UNPACKED, WHEELS, run_pip
from .volume import WORK, canonical

# What the builder works from.
SOURCE, TOOLS = WORK / "source", WORK / "tools"
# The source package that the builder was last given, and each archive's latest outcome.
CURRENT, OUTCOMES = WORK / "current.json", WORK / "outcomes"
WHEEL_NAME = re.compile(r"(\w[\w.]*)-[\w.+!-]+\.whl", re.ASCII)


class BuildNeededError(Exception):
    """Ends this run of the installer, which starts again once the builder has run."""

    def __init__(self, source: dict[str, Any]) -> None:
        self.source = source


def install_wheels(
    specs: list[str],
    prefix: Path,
    request: dict[str, Any],
    *flags: str,
    waiting: tuple[str, ...] = (),
) -> None:
    """`waiting` names the archives whose builds need these packages."""
    source = run_pip(specs, prefix, request, *flags)
    if source is None:
        volume.check_names(prefix, request["deny"])
        return
    volume.refuse_denied(canonical(source["name"]), request["deny"])
    if source["archive"] in waiting:
        raise InstallError(f"{source['archive']} is needed for its own build")
    prepare_build(source, request, (*waiting, source["archive"]))
    raise BuildNeededError(source)


def prepare_build(
    source: dict[str, Any], request: dict[str, Any], waiting: tuple[str, ...]
) -> None:
    record = OUTCOMES / source["archive"]
    outcome = json.loads(record.read_text()) if record.exists() else {}
    if "wheel" in outcome:
        raise failure(source, f"it made {outcome['wheel']}, which is not what was asked for")
    if "failure" in outcome:
        raise failure(source, outcome["failure"])
    source["requires"] += outcome.get("requires", [])

    shutil.rmtree(SOURCE, ignore_errors=True)
    UNPACKED.rename(SOURCE)
    venv.EnvBuilder(symlinks=True, clear=True).create(TOOLS)
    try:
        if requires := [check_requirement(spec) for spec in source["requires"]]:
            install_wheels(requires, TOOLS, request, "--ignore-installed", waiting=waiting)
    except InstallError as error:
        raise InstallError(f"to build {source['archive']}: {error}") from None
    volume.point_scripts_at(TOOLS, TOOLS)
    CURRENT.write_text(json.dumps(source))


def check_requirement(spec: object) -> str:
    """pip would also take a path or a URL."""
    if not isinstance(spec, str) or not re.fullmatch(r"\s*\w[^@/:;]*(;.*)?", spec, re.DOTALL):
        raise InstallError(f"{spec!r} is not the name of a package")
    return spec


def failure(source: dict[str, Any], reason: str) -> InstallError:
    return InstallError(
        f"{source['archive']} has no wheel for this image, and its build failed: {reason}. Builds "
        f"have no network; name a version of {source['name']} that has a wheel, or use an image "
        "that has it"
    )


def take_in(built: Path) -> None:
    """Keep the builder's answer, which the package's own code may have written."""
    source = json.loads(CURRENT.read_text())
    OUTCOMES.mkdir(exist_ok=True)
    WHEELS.mkdir(exist_ok=True)
    with built.open("rb") as file:
        outcome = check_outcome(file.readline(), source)
        if "wheel" in outcome:
            with (WHEELS / outcome["wheel"]).open("wb") as wheel:
                shutil.copyfileobj(file, wheel)
    (OUTCOMES / source["archive"]).write_text(json.dumps(outcome))


def check_outcome(line: bytes, source: dict[str, Any]) -> dict[str, Any]:
    try:
        [(kind, value)] = json.loads(line).items()
    except (ValueError, AttributeError):
        return {"failure": "its answer cannot be read"}
    if kind == "requires" and isinstance(value, list):
        return {kind: value}
    if kind != "wheel":
        return {"failure": str(value)}
    # Otherwise one package could put a wheel in the place of another's.
    name = WHEEL_NAME.fullmatch(str(value))
    if not name or canonical(name[1]) != canonical(source["name"]):
        return {"failure": f"it made {value}, which is another package"}
    return {kind: value}
