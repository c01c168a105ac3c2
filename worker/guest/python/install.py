"""Installs Python packages into the volume at /deps.

stdin is a JSON request: packages, optional, pins, deny, index, proxy, ca_file, allow_scripts.
stdout is {"resolved": ["name==version"], "bytes": N}. A failure exits with 1 and says why.

pip installs into a staging folder, and sees only the metadata of what the volume already holds:
a package on pip's own path could run code, here where the network and the credentials are.
"""

from __future__ import annotations

import compileall
import csv
import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
import venv
import warnings
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

VOLUME = Path("/deps")
SITE = VOLUME / "site"
# In the volume, since /tmp is memory and wheels can be large.
WORK = VOLUME / ".work"
STAGE, KNOWN, ENVIRONMENT = WORK / "stage", WORK / "known", WORK / "environment"
PIP_WHEEL_FOLDERS = ("/.sandq-tools/python", "/usr/share/python-wheels")
# Has a job's subprocesses, which get the folder through PYTHONPATH, read its .pth files too.
USER_CUSTOMIZE = f"import site\n\nsite.addsitedir({str(SITE)!r})\n"
REASON_LIMIT = 500


class InstallError(Exception):
    pass


class OutageError(Exception):
    """Fails optional packages too, since the cache would keep their absence for a day."""


def main() -> int:
    request = json.load(sys.stdin)
    os.umask(0o022)
    try:
        shutil.rmtree(WORK, ignore_errors=True)
        SITE.mkdir(exist_ok=True)
        # In a virtual environment, pip leaves the image's packages where they are.
        venv.EnvBuilder(symlinks=True).create(ENVIRONMENT)
        install(request)
    except (InstallError, OutageError, OSError) as error:
        print(without_secrets(str(error), request)[:REASON_LIMIT], file=sys.stderr)
        return 1
    finally:
        shutil.rmtree(WORK, ignore_errors=True)
    finish_site()
    size = sum(path.lstat().st_blocks * 512 for path in VOLUME.rglob("*"))
    json.dump({"resolved": resolved(), "bytes": size}, sys.stdout)
    return 0


def install(request: dict[str, Any]) -> None:
    packages, optional = request.get("packages", []), request.get("optional", [])
    if pins := request.get("pins"):
        pip_install(sorted(set(pins) - set(resolved())), request, "--no-deps", "--ignore-installed")
        return
    try:
        pip_install([*packages, *optional], request)
    except InstallError:
        if not optional:
            raise
        pip_install(packages, request)
        for spec in optional if len(optional) > 1 else ():
            try:
                pip_install([*packages, spec], request)
            except InstallError:
                continue


def pip_install(specs: list[str], request: dict[str, Any], *flags: str) -> None:
    if not specs:
        return
    for folder in (STAGE, KNOWN):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
    for record in records(SITE).values():
        (KNOWN / record.name).symlink_to(record)
    command = [f"{ENVIRONMENT}/bin/python", "-m", "pip", "install", f"--prefix={STAGE}", *flags]
    command += ["--quiet", "--no-input", "--no-color", "--no-cache-dir", "--no-compile"]
    command += ["--disable-pip-version-check", "--no-warn-conflicts", "--no-warn-script-location"]
    command += ["--retries=2", "--timeout=120"]
    command += ["--prefer-binary" if request.get("allow_scripts") else "--only-binary=:all:"]
    done = subprocess.run(
        [*command, "--", *specs],
        env=pip_environment(request),
        cwd=ENVIRONMENT,
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
    if done.returncode != 0:
        kind = OutageError if "Retrying" in done.stderr else InstallError
        raise kind(explain(specs, done.stderr) or f"pip ended with {done.returncode}")
    check_stage(request.get("deny", []))
    adopt_stage()


def pip_environment(request: dict[str, Any]) -> dict[str, str]:
    index = urlsplit(request.get("index") or "")
    # The first entry is this script's folder.
    path = [str(KNOWN), *sys.path[1:], *pip_wheel()]
    settings = {
        "PYTHONPATH": os.pathsep.join(path),
        "TMPDIR": str(WORK),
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
    """The packages at fault, and the few of pip's words that matter."""
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    errors = [line[len("ERROR: ") :] for line in lines if line.startswith("ERROR: ")]
    reason = next((line for line in errors if not line.startswith("Ignored")), "")
    reason = reason or (lines[-1] if lines else "")
    retries = [line for line in lines if "Retrying" in line]
    if retries:
        cause = re.sub(r"<[^>]*>[:,] ", "", retries[-1].partition("broken by ")[2])
        reason = f"the index cannot be reached: {cause}"
    elif "(from versions: none)" in reason:
        reason += "; the index has no such package, no wheel of it for this image, or refused us"
    reason = re.sub(r"(from versions: ).*, ((?:[^,]*, ){4}[^,]*\))", r"\1..., \2", reason)
    named = [spec for spec in specs if canonical(name_of(spec)) in canonical(reason)]
    return reason and f"{', '.join(named or specs)}: {reason}"


def without_secrets(text: str, request: dict[str, Any]) -> str:
    for url in (urlsplit(request.get(key) or "") for key in ("index", "proxy")):
        if secret := url.password or url.username:
            text = text.replace(secret, "***").replace(unquote(secret), "***")
    return text


def name_of(spec: str) -> str:
    return re.split(r"[^\w.-]", spec, maxsplit=1)[0]


def canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def records(site: Path) -> dict[str, Path]:
    """Each installed package's name, and its NAME-VERSION.dist-info folder."""
    return {canonical(path.stem.rpartition("-")[0]): path for path in site.glob("*.dist-info")}


def resolved() -> list[str]:
    return sorted(f"{name}=={path.stem.rpartition('-')[2]}" for name, path in records(SITE).items())


def check_stage(denied: list[str]) -> None:
    for staged in STAGE.glob("lib*/*/site-packages"):
        for name in records(staged):
            if any(fnmatchcase(name, canonical(pattern)) for pattern in denied):
                raise InstallError(f"it needs {name}, which the operator denies")


def adopt_stage() -> None:
    """Move what pip installed into the volume, in place of any other version."""
    for staged in [*STAGE.glob("lib*/*/site-packages")]:
        for name, record in records(SITE).items():
            if name in records(staged):
                uninstall(record)
        merge(staged, SITE)
        staged.rmdir()
    for script in filter(Path.is_file, STAGE.glob("bin/*")):
        first, newline, rest = script.read_bytes().partition(b"\n")
        if first.startswith(b"#!" + bytes(ENVIRONMENT)):
            script.write_bytes(b"#!" + os.fsencode(sys.executable) + newline + rest)
    merge(STAGE, VOLUME)


def uninstall(record: Path) -> None:
    with (record / "RECORD").open(encoding="utf-8", newline="") as file:
        paths = [(SITE / row[0]).resolve() for row in csv.reader(file) if row]
    paths = [path for path in paths if SITE in path.parents and path.is_file()]
    for path in paths:
        path.unlink(missing_ok=True)
    # Bytecode is trusted by its source's size and time, and an empty folder is a namespace package.
    for folder in sorted({folder for path in paths for folder in path.parents}, reverse=True):
        if folder == SITE or SITE in folder.parents:
            shutil.rmtree(folder / "__pycache__", ignore_errors=True)
        if SITE in folder.parents and folder.is_dir() and not any(folder.iterdir()):
            folder.rmdir()
    shutil.rmtree(record, ignore_errors=True)


def merge(source: Path, target: Path) -> None:
    # The metadata goes last: after a crash, pip then installs the package again.
    for entry in sorted(source.iterdir(), key=lambda path: path.suffix == ".dist-info"):
        if entry.is_dir() and (target / entry.name).is_dir():
            merge(entry, target / entry.name)
            entry.rmdir()
        else:
            entry.replace(target / entry.name)


def finish_site() -> None:
    for entry in SITE.iterdir():
        # An old backport, such as `typing`, would hide the real one, since the volume comes first.
        if entry.name.partition(".")[0] in getattr(sys, "stdlib_module_names", ()):
            shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
    if any(SITE.glob("*.pth")):
        (SITE / "usercustomize.py").write_text(USER_CUSTOMIZE)
    warnings.simplefilter("ignore")
    compileall.compile_dir(SITE, rx=re.compile("/tests/"), quiet=2)


if __name__ == "__main__":
    sys.exit(main())
