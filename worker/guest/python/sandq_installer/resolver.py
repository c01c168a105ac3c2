"""Runs pip once, and says what came of it."""

from __future__ import annotations

import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from . import guarded_pip
from .errors import InstallError, OutageError
from .volume import PIP_ENVIRONMENT, SITE, WORK, canonical, records, renew

KNOWN, TEMPORARY = WORK / "known", WORK / "tmp"
# The source package at which pip last stopped, and the wheels that have been built so far.
UNPACKED, WHEELS = WORK / "unpacked", WORK / "wheels"
PIP_WHEEL_FOLDERS = ("/.sandq-tools/python", "/usr/share/python-wheels")
PIP_FLAGS = (
    *("--quiet", "--no-input", "--no-color", "--no-cache-dir", "--no-compile"),
    *("--disable-pip-version-check", "--no-warn-conflicts", "--no-warn-script-location"),
    *("--retries=2", "--timeout=120"),
)
# Any other failure, such as a download that broke off, may not happen again.
LASTING_FAILURE = re.compile(
    "No matching distribution|ResolutionImpossible|requires a different Python"
    "|subprocess-exited-with-error"
)


def run_pip(
    specs: list[str], prefix: Path, request: dict[str, Any], *flags: str
) -> dict[str, Any] | None:
    """Install under `prefix`, or return the source package in UNPACKED that must be built first."""
    show_installed_metadata()
    renew(TEMPORARY)
    shutil.rmtree(UNPACKED, ignore_errors=True)
    command = [f"{PIP_ENVIRONMENT}/bin/python", guarded_pip.__file__]
    command += ["" if request.get("allow_scripts") else str(UNPACKED)]
    command += ["install", f"--prefix={prefix}", *PIP_FLAGS, *flags]
    if WHEELS.exists():
        command.append(f"--find-links={WHEELS}")
    done = subprocess.run(
        [*command, "--", *specs],
        env=pip_environment(request),
        cwd=PIP_ENVIRONMENT,
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
    shutil.rmtree(TEMPORARY, ignore_errors=True)
    if done.returncode == guarded_pip.STOPPED:
        return source_in(json.loads(done.stdout.splitlines()[-1]))
    if done.returncode != 0:
        kind = InstallError if LASTING_FAILURE.search(done.stderr) else OutageError
        raise kind(explain(specs, done.stderr) or f"pip ended with {done.returncode}")
    return None


def source_in(stop: dict[str, Any]) -> dict[str, Any]:
    if "outage" in stop:
        raise OutageError(re.sub(r"<[^>]*>[:,] ", "", stop["outage"]))
    if "refusal" in stop:
        raise InstallError(stop["refusal"])
    return dict(stop["source"])


def show_installed_metadata() -> None:
    """A package on pip's own path could run code, where the network and the credentials are."""
    renew(KNOWN)
    for record in records(SITE).values():
        (KNOWN / record.name).symlink_to(record)


def pip_environment(request: dict[str, Any]) -> dict[str, str]:
    index = urlsplit(request.get("index") or "")
    # The first entry is install.py's folder.
    path = [str(KNOWN), *sys.path[1:], *pip_wheel()]
    settings = {
        "PYTHONPATH": os.pathsep.join(path),
        "TMPDIR": str(TEMPORARY),
        "PIP_INDEX_URL": request.get("index"),
        "PIP_TRUSTED_HOST": index.scheme == "http" and index.netloc.rpartition("@")[2],
        "PIP_PROXY": request.get("proxy"),
        "PIP_CERT": request.get("ca_file"),
    }
    return {**os.environ, **{name: value for name, value in settings.items() if value}}


def pip_wheel() -> list[str]:
    if importlib.util.find_spec("pip"):
        return []
    for folder in PIP_WHEEL_FOLDERS:
        for wheel in Path(folder).glob("pip-*.whl"):
            return [str(wheel)]
    raise InstallError("the image has no pip")


def explain(specs: list[str], output: str) -> str:
    """The packages at fault, and the part of pip's output that matters."""
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    lines = [line for line in lines if not line.startswith(("hint: ", "note: "))]
    errors = [line.removeprefix("ERROR: ") for line in lines if line.startswith("ERROR: ")]
    reason = next((line for line in errors if not line.startswith(("Ignored", "Exception"))), "")
    reason = reason or (lines[-1] if lines else "")
    if "(from versions: none)" in reason:
        reason += "; the index has no such package, or no version of it for this image"
    reason = re.sub(r"(from versions: ).*, ((?:[^,]*, ){4}[^,]*\))", r"\1..., \2", reason)
    named = [spec for spec in specs if canonical(name_of(spec)) in canonical(reason)]
    return reason and f"{', '.join(named or specs)}: {reason}"


def name_of(spec: str) -> str:
    return re.split(r"[^\w.-]", spec, maxsplit=1)[0]
