"""A relay in front of the real engine, which changes chosen answers into another engine's."""

import http.client
import json
import re
import socket
from collections.abc import Callable
from contextlib import suppress

from .forwarder import Forwarder

VERSION = re.compile(rb"^(\w+ )/v1\.\d+")


class EngineProxy(Forwarder):
    """For sandq alone, which makes one request on a connection.

    A pattern is matched against the start of "METHOD /path", with no version in the path.
    """

    def __init__(self, target: str) -> None:
        self.requests: list[str] = []
        self.api_version: str | None = None
        """If set, the proxy claims this version, and asks the engine in the engine's own."""
        self._changes: dict[str, Callable[[dict], dict]] = {}
        self._answers: dict[str, tuple[int, bytes]] = {}
        super().__init__(target)

    def change(self, pattern: str, **members) -> None:
        """Give the engine's JSON answer these members."""
        self._changes[pattern] = lambda answer: answer | members

    def answer(self, pattern: str, body: bytes, status: int = 200) -> None:
        """Answer without asking the engine."""
        self._answers[pattern] = status, body

    def count(self, pattern: str) -> int:
        return sum(bool(re.search(pattern, request)) for request in self.requests)

    def _relay(self, near: socket.socket, far: socket.socket) -> None:
        with suppress(OSError):
            if not self._intercept(near, far):
                super()._relay(near, far)
                return
        self._forget(near, far)

    def _intercept(self, near: socket.socket, far: socket.socket) -> bool:
        head = b""
        while not head.endswith(b"\r\n\r\n") and (byte := near.recv(1)):
            head += byte
        self.requests.append(head.partition(b" HTTP/")[0].decode())
        plain = VERSION.sub(rb"\1", head)
        if self.api_version and plain.startswith(b"GET /_ping"):
            self._reply(near, 200, b"OK")
            return True
        for pattern, (status, body) in self._answers.items():
            if re.match(pattern.encode(), plain):
                self._read_body(near, head)
                self._reply(near, status, body)
                return True
        far.sendall(plain if self.api_version else head)
        for pattern, change in self._changes.items():
            if re.match(pattern.encode(), plain):
                far.sendall(self._read_body(near, head))
                response = http.client.HTTPResponse(far)
                response.begin()
                self._reply(near, response.status, json.dumps(change(json.load(response))).encode())
                return True
        return False

    def _read_body(self, near: socket.socket, head: bytes) -> bytes:
        length = re.search(rb"Content-Length: ([1-9]\d*)", head)
        return near.recv(int(length[1]), socket.MSG_WAITALL) if length else b""

    def _reply(self, near: socket.socket, status: int, body: bytes) -> None:
        version = f"Api-Version: {self.api_version}\r\n" if self.api_version else ""
        head = f"HTTP/1.1 {status} -\r\n{version}Content-Length: {len(body)}\r\n\r\n"
        near.sendall(head.encode() + body)
