"""A real PgBouncer on loopback, in front of the stack's database."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

from .waiting import wait_until


class PgBouncer:
    """`url` is the one to use in place of `database_url`."""

    def __init__(self, database_url: str, **settings) -> None:
        self._target = urlsplit(database_url)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._port = probe.getsockname()[1]
        netloc = f"{self._target.username}@127.0.0.1:{self._port}"
        self.url = self._target._replace(netloc=netloc).geturl()
        # Not pytest's folder, which is closed to the user that it runs as in place of root.
        self._folder = Path(tempfile.mkdtemp(prefix="sandq-pgbouncer-"))
        self._write_settings(settings)
        user = "nobody" if os.geteuid() == 0 else None
        if user:
            shutil.chown(self._folder, user)
        self._log = self._folder / "log"
        with self._log.open("wb") as log:
            command = ["/usr/sbin/pgbouncer", self._folder / "pgbouncer.ini"]
            self._process = subprocess.Popen(command, user=user, stderr=log)
        wait_until(lambda: "process up" in self._log.read_text(), 60, "PgBouncer to start")

    def reload(self, **settings) -> None:
        self._write_settings(settings)
        self._process.send_signal(signal.SIGHUP)

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self._folder)

    def _write_settings(self, settings: dict) -> None:
        to = self._target
        lines = [
            "[databases]",
            f"* = host={to.hostname} port={to.port} user={to.username} password={to.password}",
            "[pgbouncer]",
            "listen_addr = 127.0.0.1",
            f"listen_port = {self._port}",
            "unix_socket_dir =",
            "auth_type = any",
            *(f"{name} = {value}" for name, value in settings.items()),
        ]
        (self._folder / "pgbouncer.ini").write_text("\n".join(lines) + "\n")
        (self._folder / "pgbouncer.ini").chmod(0o644)
