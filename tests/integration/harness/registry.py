"""A package index for pip and a registry for npm, on loopback, with packages made on the spot."""

import base64
import hashlib
import io
import json
import tarfile
import threading
import uuid
import zipfile
from collections import Counter, defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

HOLD_LIMIT_S = 300
# Makes its wheel by copying one that the archive holds.
BACKEND = """import base64, pathlib
def build_wheel(folder, *_, **__):
    pathlib.Path(folder, WHEEL).write_bytes(base64.b64decode(CONTENT))
    return WHEEL
"""


def unique(stem: str) -> str:
    """A package name that no cache has met."""
    return stem + uuid.uuid4().hex[:8]


class Registry:
    def __init__(self, authorization: tuple[str, ...] = ()) -> None:
        """With `authorization`, a request must carry one of those header values."""
        self.authorization = authorization
        # How often each package's archives were asked for.
        self.downloads: Counter[str] = Counter()
        # The status with which every request that has one of these words in its path fails.
        self.faults: dict[str, int] = {}
        self._archives: dict[str, tuple[str, bytes]] = {}
        self._manifests: dict[str, dict] = defaultdict(dict)
        self._releases: dict[str, threading.Event] = {}
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.registry = self
        self.address = f"127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def close(self) -> None:
        for release in self._releases.values():
            release.set()
        self._server.shutdown()
        self._server.server_close()

    def settings(self, **more: str) -> dict[str, str | None]:
        """The environment of a worker that installs from here."""
        return {
            "SANDQ_INSTALLERS_PIP_INDEX": f"http://{self.address}/simple/",
            "SANDQ_INSTALLERS_NPM_INDEX": f"http://{self.address}/npm/",
            "SANDQ_DEPENDENCIES_NETWORK": "host",
            "SANDQ_DEPENDENCIES_PROXY": None,
            **more,
        }

    def hold(self, name: str) -> threading.Event:
        """Downloads of the package wait until the event is set."""
        return self._releases.setdefault(name, threading.Event())

    def add_wheel(self, name, version="1.0", files=None, requires=(), scripts="") -> str:
        """Without `files`, the package is one module that has its `__version__`."""
        record = f"{name}-{version}.dist-info"
        metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        files = {
            **(files or {f"{name}.py": f"__version__ = {version!r}\n"}),
            f"{record}/METADATA": metadata + "".join(f"Requires-Dist: {r}\n" for r in requires),
            f"{record}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            f"{record}/entry_points.txt": f"[console_scripts]\n{scripts}\n",
            f"{record}/RECORD": "",
        }
        files[f"{record}/RECORD"] = "".join(f"{path},,\n" for path in files)
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w") as wheel:
            for path, text in files.items():
                wheel.writestr(path, text)
        self._archives[f"{name}-{version}-py3-none-any.whl"] = name, content.getvalue()
        return name

    def withdraw_wheel(self, name: str, version: str) -> None:
        del self._archives[f"{name}-{version}-py3-none-any.whl"]

    def add_source_package(self, name, version="1.0", backend="", build_requires=(), **wheel):
        """`backend` is more code for its build backend, and `wheel` is as for add_wheel."""
        self.add_wheel(name, version, **wheel)
        file = f"{name}-{version}-py3-none-any.whl"
        content = base64.b64encode(self._archives.pop(file)[1])
        system = f"requires = {[*build_requires]}\nbuild-backend = 'own'\nbackend-path = ['.']"
        files = {
            "pyproject.toml": f"[build-system]\n{system}\n",
            "own.py": f"WHEEL, CONTENT = {file!r}, {content!r}\n{BACKEND}{backend}",
        }
        self._archives[f"{name}-{version}.tar.gz"] = name, _tar(f"{name}-{version}", files)
        return name

    def add_npm(self, name, version="1.0.0", files=None, **fields) -> str:
        """Without `files`, the package is CommonJS and exports its `version`."""
        manifest = {"name": name, "version": version, **fields}
        files = files or {"index.js": f"exports.version = {version!r};"}
        content = _tar("package", {**files, "package.json": json.dumps(manifest)})
        archive = f"{name.replace('/', '-')}-{version}.tgz"
        self._archives[archive] = name, content
        digest = base64.b64encode(hashlib.sha512(content).digest()).decode()
        dist = {
            "tarball": f"http://{self.address}/npm/-/{archive}",
            "integrity": f"sha512-{digest}",
        }
        self._manifests[name][version] = {**manifest, "dist": dist}
        return name

    def answer(self, path: str) -> tuple[str, bytes] | None:
        """The content type and the body, or None for a 404."""
        last = path.rstrip("/").rpartition("/")[2]
        if last in self._archives:
            name, content = self._archives[last]
            self.downloads[name] += 1
            if name in self._releases:
                self._releases[name].wait(HOLD_LIMIT_S)
            return "application/octet-stream", content
        if path.startswith("/simple/"):
            files = [
                file for file, (name, _) in list(self._archives.items()) if _slug(name) == last
            ]
            page = "".join(f'<a href="/simple/-/{file}">{file}</a>' for file in files)
            return ("text/html", f"<!DOCTYPE html>{page}".encode()) if files else None
        name = path.removeprefix("/npm/")
        if versions := self._manifests.get(name):
            listing = {"name": name, "dist-tags": {"latest": [*versions][-1]}, "versions": versions}
            return "application/json", json.dumps(listing).encode()
        return None


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        registry = self.server.registry
        if registry.authorization and self.headers["Authorization"] not in registry.authorization:
            status, found = 401, None
        elif faults := [status for word, status in registry.faults.items() if word in self.path]:
            status, found = faults[0], None
        else:
            found = registry.answer(unquote(self.path))
            status = 200 if found else 404
        content_type, body = found or ("text/plain", b"")
        try:
            self.send_response(status)
            self.send_header("Content-Type", content_type)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)
        except ConnectionError:
            pass  # The test has killed the installer.

    def log_message(self, *_) -> None:
        pass


def _slug(name: str) -> str:
    return name.replace("_", "-")


def _tar(folder: str, files: dict[str, str]) -> bytes:
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as archive:
        for path, text in files.items():
            entry = tarfile.TarInfo(f"{folder}/{path}")
            entry.size = len(text.encode())
            archive.addfile(entry, io.BytesIO(text.encode()))
    return content.getvalue()
