"""A real HashiCorp Vault on loopback, in its development mode, with TLS."""

import http.client
import json
import socket
import ssl
import subprocess
import uuid
from contextlib import closing
from pathlib import Path

from .waiting import wait_until


class Vault:
    def __init__(self, folder: Path) -> None:
        program = subprocess.check_output([Path(__file__).with_suffix(".sh")], timeout=900)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._port = probe.getsockname()[1]
        self.url = f"https://127.0.0.1:{self._port}"
        self.token = uuid.uuid4().hex
        self.ca_file = folder / "vault-ca.pem"
        options = [f"-dev-listen-address=127.0.0.1:{self._port}", f"-dev-tls-cert-dir={folder}"]
        self._log = folder / "vault.log"
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [program.strip(), "server", "-dev-tls", "-dev-no-store-token", *options],
                env={"HOME": folder, "VAULT_DEV_ROOT_TOKEN_ID": self.token},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def put(self, path: str, mount: str = "secret", **fields) -> None:
        """Write a new version of `MOUNT/PATH`."""
        self.write(f"{mount}/data/{path}", data=fields)

    def write(self, path: str, **body) -> None:
        """Post to `/v1/PATH` as root, once the server is ready for it."""

        def written() -> bool:
            assert self._process.poll() is None, self._log.read_text()
            return "Root Token" in self._log.read_text() and self._post(path, body) in (200, 204)

        wait_until(written, 120, f"Vault to take {path}")

    def close(self) -> None:
        self._process.kill()
        self._process.wait()

    def _post(self, path: str, body: dict) -> int:
        context = ssl.create_default_context(cafile=self.ca_file)
        server = http.client.HTTPSConnection("127.0.0.1", self._port, timeout=60, context=context)
        with closing(server):
            headers = {"X-Vault-Token": self.token}
            server.request("POST", f"/v1/{path}", json.dumps(body), headers)
            return server.getresponse().status
