"""Images of a test's own, made from busybox, and a registry on loopback to pull them from."""

import base64
import json
import os
import re
import shutil
import subprocess
import tarfile
import uuid
from pathlib import Path

from .engine import docker
from .waiting import wait_until

USERNAME = "tester"
# In base64 it needs both of the characters that the alphabet for URLs replaces.
PASSWORD = "p>>>???~~~w"
PASSWORD_BCRYPT = "$2b$04$C2/hN1TC.3IciU.7nbpKWelUVTLamQHRgxPQuJysf2NZxSCPWvg/q"


class SmallImages:
    """Removes what it made when it is closed."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._names: list[str] = []

    def new_name(self, server: str = "sandq.local") -> str:
        self._names.append(f"{server}/test-{uuid.uuid4().hex[:12]}")
        return self._names[-1]

    def build(self, *changes: str, files: dict[str, Path] | None = None, name: str = "") -> str:
        """`changes` are lines of a Dockerfile. The image has a file /name that holds its name."""
        name = name or self.new_name()
        stamp, archive = self._folder / "name", self._folder / "image.tar"
        stamp.write_text(f"{name}\n")
        busybox = shutil.which("busybox")
        assert busybox, "busybox is missing: run scripts/dev install test"
        with tarfile.open(archive, "w", dereference=True) as tar:
            for path, source in {"bin/busybox": busybox, "name": stamp, **(files or {})}.items():
                tar.add(source, path)
            for program in ("sh", "cat", "id", "ls", "touch"):
                link = tarfile.TarInfo(f"bin/{program}")
                link.type, link.linkname = tarfile.SYMTYPE, "busybox"
                tar.addfile(link)
        docker("import", *(f"--change={change}" for change in changes), str(archive), name)
        return name

    def derive(self, image: str, *command: str, env: tuple[str, ...] = ()) -> str:
        """Return a copy of the image in which the command has run, with more variables."""
        name, container = self.new_name(), f"test-{uuid.uuid4().hex[:12]}"
        try:
            docker("run", "--network=none", f"--name={container}", image, *command)
            docker("commit", *(f"--change=ENV {each}" for each in env), container, name)
        finally:
            docker("rm", "--force", container, check=False)
        return name

    def close(self) -> None:
        if self._names:
            docker("rmi", "--force", *self._names, check=False)


class Registry:
    """Debian's docker-registry. The engine must share this machine's loopback."""

    def __init__(self, folder: Path, private: bool) -> None:
        self._folder = folder
        settings = {
            "version": "0.1",
            "storage": {"inmemory": {}},
            "http": {"addr": "127.0.0.1:0"},
        }
        if private:
            (folder / "users").write_text(f"{USERNAME}:{PASSWORD_BCRYPT}\n")
            settings["auth"] = {"htpasswd": {"realm": "test", "path": str(folder / "users")}}
        (folder / "registry.yml").write_text(json.dumps(settings))
        log_path = folder / "registry.log"
        with log_path.open("wb") as log:
            self._process = subprocess.Popen(
                ["docker-registry", "serve", folder / "registry.yml"],
                env={"PATH": os.environ["PATH"]},
                stdout=log,
                stderr=log,
            )
        listening = re.compile(r"listening on (127\.0\.0\.1:\d+)")
        self.server = wait_until(lambda: listening.search(log_path.read_text()), 60)[1]

    def publish(self, images: SmallImages) -> str:
        """Return the name of a new image that the registry has and the engine lacks."""
        name = images.build(name=images.new_name(self.server))
        login = base64.b64encode(f"{USERNAME}:{PASSWORD}".encode()).decode()
        client_settings = {"auths": {self.server: {"auth": login}}}
        (self._folder / "config.json").write_text(json.dumps(client_settings))
        docker(f"--config={self._folder}", "push", name)
        docker("rmi", name)
        return name

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
