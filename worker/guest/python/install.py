"""Installs Python packages into the volume at /deps.

stdin is a JSON request: packages, optional, pins, deny, max_bytes, index, proxy, ca_file,
allow_scripts.
stdout is {"resolved": ["name==version"], "bytes": N}. A failure says why, and exits with 1, or
with 75 if another try may succeed.

No package's code runs here, where the network and the credentials are. For a source package,
stdout is {"build": ...}. The worker gives that to this program in a container that has neither,
and then repeats the request here, with the builder's stdout in /sandbox/built.
"""

from __future__ import annotations

import json
import os
import shutil
import sys
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from sandq_installer import builder, sources, volume
from sandq_installer.errors import InstallError, OutageError

BUILT = Path("/sandbox/built")
STAGE = volume.WORK / "stage"
REASON_LIMIT = 480


def main() -> int:
    request = json.load(sys.stdin)
    os.umask(0o022)
    if "build" in request:
        builder.build(request["build"])
        return 0
    try:
        if BUILT.exists():
            sources.take_in(BUILT)
        else:
            volume.prepare()
        install(request)
    except sources.BuildNeededError as need:
        json.dump({"build": need.source}, sys.stdout)
        return 0
    except (InstallError, OutageError, OSError) as error:
        shutil.rmtree(volume.WORK, ignore_errors=True)
        print(without_secrets(str(error), request)[:REASON_LIMIT], file=sys.stderr)
        return 1 if isinstance(error, InstallError) else os.EX_TEMPFAIL
    shutil.rmtree(volume.WORK, ignore_errors=True)
    json.dump({"resolved": volume.resolved(), "bytes": volume.size_of(volume.VOLUME)}, sys.stdout)
    return 0


def install(request: dict[str, Any]) -> None:
    packages, optional = request["packages"], request["optional"]
    if pins := request["pins"]:
        add(sorted(set(pins) - set(volume.resolved())), request, "--no-deps", "--ignore-installed")
        return
    try:
        add([*packages, *optional], request)
    except InstallError:
        if not optional:
            raise
        add(packages, request)
        for spec in optional if len(optional) > 1 else ():
            try:
                add([*packages, spec], request)
            except InstallError:
                continue


def add(specs: list[str], request: dict[str, Any], *flags: str) -> None:
    if specs:
        volume.renew(STAGE)
        sources.install_wheels(specs, STAGE, request, *flags)
        volume.adopt(STAGE, request["max_bytes"])


def without_secrets(text: str, request: dict[str, Any]) -> str:
    for url in (urlsplit(request.get(key) or "") for key in ("index", "proxy")):
        if secret := url.password or url.username:
            text = text.replace(secret, "***").replace(unquote(secret), "***")
    return text


if __name__ == "__main__":
    sys.exit(main())
