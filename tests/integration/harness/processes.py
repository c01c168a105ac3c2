"""A session's process as a client sees it."""

import base64
import uuid

from .fleet import PATIENCE
from .sessions import Session, ok


class Process:
    def __init__(self, session: Session, command: str, **fields) -> None:
        self.session = session
        self.name = uuid.uuid4().hex
        self.pid = ok(self.step("start", command=command, **fields))["pid"]

    def send(self, op: str, **fields) -> str:
        own = {"op": f"process.{op}", "process": self.name, "id": uuid.uuid4().hex}
        return self.session.send(**own | fields)

    def step(self, op: str, **fields) -> dict:
        return self.session.client.receive(self.send(op, **fields))

    def write(self, data: bytes) -> None:
        ok(self.step("write", stdin_base64=base64.b64encode(data).decode()))

    def read(self, wait_ms: int = int(PATIENCE * 1000)) -> dict:
        return ok(self.step("read", wait_ms=wait_ms))

    def read_until(self, wanted: str) -> str:
        """Return what came on both streams."""
        output = ""
        while wanted not in output:
            result = self.read()
            assert result["stdout"] or result["stderr"], (wanted, output, result)
            output += result["stdout"] + result["stderr"]
        return output

    def finish(self) -> tuple[str, dict]:
        """Return the rest of both streams, and the read that told of its end."""
        output = ""
        while True:
            result = self.read()
            output += result["stdout"] + result["stderr"]
            if not result["running"]:
                return output, result
            assert result["stdout"] or result["stderr"], (output, result)

    def listed(self) -> dict:
        result = ok(self.session.client.receive(self.session.send(op="process.list")))
        return next(each for each in result["processes"] if each["process"] == self.name)
