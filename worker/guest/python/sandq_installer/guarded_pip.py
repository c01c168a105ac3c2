"""pip, made to stop where it would run a package's code or pass over a failed request.

Usage: guarded_pip.py FOLDER PIP-ARGUMENT...

pip learns what a source package needs by running it, even in `pip download`. With --only-binary
it instead takes the newest version that has wheels all the way down, however old, in silence.
So here it chooses as usual, and on meeting a source package leaves it unpacked as FOLDER and
stops. An empty FOLDER lets it build. The reason for a stop is a JSON object on stdout.
"""

from __future__ import annotations

import importlib
import json
import os
import shutil
import sys
from typing import Any, NoReturn

STOPPED = 100
ABSENT = (404, 410)
LEGACY_BACKEND = "setuptools.build_meta:__legacy__"
# Many a setup.py imports pkg_resources, which later versions lack.
LEGACY_REQUIRES = ["setuptools>=40.8,<82"]
NEW_PROCESS_EVENTS = frozenset(("subprocess.Popen", "os.exec", "os.posix_spawn", "os.system"))


def stop(**reason: object) -> NoReturn:
    print(json.dumps(reason), flush=True)
    # pip would catch an exception, and try another version.
    os._exit(STOPPED)


def stop_at_failed_requests() -> None:
    """pip takes a page that it cannot fetch for a package that has no versions."""
    from pip._internal.network.session import PipSession

    def request(session: Any, *args: Any, **options: Any) -> Any:
        try:
            response = plain_request(session, *args, **options)
        except OSError as error:
            stop(outage=f"the index cannot be reached: {error}")
        if response.status_code >= 400 and response.status_code not in ABSENT:
            stop(outage=f"the index answered {response.status_code} {response.reason}")
        return response

    plain_request, PipSession.request = PipSession.request, request


def stop_at_source_packages(folder: str) -> None:
    from pip._internal.distributions.sdist import SourceDistribution

    def prepare(distribution: Any, *_args: Any, **_options: Any) -> None:
        wanted = distribution.req
        if wanted.original_link:
            stop(refusal=f"it needs {wanted.name} as source from a URL, and not from the index")
        unpacked = wanted.unpacked_source_directory
        source = {"name": wanted.name, "archive": wanted.link.filename}
        try:
            source.update(read_build_system(f"{unpacked}/pyproject.toml"))
        except (ValueError, TypeError, AttributeError) as error:
            stop(refusal=f"{source['archive']} has a faulty pyproject.toml: {error}")
        shutil.move(unpacked, folder)
        stop(source=source)

    SourceDistribution.prepare_distribution_metadata = prepare


def read_build_system(path: str) -> dict[str, object]:
    """By PEP 517 and 518. Each version of pip keeps its own reading in another place."""
    toml = importlib.import_module(
        "tomllib" if sys.version_info >= (3, 11) else "pip._vendor.tomli"
    )
    table = {}
    if os.path.isfile(path):
        with open(path, encoding="utf-8") as file:
            table = toml.loads(file.read()).get("build-system", {})
    requires = [*map(str, table.get("requires", []))]
    if "build-backend" not in table:
        return {
            "requires": requires + LEGACY_REQUIRES,
            "backend": LEGACY_BACKEND,
            "backend_path": [],
        }
    return {
        "requires": requires,
        "backend": str(table["build-backend"]),
        "backend_path": [*map(str, table.get("backend-path", []))],
    }


def forbid_processes(event: str, _arguments: object) -> None:
    """Holds for Git dependencies, and for a pip that has found another way to a build."""
    if event in NEW_PROCESS_EVENTS:
        raise PermissionError("nothing may run where the network and the credentials are")


def main() -> int:
    from pip._internal.cli.main import main as pip

    _, folder, *arguments = sys.argv
    stop_at_failed_requests()
    if folder:
        stop_at_source_packages(folder)
        sys.addaudithook(forbid_processes)
    return int(pip(arguments))


if __name__ == "__main__":
    sys.exit(main())
