"""The Engine API, called directly: the `docker` program would add its start-up to a baseline."""

import http.client
import json
import socket
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

from harness import engine_address

TIMEOUT_S = 120
FRAME_HEADER = 8


class Connection(http.client.HTTPConnection):
    def connect(self) -> None:
        address = urlsplit(engine_address())
        assert address.scheme == "unix", "the baselines need an engine on a unix:// socket"
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(TIMEOUT_S)
        self.sock.connect(address.path)


@contextmanager
def request(method: str, path: str, body: dict | None = None):
    with closing(Connection("docker")) as connection:
        headers = {"Content-Type": "application/json"}
        connection.request(method, path, body and json.dumps(body), headers)
        with connection.getresponse() as response:
            assert response.status < 300, f"{method} {path}: {response.read()!r}"
            yield response


def call(method: str, path: str, body: dict | None = None):
    with request(method, path, body) as response:
        return json.loads(response.read() or "null")


def read_output(response: http.client.HTTPResponse) -> str:
    """Return both streams, without the engine's framing."""
    output = b""
    while header := response.read(FRAME_HEADER):
        output += response.read(int.from_bytes(header[4:], "big"))
    return output.decode(errors="replace")
