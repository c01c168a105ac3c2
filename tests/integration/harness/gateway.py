"""One `sandq gateway` process, and plain HTTP calls to it."""

import http.client
import json
import re
import socket
import subprocess
import uuid
from contextlib import closing
from dataclasses import dataclass

from .deployment import Deployment
from .paths import sandq_binary
from .waiting import wait_until
from .worker import Worker

KEY = "key-of-the-default-tenant"
TIMEOUT = 120


@dataclass
class Answer:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @classmethod
    def read(cls, connection: http.client.HTTPConnection) -> "Answer":
        with closing(connection):
            response = connection.getresponse()
            return cls(response.status, response.headers, response.read())

    @property
    def json(self):
        assert self.headers["Content-Type"] == "application/json"
        return json.loads(self.body)

    @property
    def refusal(self) -> tuple[int, str]:
        return self.status, self.json["error"]["code"]


class Gateway(Worker):
    """Listens on a free port, and is stopped with its deployment."""

    def __init__(self, deployment: Deployment, *args: str, env=None, config=None) -> None:
        self.log_path = deployment.folder / f"gateway-{uuid.uuid4().hex[:8]}.log"
        self._exit_was_seen = False
        with self.log_path.open("wb") as log:
            self.process = subprocess.Popen(
                [sandq_binary(), "gateway", "--listen", "127.0.0.1:0", *args],
                env=deployment.environment({"SANDQ_API_KEY": KEY} | (env or {}), config),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        # First in the list: stopped before the workers, and never taken for the latest of them.
        deployment.workers.insert(0, self)
        self.wait_for_log("listening on ")
        self.url = re.search(r"listening on (\S+)", self.log())[1]
        self.port = int(self.url.rpartition(":")[2])

    def connect(self) -> socket.socket:
        return socket.create_connection(("127.0.0.1", self.port), timeout=TIMEOUT)

    def begin(self, method: str, path: str, body=None, key: str | None = KEY, headers=None):
        """Send a request, and return the connection on which its answer will come."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=TIMEOUT)
        headers = ({} if key is None else {"X-API-Key": key}) | (headers or {})
        payload = json.dumps(body).encode() if isinstance(body, dict) else body
        connection.request(method, path, payload, headers)
        return connection

    def call(self, method: str, path: str, body=None, **options) -> Answer:
        return Answer.read(self.begin(method, path, body, **options))

    def get(self, path: str, **options) -> Answer:
        return self.call("GET", path, **options)

    def post(self, path: str, body, **options) -> Answer:
        return self.call("POST", path, body, **options)

    def metric(self, name: str) -> float:
        text = self.get("/metrics").body.decode()
        found = re.search(rf"^sandq_gateway_{re.escape(name)} (\S+)$", text, re.MULTILINE)
        return float(found[1]) if found else 0

    def wait_for_metric(self, name: str, value: float) -> None:
        wait_until(lambda: self.metric(name) == value, TIMEOUT, f"{name} to be {value}")

    def wait_for_status(self, job_id: str, status: str) -> dict:
        def reached() -> dict | None:
            found = self.get(f"/v1/jobs/{job_id}").json
            return found if found.get("status") == status else None

        return wait_until(reached, TIMEOUT, f"{job_id} to be {status}")
