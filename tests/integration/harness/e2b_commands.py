"""E2B's process service by plain HTTP, for tests that control when a client reads."""

import base64
import json
import struct

from .e2b import Sandbox
from .gateway import Answer

SERVICE = "/process.Process/"
STREAM = {"Content-Type": "application/connect+json"}


def frame(message: dict) -> bytes:
    payload = json.dumps(message).encode()
    return struct.pack(">BI", 0, len(payload)) + payload


def unary(sandbox: Sandbox, method: str, message: dict) -> Answer:
    return sandbox.call("POST", SERVICE + method, message, {"Content-Type": "application/json"})


class Stream:
    """The answer to a streaming call, read only as far as a test asks."""

    def __init__(self, sandbox: Sandbox, method: str, body: bytes, headers=None) -> None:
        headers = sandbox.headers() | STREAM | (headers or {})
        self._connection = sandbox.gateway.begin("POST", SERVICE + method, body, None, headers)
        self._response = self._connection.getresponse()
        self._sandbox = sandbox
        self.output = {"stdout": bytearray(), "stderr": bytearray(), "pty": bytearray()}
        self.pid = self.end = self.error = None
        self._read_frame()

    def _read_frame(self) -> None:
        flags, length = struct.unpack(">BI", self._response.read(5))
        message = json.loads(self._response.read(length))
        self.is_over = flags == 2
        self.error = message.get("error")
        event = message.get("event", {})
        self.pid = event.get("start", {}).get("pid", self.pid)
        self.end = event.get("end", self.end)
        for name, encoded in event.get("data", {}).items():
            self.output[name] += base64.b64decode(encoded)

    def read_until(self, wanted: bytes) -> "Stream":
        while wanted not in self.output["stdout"]:
            assert not self.is_over, (self.output, self.end, self.error)
            self._read_frame()
        return self

    def finish(self) -> "Stream":
        while not self.is_over:
            self._read_frame()
        self.close()
        return self

    def stdout(self) -> bytes:
        """Of a command that goes well."""
        self.finish()
        assert self.end and self.end["exitCode"] == 0, (self.end, self.error, self.output["stderr"])
        return bytes(self.output["stdout"])

    def send(self, data: bytes) -> None:
        message = {
            "process": {"pid": self.pid},
            "input": {"stdin": base64.b64encode(data).decode()},
        }
        answer = unary(self._sandbox, "SendInput", message)
        assert answer.status == 200, answer.body

    def close(self) -> None:
        self._response.close()
        self._connection.close()


def start(sandbox: Sandbox, command: str, timeout_ms: int = 0, stdin: bool = False) -> Stream:
    config = {"cmd": "/bin/bash", "args": ["-l", "-c", command]}
    headers = {"Connect-Timeout-Ms": str(timeout_ms)}
    return Stream(sandbox, "Start", frame({"process": config, "stdin": stdin}), headers)


def connect(sandbox: Sandbox, pid: int, timeout_ms: int = 0) -> Stream:
    headers = {"Connect-Timeout-Ms": str(timeout_ms)}
    return Stream(sandbox, "Connect", frame({"process": {"pid": pid}}), headers)
